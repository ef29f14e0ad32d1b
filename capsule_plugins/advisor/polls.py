"""Collapse a poll whose output is the same as that of the reader's last poll."""

import functools
from collections.abc import Sequence

from capsule_core import Capture, Engine, Profile, Reader, Selection, parse_command, terminal_lines
from capsule_plugins.advisor import signals

_WAITS = frozenset({"sleep", "start-sleep", "wait", "watch", "ps", "pgrep", "jobs", "squeue", "journalctl"})
_ASKS_FOR_STATUS = {
    "gh": (("run", "view"), ("run", "list"), ("run", "watch"), ("pr", "checks")),
    "docker": (("ps",), ("logs",), ("compose", "ps"), ("compose", "logs")),
    "kubectl": (("get",), ("logs",), ("rollout", "status")),
    "systemctl": (("status",), ("is-active",)),
    "tmux": (("capture-pane",),),
}
_FOLLOWS = frozenset({"-f", "-F", "--follow", "-Wait", "-Tail"})
TASK_OUTPUT = ".output"
"""How a host names the file to which a background command writes."""
_LOG_ENDINGS = (".log", ".out", TASK_OUTPUT, ".err")
# Ahead of every profile that goes by content.
_PRIORITY = 10_000
_KEPT_SECONDS = 86_400


def is_poll(command: str) -> bool:
    """Say whether a command waits for something, or looks at how it is getting on."""
    for each in parse_command(command):
        if each.program in _WAITS:
            return True
        if any(each.args[: len(words)] == words for words in _ASKS_FOR_STATUS.get(each.program, ())):
            return True
        if each.program == "cat" and any(arg.endswith(TASK_OUTPUT) for arg in each.args):
            return True
        if each.program in ("tail", "get-content") and any(
            arg in _FOLLOWS or (each.program == "tail" and arg.endswith(_LOG_ENDINGS)) for arg in each.args
        ):
            return True
    return False


def profile(engine: Engine) -> Profile:
    return Profile("poll", functools.partial(_collapse, engine=engine), _PRIORITY)


def remember(reader: Reader, command: str, output: bytes, engine: Engine) -> None:
    """Note the fingerprint of a reader's latest poll."""
    digest = _digest(command, terminal_lines(output.decode(errors="replace")), engine)
    if digest != signals.read("poll", reader, engine):
        signals.write("poll", reader, digest, engine, seconds=_KEPT_SECONDS)


def _collapse(capture: Capture, engine: Engine) -> Selection | None:
    """Give one line for a poll that repeats the last one, if the reader has that one's text."""
    reader, command = capture.reader, capture.command
    if reader is None or capture.failed or not (capture.tool == "poll" or is_poll(command)):
        return None
    from capsule_plugins.advisor.settings import AdvisorSettings

    is_whole = not capture.numbers or capture.numbers[-1] == len(capture.lines)
    if (
        engine.settings(AdvisorSettings).polls
        and is_whole
        and _digest(command, capture.lines, engine) == signals.read("poll", reader, engine)
        and engine.reader_has(reader, "\n".join(capture.lines).encode(), command=command, tool=capture.tool)
    ):
        return Selection(summary="[unchanged since the last poll]")
    return None


def _digest(command: str, lines: Sequence[str], engine: Engine) -> str:
    # A longer wait before the same look is the same poll.
    looks = [word for each in parse_command(command) if each.program != "sleep" for word in (each.program, *each.args)]
    return engine.state.fingerprint("poll", " ".join(looks), "\n".join(lines).strip())
