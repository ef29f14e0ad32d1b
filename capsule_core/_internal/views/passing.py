"""Which results are left alone: at a person's or the agent's wish, or because they hold secrets."""

import fnmatch
import re
from collections.abc import Iterable
from pathlib import Path

from capsule_core._internal.errors import PayloadError, SettingsError
from capsule_core._internal.patterns import compile_pattern
from capsule_core._internal.settings import OutputSettings
from capsule_core._internal.shell import Invocation, parse_command
from capsule_core._internal.views.capture import SEARCHERS, Capture, is_source

RAW_PROFILES = ("raw", "benchmark", "exact", "full", "verbatim")
_RAW_WORD = "|".join(RAW_PROFILES)
_RAW_QUERY = rf"(?i)^\s*(?:{_RAW_WORD})\s*$|\bverbatim\b|\b(?:{_RAW_WORD}) (?:output|text|log|result|content)s?\b"
_RAW_COMMENT = rf"(?i)\s#\s*(?:{_RAW_WORD})(?: output)?\s*$"
_RAW_VARIABLE = r"(?:^|[\s;&(])(?:export +CAPSULE_RAW=|\$env:CAPSULE_RAW *= *)['\"]?1"
_SECRET_FILE = re.compile(
    r"\.env(?:\*|rc|\.(?!example$|sample$|template$|dist$).+)?|.+\.(?:env|pem|key|p12|pfx|ppk|keystore|jks)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|[._]netrc|\.(?:npmrc|pypirc|pgpass|git-credentials)|environ"
)
# Code and manuals name the marker too. A key has a body: Base64 soon after it, or one word that ends a line or string.
_PRIVATE_KEY = (
    rb"(?s)BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    rb"(?:.{0,300}?[A-Za-z0-9+/=]{40}|(?:\r?\n|(?: |\\n)\w)[\w+/=.-]*+(?![^\r\n\"'\\]))"
)
_SECRET_PATHS = (".aws/credentials", ".docker/config.json", ".kube/config")
_PRINTS_SECRETS = {
    "gh": ("auth", "token"),
    "gcloud": ("auth",),
    "aws": ("secretsmanager",),
    "pass": ("show",),
}
_PRINTS_NO_FILE = frozenset({"source", ".", "cp", "mv", "rm", "touch", "chmod", "ls", "test", "[", "find", "venv"})
# Their first operand is a pattern or a script: `process.env` and `.items[].key` name no file.
_TAKES_A_SCRIPT = SEARCHERS | {"jq", "yq", "awk", "sed"}
_SCRIPT_OPTION = r"-e.|-f|--(?:regexp|expression|file)="
_VALUED_OPTIONS = ("-A", "-B", "-C", "-m", "-g", "-t", "--glob", "--type", "--include", "--exclude")
_OWN_PROGRAMS = ("capsule", "capsule_cli")


def is_excluded(command: str, cwd: Path | None, settings: OutputSettings) -> bool:
    if "CAPSULE_RAW" in command and (
        re.search(_RAW_VARIABLE, command)
        or any("CAPSULE_RAW=1" in invocation.variables for invocation in parse_command(command))
    ):
        return True
    if cwd and any(
        cwd.resolve().is_relative_to(Path(folder).expanduser().resolve()) for folder in settings.exclude_projects
    ):
        return True
    return matches_command(settings.exclude_commands, command)


def matches_command(patterns: Iterable[str], command: str) -> bool:
    """Try each pattern on the whole line and on each program in it, so that `^make` sees through `cd x &&`."""
    try:
        compiled = [compile_pattern(pattern) for pattern in patterns]
    except PayloadError as error:
        raise SettingsError(f"In settings.toml, {error}.") from None
    if not compiled or not command:
        return False
    forms = [command, *(" ".join([each.program, *each.args]) for each in parse_command(command))]
    return any(pattern.search(form.encode(errors="replace").decode()) for pattern in compiled for form in forms)


def is_capsule_output(capture: Capture) -> bool:
    """What Capsule printed is a view or an expansion already. In a chain with other work, only an expansion counts."""
    own = [each for each in capture.invocations if each.program in _OWN_PROGRAMS and not each.redirected]
    if not own:
        return capture.tool == "capsule"
    is_alone = all(each in own for each in filter(is_source, capture.invocations))
    return is_alone or any(each.piped or "expand" in each.args[:2] for each in own)


def asks_for_raw(capture: Capture, profile: str) -> bool:
    return (
        profile in RAW_PROFILES
        or bool(capture.query and re.search(_RAW_QUERY, capture.query))
        or bool("#" in capture.command and re.search(_RAW_COMMENT, capture.command))
        or any(map(_is_benchmark, capture.invocations))
    )


def _is_benchmark(invocation: Invocation) -> bool:
    program, args = invocation.program, invocation.args
    if program in ("cargo", "npm", "pnpm", "yarn", "make"):
        task = next((word for word in _operands(args, valued=("-C", "-f")) if word != "run" and word[:1] != "+"), "")
        return task.partition(":")[0] in ("bench", "benchmark")
    option = {"go": "-bench", "pytest": "--benchmark-only"}.get(program)
    return program in ("hyperfine", "timeit", "pyperf") or any(arg.partition("=")[0] == option for arg in args)


def is_secret_source(capture: Capture, settings: OutputSettings) -> bool:
    names = [capture.path] if capture.path else []
    hands_on_names = any("xargs" in each.wrappers or "-exec" in each.args for each in capture.invocations)
    for invocation in capture.invocations:
        if _prints_secrets(invocation):
            return True
        if hands_on_names or invocation.program not in _PRINTS_NO_FILE:
            names += _file_arguments(invocation)
    return any(_is_secret_file(name, settings) for name in names) or matches_command(
        settings.never_store_commands, capture.command
    )


def _prints_secrets(invocation: Invocation) -> bool:
    program, args = invocation.program, invocation.args
    if program in ("env", "printenv") or any(arg.lower() in ("env:", "env:*") for arg in args):
        return True
    if program in ("set", "export", "declare", "typeset"):
        return not args or (program != "set" and all(arg.startswith("-") for arg in args))
    if program in ("docker", "kubectl") and "exec" in args:
        return args[-1] in ("env", "printenv")
    return program in _PRINTS_SECRETS and args[: len(_PRINTS_SECRETS[program])] == _PRINTS_SECRETS[program]


def _file_arguments(invocation: Invocation) -> list[str]:
    program, args = invocation.program, invocation.args
    if program == "git" and args[:1] == ("grep",):
        program, args = "grep", args[1:]
    if program not in _TAKES_A_SCRIPT or any(re.match(_SCRIPT_OPTION, arg) for arg in args):
        return [*_operands(args, valued=("--env-file",)), *invocation.inputs]
    words = _operands(args, valued=())
    script = next(iter(_operands(args, valued=_VALUED_OPTIONS if program in SEARCHERS else ())), None)
    if script is not None:
        words.remove(script)
    return [*words, *invocation.inputs]


def _operands(args: tuple[str, ...], *, valued: tuple[str, ...]) -> list[str]:
    """The words that are neither options nor values of the *valued* ones."""
    return [word for before, word in zip(("", *args), args, strict=False) if word[:1] != "-" and before not in valued]


def _is_secret_file(path: str, settings: OutputSettings) -> bool:
    path = path.replace("\\", "/").lower()
    name = path.rpartition("/")[2].rpartition(":")[2]
    if (_SECRET_FILE.fullmatch(name) and " " not in name) or path.endswith(_SECRET_PATHS):
        return name != "environ" or path.startswith("/proc/")
    return any(
        fnmatch.fnmatchcase(name, glob) or fnmatch.fnmatchcase(f"/{path}", f"*/{glob.lstrip('/')}")
        for glob in map(str.lower, settings.never_store_files)
    )


def holds_secret(data: bytes) -> bool:
    """A private key, or a search hit in or a diff of a `.env` file, whichever command printed it."""
    if b"PRIVATE KEY" in data and re.search(_PRIVATE_KEY, data):
        return True
    name = rb"\.env(?<![^/\n ]\.env)(?:\.(?!example|sample|template|dist)\w+){0,3}"
    return b".env" in data and bool(re.search(name + rb"(?::(?:\d+:)?(?:export )?\w+=|\n@@ | <==\n)", data))
