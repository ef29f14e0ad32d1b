"""Work out which files a call changes."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from capsule_core import Invocation, parse_command
from capsule_core.events import ToolCall
from capsule_plugins.advisor.calls import capsule_call, edits_in_place, git_words

_LONGEST_COMMAND = 100_000
_HEREDOC = r"(?s)(?<!<)<<-?[ \t]*\\?['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:^[ \t]*\1[ \t]*$|\Z)"
_REDIRECT = (
    r"""\\.|'[^']*'|"(?:\\.|[^"\\])*+"|(?<!\S)\#[^\n]*|\[\[.{0,200}?\]\]"""
    r"""|(?<![-=<2>])>>?\|?[ \t]*(?:'([^'\n]+)'|"([^"\n]+)"|([^\s;&|()<>'"=]+))"""
)
_PATCHED = r"(?m)^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ (?:b/)?)([^\t\r\n]+)"
_TARGET = r"""(\w{1,60}|'[^'\n]{1,300}'|"[^"\n]{1,300}")"""
_SCRIPT_WRITES = (
    rf"""\bopen\( ?{_TARGET}, ?(?:mode=)?['"](?:[wa]|r\+)|\bwriteFile(?:Sync)?\( ?{_TARGET},"""
    rf"""|\bPath\({_TARGET}\)\.write_|\b(\w{{1,60}})\.write_(?:text|bytes)\("""
)
_ASSIGNED = r"""\b(\w{1,60}) ?= ?(?:(?:pathlib\.)?Path\()?['"]([^'"\n]{1,300})['"]"""
_TAKES_A_VALUE = ("-e", "-f", "--expression", "--file", "-s", "-Value", "-Encoding", "-ItemType")


def changed_by(call: ToolCall, cwd: Path) -> list[str]:
    """List, as absolute paths, the files that a call's own words say it changes."""
    if call.kind == "capsule":
        payload = capsule_call(call)[1]
        files = payload.get("files")
        edits = [payload, *files] if isinstance(files, list) else [payload]
        root = cwd / str(payload.get("root") or "")
        return [_absolute(str(edit["path"]), root) for edit in edits if isinstance(edit, Mapping) and "path" in edit]
    if call.kind != "shell":
        return [_absolute(name, cwd) for name in call.paths]
    command = call.command[:_LONGEST_COMMAND]
    paths: list[str] = []
    for invocation in parse_command(command):
        if invocation.program == "cd" and invocation.args:
            cwd = _entered(cwd, invocation.args[-1])
        paths += [_absolute(name, cwd) for name in _targets(invocation)]
    # These checks spare most commands the patterns, which a cold hook would first have to compile.
    names = redirect_targets(command) if ">" in command else []
    names += re.findall(_PATCHED, command) if "\n" in command else []
    names += _written_by_script(command) if "write" in command or "open(" in command else []
    paths += [_absolute(name, cwd) for name in names]
    return [path for path in paths if not is_scratch(path) and not re.search(r"[$`{}\n]", path)]


def redirect_targets(command: str) -> list[str]:
    """List the files, other than logs and devices, to which a command line sends its output."""
    command = re.sub(_HEREDOC, r"\2", command[:_LONGEST_COMMAND], count=50, flags=re.MULTILINE)
    names = ("".join(groups) for groups in re.findall(_REDIRECT, command, re.DOTALL))
    return [name for name in names if name and not is_scratch(name)]


def is_scratch(name: str) -> bool:
    is_device = name.startswith(("/dev/", "$null")) and not name.startswith("/dev/shm/")
    return is_device or name.endswith((".log", ".out"))


def _entered(cwd: Path, folder: str) -> Path:
    """A host whose shell keeps its folder reports the one that the command ended in."""
    return cwd if str(cwd).endswith(os.sep + os.path.normpath(folder)) and not (cwd / folder).is_dir() else cwd / folder


def _targets(invocation: Invocation) -> list[str]:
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
    if edits_in_place(invocation):
        return operands if {"-e", "-f", "--expression"}.intersection(args) else operands[1:]
    if program in ("cp", "ln", "copy-item"):
        return operands[-1:]
    if program in ("patch", "set-content", "add-content", "out-file", "new-item"):
        return operands[:1]
    return (
        operands if program in ("rm", "mv", "touch", "tee", "truncate", "restore", "remove-item", "move-item") else []
    )


def _written_by_script(command: str) -> Iterator[str]:
    """Agents often edit through a few lines of Python or JavaScript, typed into the command."""
    if targets := ["".join(groups) for groups in re.findall(_SCRIPT_WRITES, command)]:
        assigned = re.findall(_ASSIGNED, command)
        for target in dict.fromkeys(targets):
            yield from [target[1:-1]] if target[0] in "'\"" else (text for name, text in assigned if name == target)


def _absolute(name: str, cwd: Path) -> str:
    return os.path.normpath(cwd / name)
