"""Tell what a tool call is for. In doubt it is no read, as only reads are ever withheld."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from capsule_core import Invocation, parse_command
from capsule_core.events import ToolCall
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
_CAPSULE_RUNS = frozenset({"run", "batch", "flow", "execute", "command"})


def purpose_of(call: ToolCall) -> Purpose:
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
    if call.kind != "capsule":
        return call.command
    payload = capsule_call(call)[1]
    args = payload.get("args")
    return " ".join(map(str, [payload.get("command", ""), *(args if isinstance(args, list) else ())]))


def git_words(invocation: Invocation) -> tuple[str, ...]:
    """Give git's subcommand and what follows it."""
    args = invocation.args
    while args and args[0].startswith("-"):
        args = args[2:] if args[0] in ("-C", "-c") else args[1:]
    return args or ("",)


def edits_in_place(invocation: Invocation) -> bool:
    return invocation.program in ("sed", "perl", "awk") and any(
        arg.startswith("--in-place") or (arg[:1] == "-" and arg[1:].lstrip("0nEprsza")[:1] == "i")
        for arg in invocation.args
    )


def _of_capsule_call(call: ToolCall) -> Purpose:
    action, payload = capsule_call(call)
    operation = str(payload.get("operation", "")).lower()
    if action == "file" and operation in ("edit", "undo"):
        return "mutation"
    if action in _CAPSULE_READS and operation in ("", "read", "query", "refactor", "impact"):
        return "read"
    return "run" if action in _CAPSULE_RUNS else "poll" if action == "jobs" else "free"


def _of_command(command: str) -> Purpose:
    invocations = parse_command(command)
    purposes = {_of_invocation(each) for each in invocations}
    if "mutation" in purposes or ">" in command:
        from capsule_plugins.advisor.changes import redirect_targets

        if "mutation" in purposes or redirect_targets(command):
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
    if program in _CHANGERS or edits_in_place(invocation):
        from capsule_plugins.advisor.changes import is_scratch

        # Keeping a copy of a test log is no edit.
        return "run" if program == "tee" and all(arg[:1] == "-" or is_scratch(arg) for arg in args) else "mutation"
    if program == "git" and git_words(invocation)[0] in _GIT_CHANGES:
        return "mutation"
    if invocation.redirected or _does_more(invocation):
        return "run"
    if program == "git":
        return "read" if git_words(invocation)[0] in _GIT_READS else "run"
    if program == "capsule":
        return _of_capsule_command(args)
    return "read" if program in _READERS else "free" if program in _HARMLESS else "run"


def _of_capsule_command(args: tuple[str, ...]) -> Purpose:
    match args:
        case ("expand" | "diff", *_) | ("call", "expand", *_):
            return "free"
        case ("search", *_) | ("project", "query" | "refactor" | "impact", *_):
            return "read"
        case ("file", *rest) if not any(arg.startswith(("--op", "--files", "--transaction")) for arg in rest):
            return "read"
    return "run"


def _does_more(invocation: Invocation) -> bool:
    pattern = _DOES_MORE.get(invocation.program.replace("fdfind", "fd"))
    return pattern is not None and any(re.fullmatch(pattern, arg[:1000], re.DOTALL) for arg in invocation.args)
