"""Collapse a poll whose output is the same as that of the reader's last poll."""

import functools
from collections.abc import Sequence

from capsule_core import Capture, Engine, OutputSettings, Profile, Reader, Selection, parse_command, terminal_lines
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


def after_poll(reader: Reader, command: str, output: str, capsule_id: str | None, engine: Engine) -> None:
    """Take note of a poll that the profile could not: it was too small to reach it, or ran in a sandbox."""
    if capsule_id:
        output = engine.expand(capsule_id).decode(errors="replace")
    digest = _digest(command, terminal_lines(output), engine)
    if digest != signals.read("poll", reader, engine):
        # Only a view proves that the model was sent this output, and not just some script.
        _remember(reader, digest if capsule_id else "", engine)


def _collapse(capture: Capture, engine: Engine) -> Selection | None:
    if capture.reader is None or not (capture.tool == "poll" or is_poll(capture.command)):
        return None
    from capsule_plugins.advisor.settings import AdvisorSettings

    if not engine.settings(AdvisorSettings).polls:
        return None
    digest = _digest(capture.command, capture.lines, engine)
    is_whole = not capture.numbers or capture.numbers[-1] == len(capture.lines)
    if digest == signals.read("poll", capture.reader, engine):
        return Selection(summary="[unchanged since the last poll]") if is_whole and not capture.failed else None
    if not engine.state.read_only:
        _remember(capture.reader, digest, engine)
    return None


def _remember(reader: Reader, digest: str, engine: Engine) -> None:
    signals.write("poll", reader, digest, engine, seconds=60 * engine.settings(OutputSettings).recall_minutes - 1)


def _digest(command: str, lines: Sequence[str], engine: Engine) -> str:
    # A longer wait before the same look is the same poll.
    looks = [word for each in parse_command(command) if each.program != "sleep" for word in (each.program, *each.args)]
    return engine.state.fingerprint("poll", " ".join(looks), "\n".join(lines).strip())
