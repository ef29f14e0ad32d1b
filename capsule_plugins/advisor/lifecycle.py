"""Start, continue and renew a conversation's task, and send its budget line."""

import time

from capsule_core.events import Prompt
from capsule_plugins.advisor import signals
from capsule_plugins.advisor.task import Wording, is_same_workspace, start_task
from capsule_plugins.advisor.turn import Turn

_RENEW_AFTER_SECONDS = 5


def on_prompt(turn: Turn, event: Prompt) -> None:
    from capsule_plugins.advisor import contract, gauge, prompts

    ask = prompts.read_prompt(event.text, turn.engine)
    with turn.recording():
        wording = turn.records.get(Wording, turn.main)
        wording.add_phrases(ask.phrases)
        if turn.reader.agent:
            return
        if (
            turn.task.has_expired(turn.settings.lease_seconds)
            or not is_same_workspace(turn.task, event.cwd, turn.engine)
            or not ask.continues(wording.terms)
        ):
            _start_task(turn, event.text)
        ask.add_to(turn.task)
        wording.add_terms(ask.terms)
        _renew(turn)
        contract.settle(turn.task, event.cwd, gauge.catch_up(turn).pressure, turn.engine)
        if not ask.trivial:
            send_line(turn)


def keep_alive(turn: Turn) -> None:
    """Work that no prompt announced, or that outlived its lease, gets the default contract without a line."""
    if turn.task.has_expired(turn.settings.lease_seconds):
        from capsule_plugins.advisor import contract

        _start_task(turn)
        contract.settle(turn.task, turn.event.cwd, "normal", turn.engine)
    elif time.time() - turn.task.renewed > _RENEW_AFTER_SECONDS:
        _renew(turn)


def end_task(turn: Turn) -> None:
    turn.task.renewed = 0
    signals.write("raw", turn.main, "", turn.engine)
    signals.write("poll", turn.main, "", turn.engine)


def send_line(turn: Turn) -> None:
    line, meter = turn.task.line, turn.meter
    if line and line != meter.sent_line and turn.settings.enabled and turn.settings.visible:
        meter.sent_line = line
        turn.say(line, "budget lines: sent")
        turn.records.count("budget lines: characters", len(line))
        turn.records.count("budget lines: tokens", turn.engine.count_tokens(line))


def _start_task(turn: Turn, prompt: str = "") -> None:
    if turn.task.id:
        end_task(turn)
        if turn.settings.enabled:
            # Nothing that was read for the old task answers a read for the new one.
            turn.engine.forget(turn.main)
    turn.records.put(start_task(turn.event.cwd, turn.engine, after=turn.task, prompt=prompt), turn.main)
    turn.records.get(Wording, turn.main).terms = []
    turn.records.count("tasks")


def _renew(turn: Turn) -> None:
    task, lease = turn.task, turn.settings.lease_seconds
    task.renewed = time.time()
    if task.asks_raw:
        signals.write("raw", turn.main, "1", turn.engine, seconds=lease)
