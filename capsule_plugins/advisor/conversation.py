"""Hand each event of a conversation to the controls that it concerns. A cold hook imports only those."""

from capsule_core import Engine
from capsule_core.events import AfterTool, BeforeCompaction, BeforeTool, Event, Prompt, Reply, Start, Stop
from capsule_plugins.advisor import lifecycle, tools
from capsule_plugins.advisor.turn import Turn


def follow(event: Event, engine: Engine) -> Reply | None:
    if event.reader is None:
        return None
    turn, withhold = Turn(event, event.reader, engine), ""
    if isinstance(event, BeforeTool):
        withhold = tools.before_tool(turn, event)
    elif isinstance(event, AfterTool):
        tools.after_tool(turn, event)
    elif isinstance(event, Prompt):
        lifecycle.on_prompt(turn, event)
    elif isinstance(event, Start):
        from capsule_plugins.advisor import compaction

        compaction.on_start(turn, event)
    elif isinstance(event, BeforeCompaction):
        from capsule_plugins.advisor import compaction

        compaction.before_compaction(turn)
    elif isinstance(event, Stop) and event.message and turn.settings.ledger:
        from capsule_plugins.advisor.scribe import Scribe

        with turn.recording():
            lifecycle.keep_alive(turn)
            Scribe(turn, turn.reader).note_messages([event.message])
    return Reply(context="\n".join(turn.said), withhold=withhold) if turn.said or withhold else None
