"""The operation `show`: an edit as a plain diff, for a person. It stores nothing and counts as no saving."""

from collections.abc import Iterator
from pathlib import Path

from capsule_core import Caller, Engine, Result
from capsule_plugins.files import journal
from capsule_plugins.files.actions import File
from capsule_plugins.files.edit import plan
from capsule_plugins.files.previews import draw
from capsule_plugins.files.writing import Planned
from capsule_plugins.kit.workspace import display_path, workspace_root


def show(payload: File, engine: Engine, caller: Caller) -> Result:
    """Give the diff of a finished transaction, or the one that the payload's edit would make."""
    planned = _finished(payload, engine, caller) if payload.transaction_id else plan(payload, engine, caller)
    return draw(planned, payload.max_chars)


def _finished(payload: File, engine: Engine, caller: Caller) -> Iterator[Planned]:
    for change in journal.finished(payload.transaction_id or "", engine).changes:
        versions = [(change.before_id, change.before_sha256), (change.after_id, change.after_sha256)]
        before, after = (engine.expand(capsule_id) if capsule_id else None for capsule_id, _ in versions)
        secret = any(digest and not capsule_id for capsule_id, digest in versions)
        path = Path(change.path)
        yield Planned(path, display_path(path, workspace_root(caller)), before, after, secret, payload.encoding)
