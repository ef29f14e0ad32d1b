"""Tell what a call does from its tool's name and its arguments, since each program names its own tools."""

import contextlib
import json
import re
import shlex
from collections.abc import Mapping

from capsule_core._internal.capture import ToolKind
from capsule_core._internal.compact.entries import Call, Output
from capsule_core.events import PlanItem, ToolCall

OWN_TOOL = "capsule_read"
REFERENCE = "shown earlier"
_KINDS: list[tuple[ToolKind, set[str]]] = [
    ("edit", {"edit", "replace", "patch", "insert"}),
    ("write", {"write", "create"}),
    ("read", {"read", "view", "cat", "open"}),
    ("search", {"grep", "rg"}),
    ("list", {"glob", "ls", "list"}),
]
_PATHS = ("file_path", "path", "filePath", "filepath", "filename", "file_name", "file", "target_file")
_WRITTEN = ("new_string", "new_str", "new_text", "newString", "new", "file_text", "content", "contents")
_PEOPLES_WORDS = {"ask", "question", "human", "skill", "approval"}
_STATUS = re.compile(r"(?i)(?:exit code:?|process exited with code) (-?\d{1,9})\n")
_PATCHED = re.compile(r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)")


def describe(call: Call) -> ToolCall:
    """Give the call in the engine's terms. What is not recognised is of the kind `other`."""
    arguments, words = _arguments_of(call), _words_of(call.name)
    paths = tuple(value for name in _PATHS if isinstance(value := arguments.get(name), str))
    if isinstance(several := arguments.get("paths"), list):
        paths += tuple(map(str, several))
    command = arguments.get("command") or arguments.get("cmd") or ""
    command = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
    # An editor tool takes its verb as `command`.
    verbs = _words_of(command) if "edit" in words or "editor" in words else set()
    kind: ToolKind = next((kind for names in (verbs, words) for kind, known in _KINDS if known & names), "other")
    written, plan = "", _plan(arguments)
    if "capsule" in words:
        kind = "capsule"
    elif "patch" in words:
        patch = "\n".join(map(str, arguments.values()))
        paths += tuple(path.strip() for path in _PATCHED.findall(patch))
        written = "\n".join(line[1:] for line in patch.split("\n") if line[:1] == "+" and line[:4] != "+++ ")
    elif plan:
        kind = "plan"
    elif command and not (verbs and paths):
        kind = "shell"
    elif not paths and not {"grep", "rg", "glob"} & words:
        kind = "agent" if {"agent", "task"} & words and "prompt" in arguments else "other"
    elif kind in ("edit", "write"):
        written = next((value for name in _WRITTEN if isinstance(value := arguments.get(name), str)), "")
    return ToolCall(
        kind=kind,
        name=call.name,
        call_id=call.call_id,
        command=command if kind == "shell" else "",
        paths=paths,
        written=written,
        plan=plan,
        arguments=arguments,
    )


def gives_instructions(call: Call) -> bool:
    """Say whether the result is a person's answer or a skill, which stays whole and is never stored."""
    return not _PEOPLES_WORDS.isdisjoint(_words_of(call.name))


def status_of(output: Output) -> int | None:
    """Give the exit status that a result's first line states, or else 1 if it is flagged as an error."""
    found = _STATUS.match(output.texts[0]) if output.texts else None
    return int(found[1]) if found else 1 if output.failed else None


def _words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name[:200])}


def _arguments_of(call: Call) -> Mapping[str, object]:
    arguments = call.arguments
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    return arguments if isinstance(arguments, Mapping) else {"input": call.arguments}


def _plan(arguments: Mapping[str, object]) -> tuple[PlanItem, ...]:
    items = arguments.get("todos") or arguments.get("plan")
    return tuple(
        PlanItem(str(item.get("content") or item.get("step") or ""), item["status"] == "completed")
        for item in (items if isinstance(items, list) else ())
        if isinstance(item, Mapping) and "status" in item
    )
