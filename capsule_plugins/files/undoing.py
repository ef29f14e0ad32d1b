"""Take an edit back: the `undo` action, and the operation of `file` that has that name."""

from pathlib import Path

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_plugins.files import journal, previews, writing
from capsule_plugins.files.actions import Undo
from capsule_plugins.files.transaction import Change, ConflictError, Transaction, remove_empty, sha256
from capsule_plugins.files.writing import Planned, Written
from capsule_plugins.kit.document import is_secret, read_file
from capsule_plugins.kit.formatting import counted
from capsule_plugins.kit.roots import repository_root
from capsule_plugins.kit.workspace import display_path, resolve_path, workspace_root

_MOST_NAMED = 20


def undo(payload: Undo, engine: Engine, caller: Caller) -> Result:
    """Undo the transaction that is named, or else the latest."""
    named = payload.transaction_id
    done = journal.finished(named, engine) if named else journal.latest(workspace_root(caller), engine)
    if payload.preview:
        return previews.drawn_preview(_plan(done, engine, caller, payload.root, anywhere=False), engine)
    written = take_back(done, engine, caller, root=payload.root)
    more = len(written.summaries) - _MOST_NAMED
    lines = [*written.summaries[:_MOST_NAMED], f"and {counted(more, 'more file')}"] if more > 1 else written.summaries
    return written.result([f"Undid {done.id}.", *lines], back="redo")


def take_back(
    done: Transaction, engine: Engine, caller: Caller, *, root: str | None, anywhere: bool = False
) -> Written:
    """Put back the versions from before a transaction, unless a file has changed since."""
    with journal.exclusive(engine.writable_state):
        planned = _plan(done, engine, caller, root, anywhere=anywhere)
        written = writing.write(planned, engine, caller, undoes=done.id)
        above = {str(folder) for each in planned for folder in each.path.parents}
        remove_empty(tuple(folder for folder in done.new_folders if folder in above))
    return written


def _plan(done: Transaction, engine: Engine, caller: Caller, root: str | None, *, anywhere: bool) -> list[Planned]:
    home = workspace_root(caller)
    # Whatever this workspace was allowed to edit, it may put back, and so may any folder of the same work tree.
    anywhere = anywhere or (done.workspace == str(home) and journal.is_trusted(done, engine))
    top, planned = repository_root(home) or home, []
    writing.ask_ahead([change.path for change in done.changes], caller)
    for change in done.changes:
        outside = anywhere or Path(change.path).is_relative_to(top)
        path = resolve_path(change.path, engine, caller, root=root, allow_outside_root=outside, writing=True)
        name = display_path(Path(change.path), workspace_root(caller, root))
        planned.append(_reversed(change, done, path, name, engine, caller))
    return planned


def _reversed(change: Change, done: Transaction, path: Path, name: str, engine: Engine, caller: Caller) -> Planned:
    current = read_file(path, name)
    if str(path) != change.path or sha256(current) != change.after_sha256:
        if sha256(current) == change.before_sha256:
            raise ConflictError(f"Nothing was undone: {name} is already as it was before {done.id}.")
        earlier = f" Its earlier version is {change.before_id}." if change.before_id else ""
        raise ConflictError(
            f"Nothing was undone: {name} has changed since {done.id}. Undo later edits first, or edit it.{earlier}"
        )
    if change.before_sha256 and not change.before_id:
        raise PayloadError(f"Nothing was undone: {name} is on the never-store list, so no copy was kept. Edit it.")
    restored = engine.expand(change.before_id) if change.before_id else None
    secret = is_secret(name, path, current or b"", engine, caller) or bool(change.after_sha256 and not change.after_id)
    return Planned(path, name, current, restored, secret)
