"""Change several files so that all of them change or none does, even if the process is killed.

A record in the state folder describes each transaction, and its own name gives the stage:

    pending/TX.begun      files may have been replaced; recovery puts the old ones back
    pending/TX.committed  all are replaced; recovery only removes the links
    done/TX.json          kept for undo

In a host's sandbox the records go to `Engine.writable_state`. Any program in there could forge one,
so only a process in the sandbox settles those.
"""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from capsule_core import CapsuleError, Engine, PayloadError
from capsule_core.plugin import Check, State, StateArea, StoreError, structure
from capsule_plugins.files.transaction import (
    FORMAT,
    Transaction,
    drop_old_versions,
    roll_back,
    stage,
    swap,
    sync_folder,
)
from capsule_plugins.kit.roots import repository_root

UNDO_DAYS = 7
_PENDING = "edits/pending"
_DONE = "edits/done"


@contextlib.contextmanager
def exclusive(state: State, project: Path | None = None) -> Iterator[list[str]]:
    """Keep other editors out, and first settle what a dead one left. Gives notes on such edits in *project*."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(state.lock("edits"))
            notes = [note for record in pending(state) for note in _settle(record, state, project)]
        except OSError as error:
            raise StoreError(
                f"The journal of edits cannot be used: {error}. Nothing was written. Run `capsule doctor`."
            ) from error
        yield notes


def pending(state: State) -> list[Path]:
    """List the records of unfinished transactions."""
    return sorted((state.path / _PENDING).glob("tx_*"))


def recover(state: State, project: Path | None = None) -> list[str]:
    """Settle all interrupted transactions, and give notes on those of *project*. Never raises."""
    try:
        if pending(state):
            with exclusive(state, project) as notes:
                return notes
    except (CapsuleError, OSError) as error:
        state.log_error("edit recovery", error)
    return []


def commit(transaction: Transaction, contents: Mapping[str, bytes | None], state: State) -> None:
    """Give each path its content, or raise and leave all as they were. The caller holds `exclusive`."""
    record = state.path / _PENDING / f"{transaction.id}.begun"
    with _guardian(state, needed=len(transaction.changes) > 1):
        try:
            state.write(f"{_PENDING}/{record.name}", json.dumps(attrs.asdict(transaction)).encode())
            sync_folder(record.parent)
            stage(transaction, contents)
            swap(transaction)
            record = record.replace(record.with_suffix(".committed"))
        except BaseException as error:
            _abandon(record, state)
            if isinstance(error, OSError):
                raise CapsuleError(
                    f"Nothing was written: {error}. Free some space or mend the folder's permissions."
                ) from error
            raise
        # The edit stands. What cannot be tidied now is tidied by the next call.
        with contextlib.suppress(OSError):
            sync_folder(record.parent)
            _settle(record, state)


def finished(transaction_id: str, engine: Engine) -> Transaction:
    """Load the record of an edit that the engine may reach."""
    name = transaction_id.strip().lower()
    record = next((each for each in _done(engine.state, *engine.spool_states()) if each.stem == name), None)
    if not record or not _reaches(engine, record):
        raise PayloadError(
            f"There is no transaction {transaction_id[:40]!r}. Copy the id from the edit's result; "
            f"an edit can be undone for {UNDO_DAYS} days."
        )
    return _load(record)


def latest(folder: Path, engine: Engine) -> Transaction:
    """Load the last edit that still stands, of those made in the work tree of *folder*."""
    undone: set[str] = set()
    records = map(_load, _done(engine.state, *engine.spool_states()))
    for done in sorted(records, key=lambda each: -each.time_ns):
        if done.id in undone:
            continue
        if done.undoes:
            undone.add(done.undoes)
        elif done.belongs_to(engine.project) and repository_root(Path(done.workspace)) == repository_root(folder):
            return done
    raise PayloadError(
        f"Nothing was undone: Capsule has made no edit here in the last {UNDO_DAYS} days that still stands."
    )


def is_trusted(done: Transaction, engine: Engine) -> bool:
    """Say whether the record was written by a process that has at least this one's rights."""
    record = engine.state.path / _DONE / f"{done.id}.json"
    return engine.state.read_only or (record.exists() and _load(record) == done)


def version_ids(project: Path, state: State) -> list[str]:
    """List the old and new versions of the files that were edited in *project*."""
    changes = (change for done in map(_load, _done(state)) if done.belongs_to(project) for change in done.changes)
    return [each for change in changes for each in (change.before_id, change.after_id) if each]


def _purge_project(engine: Engine) -> int:
    own = [record for record in _done(engine.state, *engine.spool_states()) if _reaches(engine, record)]
    for record in own:
        record.unlink(missing_ok=True)
    return len(own)


def _check(engine: Engine, repair: bool) -> list[Check]:
    if repair:
        recover(engine.state)
    fix = "Run `capsule doctor --repair` to roll it back."
    return [Check("edits", f"{record} records an unfinished edit", fix) for record in pending(engine.state)]


def _expire_in_sandboxes(engine: Engine) -> None:
    for state in engine.spool_states():
        AREA.delete_files(state, older_than_days=UNDO_DAYS)


def _done(*states: State) -> Iterator[Path]:
    return (record for state in states for record in (state.path / _DONE).glob("tx_*"))


def _reaches(engine: Engine, record: Path) -> bool:
    return not engine.restricted or _load(record).belongs_to(engine.project)


def _abandon(record: Path, state: State) -> None:
    try:
        if os.path.lexists(record):
            _settle(record, state)
    except OSError as error:
        raise StoreError(
            f"The edit failed, and some files could not be put back: {error}. "
            "Mend that, then run `capsule doctor --repair`."
        ) from error


def _settle(record: Path, state: State, project: Path | None = None) -> list[str]:
    transaction = _load(record)
    if record.suffix == ".committed":
        drop_old_versions(transaction)
        record.replace(state.folder(_DONE) / f"{transaction.id}.json")
        return []
    kept = roll_back(transaction)
    record.unlink()
    for note in kept:
        state.log_error("edit recovery", StoreError(note))
    if project and not transaction.belongs_to(project):
        return []
    return [f"An interrupted edit of {len(transaction.changes)} files was rolled back.", *kept]


def _load(record: Path) -> Transaction:
    try:
        fields = json.loads(record.read_bytes())
        if fields["format"] != FORMAT:
            raise StoreError(f"{record} has format {fields['format']}, and this Capsule reads {FORMAT}. Upgrade it.")
        return structure(fields, Transaction)
    except (ValueError, TypeError, KeyError, PayloadError):
        raise StoreError(f"{record} is damaged. Check the files that it names, then delete it.") from None


@contextlib.contextmanager
def _guardian(state: State, *, needed: bool) -> Iterator[None]:
    """Have a shell wait on a pipe, and start the recovery at once if this process dies inside the block."""
    if not needed or os.name != "posix":
        yield
        return
    import subprocess

    from capsule_plugins.kit.launching import own_module_argv

    recovery = [*own_module_argv(__name__), str(state.path)]
    guardian = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sh", *recovery],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        guardian.communicate(b"\n")


# The records of unsettled transactions are no part of it, and so always stay.
AREA = StateArea(
    name="the undo records",
    scopes=("capsules", "cache"),
    files=f"{_DONE}/tx_*",
    days=UNDO_DAYS,
    maintain=_expire_in_sandboxes,
    check=_check,
    purge_project=_purge_project,
)

if __name__ == "__main__":
    recover(State(Path(sys.argv[1])))
