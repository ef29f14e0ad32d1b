"""The operation `show`: an edit as a plain diff, for a person. It stores nothing and counts as no saving."""

import re
from collections.abc import Iterator
from pathlib import Path

from capsule_core import Caller, Engine, Result
from capsule_plugins.files import journal
from capsule_plugins.files.actions import File
from capsule_plugins.files.edit import Planned, plan
from capsule_plugins.kit.document import printable
from capsule_plugins.kit.workspace import display_path, workspace_root

_CHARS = 12_000
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""These could redraw a terminal or reorder a line."""


def show(payload: File, engine: Engine, caller: Caller) -> Result:
    """Give the diff of a finished transaction, or the one that the payload's edit would make."""
    planned = _finished(payload, engine, caller) if payload.transaction_id else plan(payload, engine, caller)
    room, files = payload.max_chars or _CHARS, []
    for each in planned:
        patch = "" if each.secret else each.differences().unified("", "", 3)
        hunks = re.split(r"(?m)^(?=@@ )", patch.replace("\r\n", "\n"))[1:]
        shown: list[str] = []
        for hunk in hunks:
            if len(hunk) > room:
                break
            shown.append(hunk)
            room -= len(hunk)
        note = f"{len(hunks) - len(shown)} of {len(hunks)} hunks are too long to show" if shown != hunks else ""
        note = "never stored, so not shown" if each.secret else note
        files.append({"path": _seen(each.name), "hunks": _seen("".join(shown)), "note": note})
    parts = [
        f"--- a/{each['path']}\n+++ b/{each['path']}\n{each['hunks']}" + (each["note"] and f"[{each['note']}]\n")
        for each in files
    ]
    return Result("".join(parts).removesuffix("\n"), data={"files": files})


def _finished(payload: File, engine: Engine, caller: Caller) -> Iterator[Planned]:
    for change in journal.finished(payload.transaction_id or "", engine).changes:
        versions = [(change.before_id, change.before_sha256), (change.after_id, change.after_sha256)]
        before, after = (engine.expand(capsule_id) if capsule_id else None for capsule_id, _ in versions)
        secret = any(digest and not capsule_id for capsule_id, digest in versions)
        path = Path(change.path)
        yield Planned(path, display_path(path, workspace_root(caller)), before, after, secret, payload.encoding)


def _seen(text: str) -> str:
    return _UNSEEN.sub("\ufffd", printable(text))
