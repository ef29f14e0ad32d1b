"""Tell what a tool call is for, and which files it changes."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from capsule_core.events import ToolCall
from capsule_core.plugin import Invocation, parse_command
from capsule_plugins.advisor.polls import TASK_OUTPUT, is_poll

Purpose = Literal["read", "plan", "spawn", "poll", "mutation", "run", "free"]
"""`run` may change anything. `free` changes nothing and is never counted, as with an expansion."""

_READERS = frozenset(
    "cat nl head tail sed awk bat less more tac type rg grep egrep fgrep ag ack ls find fd fdfind tree dir wc stat "
    "file du diff jq xxd od strings get-content gc select-string sls findstr get-childitem gci get-item".split()
)
# `test` is not among them, as `bin/test` has the same name.
_HARMLESS = frozenset(
    "cd pushd popd echo printf pwd true : [ [[ sort uniq cut tr column basename dirname realpath which "
    "set-location select-object select where-object sort-object measure-object format-table out-string".split()
)
_GIT_READS = frozenset("status diff log show grep blame ls-files ls-tree rev-parse cat-file shortlog".split())
_GIT_CHANGES = frozenset({"apply", "am", "mv", "rm", "restore", "revert", "cherry-pick"})
_CHANGERS = frozenset(
    "rm mv cp touch tee patch truncate ln apply_patch set-content add-content out-file new-item remove-item "
    "move-item copy-item".split()
)
# Arguments with which a program that usually looks also writes, runs something, or gives a verdict by its status.
_DOES_MORE = {
    "awk": r".*(?:\bsystem ?\(|\bprintf?\b[^;}]{0,200}[>|]).*",
    "diff": r"-q|--brief",
    "fd": r"-[xX]|--exec.*",
    "find": r"-(?:delete|exec|execdir|ok|fprint)",
    "git": r"--(?:check|exit-code|quiet|output.*)",
    "grep": r"-[a-zA-Z]*q[a-zA-Z]*|--quiet",
    "jq": r"-e|--exit-status",
    "rg": r"-q|--quiet|--pre(?:=.*)?",
    "sed": r"(?:.*[\d$/;])?w \S+",
    "sort": r"-o.*|--output.*",
    "xxd": r"-r",
}
_CAPSULE_READS = frozenset({"search", "project", "file"})
_CODE_READS = frozenset({"read", "outline", "uses", "find", "tests"})
_CODE_CHANGES = frozenset({"edit", "rename", "replace", "undo"})
_CAPSULE_RUNS = frozenset({"run", "batch", "flow", "execute", "command"})
_LONGEST_COMMAND = 100_000
_HEREDOC = r"(?s)(?<!<)<<-?[ \t]*\\?['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:^[ \t]*\1[ \t]*$|\Z)"
_REDIRECT = (
    r"""\\.|'[^']*'|"(?:\\.|[^"\\])*+"|(?<!\S)\#[^\n]*|\[\[.{0,200}?\]\]"""
    r"""|(?<![-=<2>])>>?\|?[ \t]*(?:'([^'\n]+)'|"([^"\n]+)"|([^\s;&|()<>'"=]+))"""
)
_PATCHED = r"(?m)^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ (?:b/)?)([^\t\r\n]+)"
_BLOCK_PATH = r"(?m)^[ \t]*([^\s<>`][^\r\n<]{0,400}?)[ \t]*\r?\n(?:[ \t]*(?:```\w*)?\r?\n){0,3}<{7,} SEARCH"
_TARGET = r"""(\w{1,60}|'[^'\n]{1,300}'|"[^"\n]{1,300}")"""
_SCRIPT_WRITES = (
    rf"""\bopen\( ?{_TARGET}, ?(?:mode=)?['"](?:[wa]|r\+)|\bwriteFile(?:Sync)?\( ?{_TARGET},"""
    rf"""|\bPath\({_TARGET}\)\.write_|\b(\w{{1,60}})\.write_(?:text|bytes)\("""
)
_ASSIGNED = r"""\b(\w{1,60}) ?= ?(?:(?:pathlib\.)?Path\()?['"]([^'"\n]{1,300})['"]"""
_TAKES_A_VALUE = ("-e", "-f", "--expression", "--file", "-s", "-Value", "-Encoding", "-ItemType", "--check")


def purpose_of(call: ToolCall) -> Purpose:
    """Classify a call. In doubt it is no read, as reads are what is withheld."""
    match call.kind:
        case "read" if any(path.endswith(TASK_OUTPUT) for path in call.paths):
            return "poll"
        case "read" | "search" | "list":
            return "read"
        case "edit" | "write":
            return "mutation"
        case "agent":
            return "spawn"
        case "plan" | "poll":
            return call.kind
        case "shell":
            return _of_command(call.command)
        case "capsule":
            return _of_capsule_call(call)
    return "run"


def capsule_call(call: ToolCall) -> tuple[str, Mapping[str, Any]]:
    """Give the action and the payload of a call of Capsule's own tool. A bare string is given as `content`."""
    payload = call.arguments.get("payload")
    if isinstance(payload, str):
        try:
            payload = json.loads(payload)
        except (ValueError, RecursionError):
            payload = {"content": payload}
    return str(call.arguments.get("action", "")).strip().lower(), payload if isinstance(payload, Mapping) else {}


def command_of(call: ToolCall) -> str:
    """Give the command line that a call runs, through the host's shell or Capsule's own tool."""
    if call.kind != "capsule":
        return call.command
    payload = capsule_call(call)[1]
    args = payload.get("args")
    return " ".join(map(str, [payload.get("command", ""), *(args if isinstance(args, list) else ())]))


def with_checks(invocations: Iterable[Invocation]) -> Iterator[Invocation]:
    """Give each invocation, and after one of Capsule's edits the commands of its `--check`."""
    for each in invocations:
        yield each
        if each.program == "capsule":
            for option, value in itertools.pairwise(each.args):
                yield from parse_command(value) if option == "--check" else ()


def git_words(invocation: Invocation) -> tuple[str, ...]:
    """Give git's subcommand and what follows it."""
    args = invocation.args
    while args and args[0].startswith("-"):
        args = args[2:] if args[0] in ("-C", "-c") else args[1:]
    return args or ("",)


def _edits_in_place(invocation: Invocation) -> bool:
    return invocation.program in ("sed", "perl", "awk") and any(
        arg.startswith("--in-place") or (arg[:1] == "-" and arg[1:].lstrip("0nEprsza")[:1] == "i")
        for arg in invocation.args
    )


def _of_capsule_call(call: ToolCall) -> Purpose:
    action, payload = capsule_call(call)
    operation = str(payload.get("operation", "")).lower()
    if action in _CODE_READS | _CODE_CHANGES:
        return _of_code_action(action, is_preview=payload.get("preview") is True)
    if action == "file" and operation in ("edit", "undo"):
        return "mutation"
    if action in _CAPSULE_READS and operation in ("", "read", "query", "refactor", "impact"):
        return "read"
    return "run" if action in _CAPSULE_RUNS else "poll" if action == "jobs" else "free"


def _of_code_action(action: str, *, is_preview: bool) -> Purpose:
    # A preview is never withheld: it is the careful way to an edit.
    return "read" if action in _CODE_READS else "free" if is_preview else "mutation"


def _of_command(command: str) -> Purpose:
    invocations = parse_command(command)
    purposes = {_of_invocation(each) for each in invocations}
    if "mutation" in purposes or (">" in command and _redirect_targets(command)):
        return "mutation"
    if is_poll(command):
        return "poll"
    # The end of a very long line is not parsed, and a here-document leaves no place for the force comment.
    if "run" in purposes or len(command) > 4_000 or "<<" in command.replace("<<<", ""):
        return "run"
    expands = any(each.program == "capsule" and _of_invocation(each) == "free" for each in invocations)
    return "read" if "read" in purposes and not expands else "free"


def _of_invocation(invocation: Invocation) -> Purpose:
    program, args = invocation.program, invocation.args
    if program in _CHANGERS or _edits_in_place(invocation):
        # Keeping a copy of a test log is no edit.
        return "run" if program == "tee" and all(arg[:1] == "-" or is_scratch(arg) for arg in args) else "mutation"
    if program == "git" and git_words(invocation)[0] in _GIT_CHANGES:
        return "mutation"
    own = _of_capsule_command(args) if program == "capsule" else None
    if own != "mutation" and (invocation.redirected or _does_more(invocation)):
        return "run"
    if program == "git":
        return "read" if git_words(invocation)[0] in _GIT_READS else "run"
    if own:
        return own
    return "read" if program in _READERS else "free" if program in _HARMLESS else "run"


def _of_capsule_command(args: tuple[str, ...]) -> Purpose:
    match args:
        case ("expand" | "show" | "diff", *_) | ("call", "expand", *_):
            return "free"
        case (action, *rest) if action in _CODE_READS | _CODE_CHANGES:
            return "free" if {"-h", "--help"} & {*rest} else _of_code_action(action, is_preview="--preview" in rest)
        case ("search", *_) | ("project", "query" | "refactor" | "impact", *_):
            return "read"
        case ("file", *rest) if not any(arg.startswith(("--op", "--files", "--transaction")) for arg in rest):
            return "read"
    return "run"


def _does_more(invocation: Invocation) -> bool:
    pattern = _DOES_MORE.get(invocation.program.replace("fdfind", "fd"))
    return pattern is not None and any(re.fullmatch(pattern, arg[:1000], re.DOTALL) for arg in invocation.args)


def changed_by(call: ToolCall, cwd: Path) -> list[str]:
    """List, as absolute paths, the files that a call's own words say it changes."""
    if call.kind == "capsule":
        payload = capsule_call(call)[1]
        files = payload.get("files")
        edits = [payload, *files] if isinstance(files, list) else [payload]
        root = cwd / str(payload.get("root") or "")
        names = [str(edit["path"]) for edit in edits if isinstance(edit, Mapping) and "path" in edit]
        names += re.findall(_BLOCK_PATH, str(payload.get("text") or payload.get("content") or "")[:_LONGEST_COMMAND])
        return [_absolute(name, root) for name in names]
    if call.kind != "shell":
        return [_absolute(name, cwd) for name in call.paths]
    command = call.command[:_LONGEST_COMMAND]
    paths: list[str] = []
    for invocation in parse_command(command):
        if invocation.program == "cd" and invocation.args:
            cwd = _entered(cwd, invocation.args[-1])
        paths += [_absolute(name, cwd) for name in _targets(invocation)]
    # These checks spare most commands the patterns, which a cold hook would first have to compile.
    names = _redirect_targets(command) if ">" in command else []
    names += re.findall(_PATCHED, command) if "\n" in command else []
    names += re.findall(_BLOCK_PATH, command) if "< SEARCH" in command and "--preview" not in command else []
    names += _written_by_script(command) if "write" in command or "open(" in command else []
    paths += [_absolute(name, cwd) for name in names]
    return [path for path in paths if not is_scratch(path) and not re.search(r"[$`{}\n]", path)]


def _redirect_targets(command: str) -> list[str]:
    """List the files, other than logs and devices, to which a command line sends its output."""
    command = re.sub(_HEREDOC, r"\2", command[:_LONGEST_COMMAND], count=50, flags=re.MULTILINE)
    names = ("".join(groups) for groups in re.findall(_REDIRECT, command, re.DOTALL))
    return [name for name in names if name and not is_scratch(name)]


def is_scratch(name: str) -> bool:
    """Say whether a file is a device or a log, writing to which is no edit."""
    is_device = name.startswith(("/dev/", "$null")) and not name.startswith("/dev/shm/")
    return is_device or name.endswith((".log", ".out"))


def _entered(cwd: Path, folder: str) -> Path:
    """Give the folder after `cd`. A host whose shell keeps its folder already reports that one as *cwd*."""
    return cwd if str(cwd).endswith(os.sep + os.path.normpath(folder)) and not (cwd / folder).is_dir() else cwd / folder


def _targets(invocation: Invocation) -> list[str]:
    """List the arguments that name files which the program changes."""
    program, args = invocation.program, invocation.args
    if program == "git":
        program, *rest = git_words(invocation)
        if program == "checkout":
            return rest[rest.index("--") + 1 :] if "--" in rest else []
        if program not in ("mv", "rm", "restore"):
            return []
        args = tuple(rest)
    operands = [
        arg
        for before, arg in zip(("", *args), args, strict=False)
        if arg and not arg.startswith("-") and (before not in _TAKES_A_VALUE or program in ("rm", "mv", "cp", "ln"))
    ]
    if _edits_in_place(invocation):
        return operands if {"-e", "-f", "--expression"}.intersection(args) else operands[1:]
    if program == "capsule":
        return operands[1:2] if args[:1] == ("edit",) and "--preview" not in args else []
    if program in ("cp", "ln", "copy-item"):
        return operands[-1:]
    if program in ("patch", "set-content", "add-content", "out-file", "new-item"):
        return operands[:1]
    return (
        operands if program in ("rm", "mv", "touch", "tee", "truncate", "restore", "remove-item", "move-item") else []
    )


def _written_by_script(command: str) -> Iterator[str]:
    """Find the files that a few lines of Python or JavaScript, typed into the command, write."""
    if targets := ["".join(groups) for groups in re.findall(_SCRIPT_WRITES, command)]:
        assigned = re.findall(_ASSIGNED, command)
        for target in dict.fromkeys(targets):
            if target[0] in "'\"":
                yield target[1:-1]
            else:
                yield from (text for name, text in assigned if name == target)


def _absolute(name: str, cwd: Path) -> str:
    return os.path.normpath(cwd / name)
