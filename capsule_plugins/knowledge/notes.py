"""The `remember` action: notes that stay until someone forgets them."""

import json
import time
from typing import Any

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_core.plugin import parse_id
from capsule_plugins.kit.formatting import counted, truncated
from capsule_plugins.knowledge.actions import Remember
from capsule_plugins.knowledge.index.database import Database
from capsule_plugins.knowledge.index.records import Document, Record, label, valid

_LISTED_CHARS = 200


def run(payload: Remember, engine: Engine, caller: Caller) -> Result:
    """Add, list or forget notes."""
    with Database.of(engine) as index:
        if payload.operation == "add":
            return _add(payload, index)
        notes = _select(payload, index)
        if payload.operation == "forget":
            return _forget(notes, index)
        return _list(notes, payload.limit, index, caller)


def _add(payload: Remember, index: Database) -> Result:
    engine, text, title = index.engine, valid(payload.content or ""), label(payload.title)
    if engine.never_stores(content=text.encode()):
        raise PayloadError("The note holds a private key or a line of a .env file. Leave that out.")
    capsule_id = engine.store.put(text.encode(), kind="note")
    with index.changing():
        same_title = _select(Remember(operation="list", title=title), index) if title else []
        index.add(
            Document(
                key=f"note {title.casefold() or capsule_id}",
                life="note",
                kind="memory",
                title=title,
                source=payload.source or "",
                tags=(payload.tag or "",),
                text=text,
                capsule_id=capsule_id,
            )
        )
    replaced = [note.capsule_id for note in same_title if note.capsule_id != capsule_id]
    return Result(
        f"Remembered as {capsule_id}" + "".join(f", in place of {old}" for old in replaced) + ".",
        data={"id": capsule_id, "replaced": replaced},
        capsule_id=capsule_id,
    )


def _select(payload: Remember, index: Database) -> list[Record]:
    wanted = parse_id(payload.id) if payload.id else None
    return [
        note
        for note in index.records("life = 'note' ORDER BY at DESC, id DESC")
        if wanted in (None, note.capsule_id)
        and (not payload.tag or label(payload.tag).casefold() in json.loads(note.tags))
        and (not payload.title or label(payload.title).casefold() == note.title.casefold())
        and (not payload.source or label(payload.source).casefold() == note.source.casefold())
    ]


def _list(notes: list[Record], limit: int, index: Database, caller: Caller) -> Result:
    shown = [note for note in notes[:limit] if index.holds_capsule(note)]
    lines = [_line(note) for note in shown] or ["No notes."]
    if len(notes) > limit:
        lines.append(f"[{counted(len(notes) - limit, 'older note')} not shown: raise limit, or search]")
    view = index.engine.reduce("\n".join(lines), tool="search", cwd=caller.cwd, reader=caller.reader, host=caller.host)
    return Result(view.text, data={"notes": [_data(note) for note in shown], "total": len(notes)})


def _line(note: Record) -> str:
    words = [note.capsule_id, time.strftime("%Y-%m-%d", time.localtime(note.at))]
    words += [f"#{tag}" for tag in json.loads(note.tags)]
    text = truncated(label(note.note), _LISTED_CHARS)
    return " ".join([*words, f"{note.title}: {text}" if note.title else text])


def _data(note: Record) -> dict[str, Any]:
    facts = {"id": note.capsule_id, "content": note.note, "title": note.title, "source": note.source}
    return {**facts, "tags": json.loads(note.tags), "time": note.at}


def _forget(notes: list[Record], index: Database) -> Result:
    if not notes:
        raise PayloadError(
            'No note of this project matches, so nothing was forgotten. {"operation":"list"} shows them.'
        )
    with index.changing():
        index.remove(notes)
    index.scrub()
    delete_capsules(notes, index.engine)
    forgotten = [note.capsule_id for note in notes]
    return Result(f"Forgot {', '.join(forgotten)}.", data={"forgotten": forgotten})


def delete_capsules(notes: list[Record], engine: Engine) -> None:
    """Delete the capsules of forgotten notes, unless the same bytes are also some tool's output.

    Another project's note with the same text is stored again when it is next shown.
    """
    for note in notes:
        if all(origin.kind == "note" for origin in engine.store.origins(note.capsule_id)):
            engine.store.delete(note.capsule_id)
