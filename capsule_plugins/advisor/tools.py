"""Give each control its turn before and after a tool call."""

from capsule_core import recovery_id
from capsule_core.events import AfterTool, BeforeTool
from capsule_plugins.advisor import lifecycle, polls
from capsule_plugins.advisor.calls import Purpose, purpose_of
from capsule_plugins.advisor.guard import Guard
from capsule_plugins.advisor.turn import Turn

EDIT_NOTICE = "Capsule: group further edits in one patch, then verify once."
PROBE = "Capsule: first edit since the compaction. Does it fit the ledger? Re-read anything that you no longer have."


def before_tool(turn: Turn, event: BeforeTool) -> str:
    """Give the reason for which the call is withheld, if it is."""
    if (purpose := purpose_of(event.call)) == "free":
        return ""
    with turn.recording():
        lifecycle.keep_alive(turn)
        _note_change(turn, purpose)
        if turn.settings.enabled and turn.task.root_of(event.cwd, turn.engine):
            return Guard(turn, event.call).before(purpose)
    return ""


def after_tool(turn: Turn, event: AfterTool) -> None:
    purpose, capsule_id = purpose_of(event.call), event.capsule_id or recovery_id(event.output)
    findings = None
    if turn.settings.ledger and (purpose != "read" or capsule_id):
        from capsule_plugins.advisor import scribe

        findings = scribe.examine(event, purpose, capsule_id, turn.engine)
    with turn.recording():
        lifecycle.keep_alive(turn)
        _note_change(turn, purpose)
        if purpose == "read":
            Guard(turn, event.call).after_read(event.output, capsule_id)
        if purpose == "mutation" and not event.exit_code:
            _after_mutation(turn)
        if findings:
            scribe.write_down(findings, turn)
        if event.log:
            from capsule_plugins.advisor import gauge

            gauge.watch_reasoning(turn, gauge.catch_up(turn))
    if purpose == "poll" and event.call.kind != "read" and turn.settings.polls:
        polls.after_poll(turn.reader, event.call.command, event.output, capsule_id, turn.engine)


def _note_change(turn: Turn, purpose: Purpose) -> None:
    """Done on both sides of a call, as other calls run meanwhile and a host may report only one side."""
    if purpose not in ("read", "plan", "free"):
        turn.meter.forget_answers()
    if purpose == "mutation" and (ledger := turn.ledger(turn.reader)).probe == "armed":
        ledger.probe = "asked"
        turn.say(PROBE, "probes")


def _after_mutation(turn: Turn) -> None:
    settings, meter, ledger = turn.settings, turn.meter, turn.ledger(turn.reader)
    if ledger.probe:
        ledger.probe = ""
        turn.records.count("probes cleared")
    if not meter.mutated and settings.enabled and settings.visible and settings.edit_notice:
        turn.say(EDIT_NOTICE, "edit notices")
    meter.mutated = True
