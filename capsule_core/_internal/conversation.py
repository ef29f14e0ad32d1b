"""Pass a host's event to the plugins, and keep the memory of what its reader has true."""

import time

from capsule_core._internal.engine import Engine
from capsule_core._internal.memory.disk import SeenFiles
from capsule_core.events import AfterTool, BeforeCompaction, BeforeTool, Event, Prompt, Reply, Start


def notify(event: Event, engine: Engine, seen: SeenFiles) -> Reply:
    try:
        engine = engine.within(event.project)
        engine.import_spool()
        command = event.call.command if isinstance(event, (BeforeTool, AfterTool)) else ""
        # Forgetting comes first: a compaction while Capsule is off still empties the reader's context.
        if event.reader and isinstance(event, (Start, BeforeCompaction)):
            engine.forget(event.reader)
        if not engine.applies(cwd=event.cwd, command=command):
            return Reply()
        _remember_own_words(event, engine, seen)
    except Exception as error:
        engine.state.log_error("event", error)
        return Reply()
    answers = engine.plugins.each("capsule_event", event=event, engine=engine)
    replies = [answer for answer in answers if isinstance(answer, Reply)]
    reply = Reply(
        context="\n".join(each.context for each in replies if each.context),
        withhold="\n".join(each.withhold for each in replies if each.withhold and isinstance(event, BeforeTool)),
    )
    for reason, text in (("context", reply.context), ("withheld call", reply.withhold)):
        if text:
            engine.charge(text, reason=reason, cwd=event.cwd, host=event.host, reader=event.reader)
    return reply


def _remember_own_words(event: Event, engine: Engine, seen: SeenFiles) -> None:
    """The prompt and the agent's own edits, here-documents included, are in its context too."""
    if isinstance(event, AfterTool) and not any(engine.never_stores(path=path) for path in event.call.paths):
        text = event.call.written or event.call.command * ("\n" in event.call.command)
    else:
        text = event.text if isinstance(event, Prompt) else ""
    if text and event.reader:
        words = seen.words((line, "", 0) for line in text.split("\n"))
        seen.add(engine.state.fingerprint(*event.reader), words, time.time())
