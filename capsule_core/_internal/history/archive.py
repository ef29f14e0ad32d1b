"""What folds have removed from one conversation, as numbered steps in the store.

An archive is a capsule that lists pages of steps. A page that is full never changes, so later folds share it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from capsule_core._internal.errors import PayloadError, UnknownCapsuleError
from capsule_core._internal.history.messages import Message, ToolUse, input_text

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

FORMAT = 1
_PAGE_STEPS = 200
_ID = re.compile(r"cap_[0-9a-f]{16}")


class Step(NamedTuple):
    """One call, reply or note. Its number is its place in the archive, from 1."""

    kind: str
    """A kind of tool, `reply`, `closing` or `note`."""
    turn: int
    """How many of the user's messages came before it."""
    name: str = ""
    input: str = ""
    output: str = ""
    exit_code: int | None = None
    paths: Sequence[str] = ()
    plan: Sequence[tuple[str, bool, str]] = ()
    command: str = ""
    written: str = ""
    gone: bool = False
    """It may hold a secret, so its output was not stored, nor its input if that holds one."""


def steps_of(message: Message, turn: int, engine: Engine) -> Iterator[Step]:
    """Give a message's steps, without whatever may not be stored."""
    if message.text.strip():
        kind = "note" if message.role == "note" else "reply" if message.tools else "closing"
        is_secret = _is_secret(message.text, engine)
        yield Step(kind, turn, output="" if is_secret else message.text, gone=is_secret)
    for use in message.tools:
        yield _step_of(use, turn, engine)


def _step_of(use: ToolUse, turn: int, engine: Engine) -> Step:
    call, given = use.call, input_text(use.call)
    step = Step(call.kind, turn, call.name, given, use.output, use.exit_code, call.paths, command=call.command)
    if any(engine.never_stores(path=path) for path in call.paths) or _is_secret(
        f"{given}\n{call.command}\n{call.written}", engine
    ):
        paths = [path for path in call.paths if not _is_secret(path, engine)]
        return step._replace(input="", command="", output="", paths=paths, gone=True)
    if engine.never_stores(command=call.command, content=use.output.encode(errors="replace")):
        return step._replace(output="", gone=True)
    return step._replace(written=call.written, plan=[(item.text, item.done, item.key) for item in call.plan])


def _is_secret(text: str, engine: Engine) -> bool:
    return engine.never_stores(content=text.encode(errors="replace"))


def save(steps: Sequence[Step], engine: Engine) -> str:
    """Store steps from `steps_of`, and give the archive's id. The originals that they name last as long as it does."""
    store, pages = engine.store, []
    for start in range(0, len(steps), _PAGE_STEPS):
        page = json.dumps({"format": FORMAT, "steps": steps[start : start + _PAGE_STEPS]})
        pages.append(store.put_checked(page.encode(), kind="history", references=ids_in([page], engine)))
    listing = json.dumps({"format": FORMAT, "history": pages})
    return store.put_checked(listing.encode(), kind="history", references=pages)


def ids_in(texts: Iterable[str], engine: Engine) -> list[str]:
    """List the capsules of this project that *texts* name."""
    return list(filter(engine.store.reaches, sorted({found for text in texts for found in _ID.findall(text)})))


def load(capsule_id: str, engine: Engine) -> list[Step]:
    """Give an archive's steps. Raises a `CapsuleError`."""
    try:
        listing = json.loads(engine.expand(capsule_id))
        version, pages = listing["format"], listing["history"]
    except (ValueError, KeyError, TypeError):
        raise PayloadError(f"{capsule_id} is no folded history. The action expand shows it.") from None
    if version != FORMAT:
        raise PayloadError(f"{capsule_id} was folded by a newer Capsule. Upgrade this one.")
    return [Step(*fields) for page in pages for fields in json.loads(engine.expand(page))["steps"]]


def load_if_kept(capsule_id: str, engine: Engine) -> list[Step] | None:
    """As `load`, but `None` for an archive that has been purged."""
    try:
        return load(capsule_id, engine)
    except UnknownCapsuleError:
        return None
