"""Read a command line far enough to tell which programs it runs. The command itself is never changed."""

import functools
import re
from typing import NamedTuple

SEARCHERS = frozenset({"rg", "grep", "egrep", "fgrep", "ag", "ack"})
"""The programs that take the options of grep."""
_LONGEST_COMMAND = 20_000
_HEREDOC = r"(?s)<<-?[ \t]*\\?['\"]?(\w{1,200}+)['\"]?([^\n]*)\n(?:.*?\n)??[ \t]*\1[ \t]*(?:\n|\Z)"
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
    |(?P<redirect>(?:\d?>>?|&>>?|<{1,3})(?:&[\d-])?)
    |(?P<operator>&&|\|\||\|&?|[;&\n()`]|\$\()
    |(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*+"|\\.|\$(?!\()|[^\s;&|()<>`'"\\$])++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTING = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*+)"|\\([^\w.])""", re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*|py")
_SHELLS = frozenset({"bash", "sh", "zsh", "dash"})
_KEYWORDS = frozenset({"if", "then", "else", "elif", "do", "while", "until", "{", "!"})
_NO_PROGRAM = frozenset({"for", "done", "fi", "}", "esac"})
# The programs that run a command elsewhere, with those of their options that take a value.
_REMOTE_RUNNERS = {
    "ssh": "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -R -S -W -w",
    **dict.fromkeys(["docker", "docker-compose", "podman"], "-e --env --env-file -u --user -w --workdir --index"),
    **dict.fromkeys(["kubectl", "oc"], "-c --container -n --namespace"),
}
# Each wrapper, with those of its options that take a value.
_WRAPPERS: dict[tuple[str, ...], str] = {
    ("bundle", "exec"): "",
    ("bunx",): "",
    ("command",): "",
    ("conda", "run"): "-n --name -p --prefix",
    ("coverage", "run"): "--source --rcfile",
    ("env",): "-u -C",
    ("exec",): "",
    ("hatch", "run"): "",
    ("nice",): "-n",
    ("nohup",): "",
    ("npm", "exec"): "",
    ("npx",): "-p --package",
    ("pdm", "run"): "",
    ("pipenv", "run"): "",
    ("pipx", "run"): "--spec",
    ("pixi", "run"): "-e --environment",
    ("pnpm", "dlx"): "",
    ("pnpm", "exec"): "",
    ("poetry", "run"): "",
    ("stdbuf",): "",
    ("sudo",): "-u -g",
    ("time",): "-f -o",
    ("timeout",): "-k -s",
    ("uv", "run"): "--with --python -p --extra --group --project --directory --package --env-file",
    ("uvx",): "--with --from --python -p",
    ("xargs",): "-n -I -P -d -L",
    ("xvfb-run",): "-s",
    ("yarn", "dlx"): "",
    ("yarn", "exec"): "",
}


class Invocation(NamedTuple):
    """One program in a command line, seen through wrappers such as `uv run`, `python -m` and `VAR=x`."""

    program: str
    """In lower case, without folder or `.exe`."""
    args: tuple[str, ...]
    piped: bool = False
    """Its input is the previous program's output."""
    redirected: bool = False
    """Its standard output goes to a file."""
    variables: tuple[str, ...] = ()
    """The `NAME=value` words before it."""
    inputs: tuple[str, ...] = ()
    """The files that `<` feeds it."""
    wrappers: tuple[str, ...] = ()
    """The programs that start it, such as `uv` or `xargs`."""


@functools.lru_cache(maxsize=64)
def parse_command(command: str) -> tuple[Invocation, ...]:
    """List the programs of a POSIX command line in order. Syntax that it does not know is skipped."""
    text = re.sub(_HEREDOC, r"\2\n", command) if 0 < command.count("<<") < 50 else command
    found: list[Invocation] = []
    words: list[str] = []
    inputs: list[str] = []
    piped = redirected = False
    redirect = ""
    for token in _TOKEN.finditer(text[:_LONGEST_COMMAND].replace("\\\n", " ") + "\n"):
        kind, value = token.lastgroup, token[0]
        if kind == "redirect":
            redirect = "" if "&" in value[1:] else value
            redirected |= redirect.rstrip(">") in ("", "1", "&") and redirect.endswith(">")
        elif kind == "word":
            if redirect == "<":
                inputs.append(_unquote(value))
            elif not redirect:
                words.append(_unquote(value))
            redirect = ""
        elif kind == "operator" and (words or value != "\n"):
            found += _unwrap(words, Invocation("", (), piped, redirected, inputs=tuple(inputs)))
            words, inputs, piped, redirected = [], [], value in ("|", "|&"), False
    return tuple(found)


def operands(args: tuple[str, ...], *, valued: tuple[str, ...]) -> list[str]:
    """List the words that are neither options nor values of the *valued* ones."""
    return [word for before, word in zip(("", *args), args, strict=False) if word[:1] != "-" and before not in valued]


def _unquote(word: str) -> str:
    return _QUOTING.sub(lambda part: part[1] or part[3] or (part[2] or "").replace('\\"', '"'), word)


def _program(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe").removesuffix(".cmd")


def _unwrap(words: list[str], around: Invocation) -> list[Invocation]:
    variables: list[str] = []
    wrappers: list[str] = []
    while words and (words[0] in _KEYWORDS or _ASSIGNMENT.match(words[0]) or _wrapped(words)):
        if _ASSIGNMENT.match(words[0]):
            variables.append(words[0])
        elif words[0] not in _KEYWORDS:
            wrappers.append(_program(words[0]))
        words = _wrapped(words) or words[1:]
    if not words or words[0] in _NO_PROGRAM:
        return []
    program, args = _program(words[0]), tuple(words[1:])
    if program in _SHELLS and len(args) > 1 and re.fullmatch(r"-[a-z]*c", args[0]):
        return [
            inner._replace(
                piped=inner.piped or around.piped,
                redirected=inner.redirected or around.redirected,
                variables=(*variables, *inner.variables),
                wrappers=(*wrappers, *inner.wrappers),
            )
            for inner in parse_command(args[1])
        ]
    return [around._replace(program=program, args=args, variables=tuple(variables), wrappers=tuple(wrappers))]


def remote_command(invocation: Invocation) -> str:
    """Give the command that `ssh`, or the `exec` of a container's tool, runs elsewhere."""
    program, args = invocation.program, invocation.args
    if program not in _REMOTE_RUNNERS or (program != "ssh" and "exec" not in args):
        return ""
    at = 0 if program == "ssh" else args.index("exec") + 1
    while at < len(args) and args[at].startswith("-"):
        at += 2 if args[at] in _REMOTE_RUNNERS[program].split() else 1
    words = args[args.index("--") + 1 :] if program in ("kubectl", "oc") and "--" in args else args[at + 1 :]
    # ssh joins its words for the remote shell. The others pass them on as they are.
    return " ".join(word if program == "ssh" else "'" + word.replace("'", "'\\''") + "'" for word in words)


def _wrapped(words: list[str]) -> list[str]:
    """Give the command that a wrapper runs, or nothing if these words are no wrapper."""
    if _ASSIGNMENT.match(words[0]):
        return []
    program = _program(words[0])
    if _PYTHON.fullmatch(program):
        at = 1
        while at < len(words) and words[at].startswith("-") and words[at] not in ("-m", "-c", "-"):
            at += 2 if words[at] in ("-W", "-X") else 1
        return words[at + 1 :] if words[at : at + 1] == ["-m"] else []
    wrapper = (program,) if (program,) in _WRAPPERS else (program, *words[1:2])
    if wrapper not in _WRAPPERS or words[:2] == ["command", "-v"]:
        return []
    at, valued = len(wrapper), _WRAPPERS[wrapper].split()
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in valued else 1
    return words[at + 1 :] if program == "timeout" else words[at:]  # Its first operand is the duration.
