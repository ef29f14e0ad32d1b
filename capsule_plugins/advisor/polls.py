"""Recognise a poll whose output is the same as that of the reader's last poll."""

from collections.abc import Sequence

from capsule_core import Capture, Engine, Reader
from capsule_core.plugin import parse_command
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


def remember(reader: Reader, capture: Capture, engine: Engine) -> None:
    """Note the fingerprint of a reader's latest poll."""
    digest = _digest(capture.command, capture.lines, engine)
    if digest != signals.read("poll", reader, engine):
        signals.write("poll", reader, digest, engine, seconds=_KEPT_SECONDS)


def repeats_last(capture: Capture, engine: Engine) -> bool:
    """Say whether an output is that of a poll, and the same as its reader's last poll."""
    reader, command = capture.reader, capture.command
    if reader is None or capture.failed or not (capture.tool == "poll" or is_poll(command)):
        return False
    from capsule_plugins.advisor.settings import AdvisorSettings

    last = signals.read("poll", reader, engine)
    return engine.settings(AdvisorSettings).polls and _digest(command, capture.lines, engine) == last


def _digest(command: str, lines: Sequence[str], engine: Engine) -> str:
    # A longer wait before the same look is the same poll.
    looks = [word for each in parse_command(command) if each.program != "sleep" for word in (each.program, *each.args)]
    return engine.state.fingerprint("poll", " ".join(looks), "\n".join(lines).strip())
