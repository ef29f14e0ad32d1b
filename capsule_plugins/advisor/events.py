"""Handle each event of a conversation. Imports are local where only some events need them, as cold hooks are timed."""

import time

from capsule_core import Engine
from capsule_core.events import AfterTool, BeforeCompaction, BeforeTool, Event, Original, Prompt, Reply, Start, Stop
from capsule_plugins.advisor import polls, signals
from capsule_plugins.advisor.calls import Purpose, purpose_of
from capsule_plugins.advisor.guard import Guard
from capsule_plugins.advisor.ledger import ledger_of
from capsule_plugins.advisor.task import Conversation

_EDIT_NOTICE = "Capsule: group further edits in one patch, then verify once."
_PROBE = "Capsule: first edit since the compaction. Does it fit the ledger? Re-read anything that you no longer have."
_RENEW_AFTER_SECONDS = 5


def handle(event: Event, engine: Engine) -> Reply | None:
    """Update the reader's records, and give what the model is to be told or refused."""
    if event.reader is None:
        return None
    conversation, withhold = Conversation(event, event.reader, engine), ""
    match event:
        case BeforeTool():
            withhold = _before_tool(conversation, event)
        case AfterTool(original=Original() as original):
            _after_tool(conversation, event, original)
        case Prompt():
            _on_prompt(conversation, event)
        case Start(source="compact"):
            _after_compaction(conversation)
        case Start():
            _on_start(conversation, event)
        case BeforeCompaction():
            with conversation.transaction():
                conversation.activity.lose_context()
        case Stop() if event.message and conversation.settings.ledger:
            from capsule_plugins.advisor.ledger_writer import LedgerWriter

            with conversation.transaction():
                _ensure_task(conversation)
                LedgerWriter(conversation, event.reader).add_messages([event.message])
    notices = "\n".join(conversation.notices)
    return Reply(context=notices, withhold=withhold) if notices or withhold else None


def _on_prompt(conversation: Conversation, event: Prompt) -> None:
    """Start or continue the task, and send its contract."""
    from capsule_plugins.advisor import contract, pressure, prompts

    engine = conversation.engine
    intent = prompts.read_prompt(event.text, engine)
    with conversation.transaction():
        hashes = conversation.prompt_hashes
        hashes.add_phrases(intent.phrases)
        if conversation.reader.agent:
            return
        if not (conversation.task.is_live_in(event.cwd, engine) and intent.continues(hashes.terms)):
            conversation.start_task()
        intent.add_to(conversation.task)
        hashes.add_terms(intent.terms)
        conversation.renew_task()
        contract.update_contract(conversation.task, event.cwd, engine, pressure.update_usage(conversation).pressure)
        if not intent.trivial:
            _send_contract(conversation)


def _before_tool(conversation: Conversation, event: BeforeTool) -> str:
    """Give the reason for which the call is withheld, if it is."""
    if (purpose := purpose_of(event.call)) == "free":
        return ""
    with conversation.transaction():
        _ensure_task(conversation)
        _note_change(conversation, purpose)
        if conversation.settings.enabled and conversation.task.root_of(event.cwd, conversation.engine):
            return Guard(conversation, event.call).before(purpose)
    return ""


def _after_tool(conversation: Conversation, event: AfterTool, original: Original) -> None:
    engine, settings = conversation.engine, conversation.settings
    purpose, effects = purpose_of(event.call), None
    output = original.text if purpose == "read" else None  # It may have to be loaded, which is slow for a transaction.
    if settings.ledger and (purpose != "read" or event.capsule_id):
        from capsule_plugins.advisor import ledger_writer

        effects = ledger_writer.effects_of(event, purpose, original)
    with conversation.transaction():
        _ensure_task(conversation)
        _note_change(conversation, purpose)
        if purpose == "read":
            Guard(conversation, event.call).after_read(output, original.capture)
        if purpose == "mutation" and not event.exit_code:
            _after_mutation(conversation)
        if effects:
            ledger_writer.record(event, effects, conversation)
        if event.log or event.context_window:
            from capsule_plugins.advisor import pressure

            pressure.check_reasoning(conversation, pressure.update_usage(conversation))
    if purpose == "poll" and event.call.kind != "read" and settings.polls:
        polls.remember(conversation.reader, original.capture, engine)


def _note_change(conversation: Conversation, purpose: Purpose) -> None:
    """Forget earlier reads if the call may change something, and ask about the first edit after a compaction."""
    # This runs before and after a call, as other calls run meanwhile and a host may report only one side.
    if purpose not in ("read", "plan", "free"):
        conversation.activity.forget_results()
    if purpose == "mutation" and (ledger := ledger_of(conversation, conversation.reader)).probe == "armed":
        ledger.probe = "asked"
        conversation.tell(_PROBE, "probes")


def _after_mutation(conversation: Conversation) -> None:
    settings, activity = conversation.settings, conversation.activity
    if (ledger := ledger_of(conversation, conversation.reader)).probe:
        ledger.probe = ""
        conversation.count("probes cleared")
    if not activity.mutated and settings.enabled and settings.visible and settings.edit_notice:
        conversation.tell(_EDIT_NOTICE, "edit notices")
    activity.mutated = True


def _on_start(conversation: Conversation, event: Start) -> None:
    """Keep the task of a resumed or forked conversation, and end that of a cleared one."""
    signals.clear("poll", conversation.reader, conversation.engine)
    with conversation.transaction():
        if event.source == "resume":
            conversation.activity.forget_results()
        elif conversation.task.id and event.source != "fork" and not conversation.reader.agent:
            conversation.activity.lose_context()
            conversation.end_task()


def _after_compaction(conversation: Conversation) -> None:
    """Start the counts again, and send the contract and the ledger."""
    from capsule_plugins.advisor import contract, ledger_writer, pressure

    cwd, engine = conversation.event.cwd, conversation.engine
    with conversation.transaction():
        _ensure_task(conversation)
        conversation.activity.lose_context()
        pressure.update_usage(conversation, compacted=True)
        task = conversation.task
        root = task.root_of(cwd, engine)
        if root and not conversation.reader.agent:
            contract.update_contract(task, cwd, engine)
            _send_contract(conversation)
    if root and conversation.settings.ledger:
        ledger_writer.restore(conversation, root, since=task.started)


def _ensure_task(conversation: Conversation) -> None:
    """Renew the task. Work that no prompt announced, or that outlived its task, gets a new one without a word."""
    if conversation.task.has_expired(conversation.settings.ttl_seconds):
        from capsule_plugins.advisor import contract

        conversation.start_task()
        contract.update_contract(conversation.task, conversation.event.cwd, conversation.engine)
    elif time.time() - conversation.task.renewed > _RENEW_AFTER_SECONDS:
        conversation.renew_task()


def _send_contract(conversation: Conversation) -> None:
    """Tell the model the contract, unless that very line is in its context."""
    line, activity, settings = conversation.task.line, conversation.activity, conversation.settings
    if line and line != activity.sent_line and settings.enabled and settings.visible:
        activity.sent_line = line
        conversation.tell(line, "budget lines: sent")
        conversation.count("budget lines: characters", len(line))
        conversation.count("budget lines: tokens", conversation.engine.count_tokens(line))
