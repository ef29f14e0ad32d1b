"""Tell which lines of a chain's output each of its commands printed."""

import functools
import re
import shlex
from typing import NamedTuple

import attrs

from capsule_core._internal.capture import Capture
from capsule_core._internal.patterns import pattern
from capsule_core._internal.shell import Invocation

_QUOTED = pattern(r"""'[^']*'|"(?:\\.|[^"\\])*+\"""")
# With these, a command may run several times, at another time, or into another command.
_NOT_A_SEQUENCE = pattern(r"[(){}`]|(?<![&>])&(?![&>])|<<|(?:^|[;&|\n])\s*(?:for|while|until|if|case)\b")
_RANGE = pattern(r"([1-9]\d{0,8}),(\d{1,9})p")
_SILENT = frozenset({"cd", "export", "set", "source", ".", "true", ":", "mkdir", "touch", "sleep"})

Pipeline = list[Invocation]


class Part(NamedTuple):
    """The lines from *start* on, as if their commands had run alone."""

    start: int
    capture: Capture


def split_chain(capture: Capture) -> list[Part]:
    """Split an output where that is certain: at the lines that the chain echoes, and by ranges that add up.

    Commands between which no such place is found stay together in one part.
    """
    whole = [Part(0, capture)]
    if len(capture.invocations) < 2 or capture.numbers != range(1, len(capture.lines) + 1):
        return whole
    pipelines = _pipelines(capture.command, capture.invocations)
    if not pipelines:
        return whole
    lines, cwd = list(capture.lines), capture.cwd
    if pipelines[0][0].program == "cd" and len(pipelines[0][0].args) == 1 and cwd:
        cwd /= pipelines[0][0].args[0]
    if any(pipeline[0].program in ("cd", "pushd") for pipeline in pipelines[1:]):
        return whole
    parts: list[Part] = []

    def add(commands: list[Pipeline], start: int, end: int) -> None:
        command = "; ".join(" | ".join(map(_written, pipeline)) for pipeline in commands)
        # The status is the last command's.
        status = capture.exit_code if end == len(lines) else 0
        numbers = range(1, end - start + 1)
        part = attrs.evolve(
            capture, command=command, cwd=cwd, exit_code=status, lines=lines[start:end], numbers=numbers
        )
        parts.extend([Part(start, part)] if end > start else [])

    def add_all(commands: list[Pipeline], start: int, end: int) -> None:
        lengths = list(map(_most_lines, commands))
        if not all(lengths) or sum(lengths) != end - start:
            add(commands, start, end)
            return
        for command, length in zip(commands, lengths, strict=True):
            add([command], start, start := start + length)

    waiting: list[Pipeline] = []
    start = 0
    echoes = [_echoed(pipeline) for pipeline in pipelines]
    for pipeline, echoed in zip(pipelines, echoes, strict=True):
        if echoed and lines.count(echoed) == echoes.count(echoed) and echoed in lines[start:]:
            at = lines.index(echoed, start)
            add_all(waiting, start, at)
            add([pipeline], at, start := at + 1)
            waiting = []
        elif pipeline[0].program not in _SILENT and not pipeline[-1].redirected:
            waiting.append(pipeline)
    add_all(waiting, start, len(lines))
    return parts or whole


@functools.lru_cache(maxsize=16)
def _pipelines(command: str, invocations: tuple[Invocation, ...]) -> list[Pipeline]:
    """List the pipelines of a plain sequence, or none if the command is anything else."""
    pipelines: list[Pipeline] = []
    for invocation in invocations:
        if invocation.piped and pipelines:
            pipelines[-1].append(invocation)
        else:
            pipelines.append([invocation])
    return pipelines if len(pipelines) > 1 and not _NOT_A_SEQUENCE.search(_QUOTED.sub("''", command)) else []


def _written(invocation: Invocation) -> str:
    words = [*invocation.variables, *["xargs"] * ("xargs" in invocation.wrappers), invocation.program]
    return " ".join([shlex.join([*words, *invocation.args]), *(f"< {shlex.quote(each)}" for each in invocation.inputs)])


def _echoed(pipeline: Pipeline) -> str:
    """Give the one line that an `echo` of plain words prints."""
    echo = pipeline[0]
    text = " ".join(echo.args)
    is_plain = echo.program == "echo" and len(pipeline) == 1 and not echo.redirected and not re.search(r"[$\\\n]", text)
    return text if is_plain else ""


def _most_lines(pipeline: Pipeline) -> int:
    """Give the most lines that a pipeline can print, or 0 if that is unknown."""
    last = pipeline[-1]
    is_sed = last.program == "sed" and len(last.args) == (2 if last.piped else 3) and last.args[0] == "-n"
    ranged = _RANGE.fullmatch(last.args[1]) if is_sed else None
    return max(int(ranged[2]) - int(ranged[1]) + 1, 0) if ranged else 0
