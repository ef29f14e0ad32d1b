"""One tool result, as profiles see it."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import attrs

from capsule_core._internal.shell import SEARCHERS, Invocation, parse_command, remote_command

ToolKind = Literal["shell", "read", "search", "list", "edit", "write", "plan", "agent", "poll", "capsule", "other"]
OutputKind = Literal["read", "search", "list", "diff", "other"]

_KIND_OF_PROGRAM: dict[str, OutputKind] = {
    **dict.fromkeys(["cat", "nl", "head", "tail", "sed", "awk", "bat", "less", "more", "tac", "get-content"], "read"),
    **dict.fromkeys([*SEARCHERS, "findstr", "select-string", "sls"], "search"),
    **dict.fromkeys(["ls", "find", "fd", "fdfind", "tree", "dir", "get-childitem", "gci"], "list"),
    **dict.fromkeys(["diff", "colordiff"], "diff"),
}
_KIND_OF_GIT: dict[str, OutputKind] = {
    "grep": "search",
    "ls-files": "list",
    "ls-tree": "list",
    "diff": "diff",
    "show": "diff",
    "blame": "read",
}
_INTERPRETERS = frozenset({"sh", "bash", "zsh", "python", "python3", "node"})
_INCIDENTAL = frozenset("cd pushd popd echo printf pwd true : export source . set test [ [[ wc sleep".split())


class Reader(NamedTuple):
    """Whose context a result enters. A subagent is another reader than its parent."""

    session: str
    agent: str = ""


@attrs.frozen(kw_only=True)
class Capture:
    """A tool's output and what is known of how it came about."""

    lines: Sequence[str] = attrs.field(default=(), repr=False)
    """The text as a terminal would leave it: no colour, redrawn progress or line ends."""
    numbers: Sequence[int] = attrs.field(default=(), repr=False)
    """Each line's number in the original. Of an output over 4 MiB, `lines` is only a sample."""
    command: str = ""
    exit_code: int | None = None
    tool: ToolKind = "shell"
    path: str = ""
    """The file that a `read` tool read."""
    first_line: int = 0
    """The number of its first line, if that tool does not number them."""
    cwd: Path | None = None
    reader: Reader | None = None
    query: str = ""
    """What the caller is looking for, if it said."""
    room: int | None = None
    """The characters that the view may take, if the output cannot arrive whole. Only then may it lose information."""

    @property
    def failed(self) -> bool:
        return bool(self.exit_code)

    @property
    def invocations(self) -> tuple[Invocation, ...]:
        return parse_command(self.command)

    @property
    def programs(self) -> frozenset[str]:
        """The names of all programs in the command, seen through wrappers, chains and pipes."""
        return frozenset(invocation.program for invocation in self.invocations)

    @property
    def kinds(self) -> frozenset[OutputKind]:
        """What the agent asked for. A chain of commands can ask for several things."""
        if self.tool in ("read", "search", "list"):
            return frozenset({self.tool})
        return _kinds_of(self.command)


@functools.lru_cache(maxsize=64)
def _kinds_of(command: str) -> frozenset[OutputKind]:
    kinds: list[OutputKind] = []
    for invocation in parse_command(command):
        if is_source(invocation) and (remote := remote_command(invocation)):
            kinds += _kinds_of(remote)
        elif is_source(invocation):
            kinds.append(_kind_of(invocation))
        elif invocation.piped and kinds and ("xargs" in invocation.wrappers or _runs_its_input(invocation)):
            kinds[-1] = _kind_of(invocation)
    return frozenset(kinds or ["other"])


def is_source(invocation: Invocation) -> bool:
    """Whether a program makes output of its own that is worth speaking of, rather than passing on another's."""
    return not (invocation.piped or invocation.redirected or invocation.program in _INCIDENTAL)


def _runs_its_input(invocation: Invocation) -> bool:
    return invocation.program in _INTERPRETERS and all(len(arg) <= 3 and arg[:1] == "-" for arg in invocation.args)


def _kind_of(invocation: Invocation) -> OutputKind:
    program, args = invocation.program, invocation.args
    if program == "git":
        return next((_KIND_OF_GIT[arg] for arg in args[:5] if arg in _KIND_OF_GIT), "other")
    if program == "rg" and "--files" in args:
        return "list"
    if program == "find" and "-exec" in args[:-1]:
        return _KIND_OF_PROGRAM.get(args[args.index("-exec") + 1], "other")
    if program == "sed" and any(arg.startswith("-i") for arg in args):
        return "other"
    return _KIND_OF_PROGRAM.get(program, "other")
