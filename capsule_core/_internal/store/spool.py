"""Where a process inside a host's sandbox leaves what it may not write to the store.

A spool is a private folder in the temporary folder, with bodies laid out as in the store and a JSON
file for each note. The next process that can write the store imports it, checking every hash.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from capsule_core._internal.errors import DamagedCapsuleError, StoreError, UnknownCapsuleError
from capsule_core._internal.memory.disk import decode_records, encode_delivery
from capsule_core._internal.projects import project_of
from capsule_core._internal.state import State
from capsule_core._internal.store.base import parse_id
from capsule_core._internal.store.claims import Claims
from capsule_core._internal.view import Gap, Receipt

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping

    from capsule_core._internal.store.base import Content, Store
    from capsule_core._internal.store.bodies import Bodies

FORMAT = 2
"""Format 1 named no project, and had a receipt's lines without the start of their record."""
_WATCHED = "spools"
_MOST_WATCHED = 16


class Spools:
    """The spools that belong to one state folder."""

    def __init__(self, state: State, environ: Mapping[str, str]) -> None:
        self._state = state
        self._environ = environ

    @property
    def needed(self) -> bool:
        return self._state.read_only

    def watch(self, temporary_folder: Path) -> None:
        watched = self._watched()
        if str(temporary_folder) not in watched:
            self._state.write(_WATCHED, "\n".join([str(temporary_folder), *watched][:_MOST_WATCHED]).encode())

    def put(self, content: Content, *, series: str, project: Path, kind: str = "output") -> str:
        bodies = _bodies(self._own())
        with bodies.draft(content) as draft:
            capsule_id = bodies.publish(draft)
        Claims(bodies.folder).add(project, capsule_id)
        self._note({"body": capsule_id, "kind": kind, "series": series, "project": str(project)})
        return capsule_id

    def pin(self, owner: str, capsule_ids: Iterable[str], *, days: float) -> None:
        self._note({"pin": owner, "ids": list(capsule_ids), "days": days})

    def put_receipt(self, receipt: Receipt) -> None:
        fields = attrs.asdict(receipt, recurse=False, filter=attrs.filters.exclude("delivery"))
        seen = encode_delivery(receipt.delivery) if receipt.delivery else []
        self._note({"receipt": {**fields, "seen": seen}})

    def chunks(self, capsule_id: str, project: Path | None) -> Iterator[bytes] | None:
        capsule_id = parse_id(capsule_id)
        folders = (each for each in self._existing() if not project or Claims(each).has(project, capsule_id))
        holders = (bodies for bodies in map(_bodies, folders) if bodies.find(capsule_id))
        return next((bodies.chunks(capsule_id) for bodies in holders), None)

    def drain(self, store: Callable[[], Store]) -> Iterator[Receipt]:
        """Move the bodies into the *store*, and give the receipts, oldest first and each to one process only."""
        for folder in self._existing():
            notes = sorted(folder.glob("*.json"))
            if not notes or self._state.read_only:
                continue
            for path in notes:
                note = self._read_note(path)
                if "body" in note:
                    self._import_body(_bodies(folder), note, store())
                elif "pin" in note:
                    store().pin(note["pin"], note["ids"], days=note["days"])
                try:
                    path.unlink()
                except FileNotFoundError:
                    continue
                if fields := note.get("receipt"):
                    yield _receipt_from(fields)

    def states(self, *, create: bool) -> list[State]:
        return [
            State(folder) for folder in ([self._own()] if create and not self._state.in_memory else self._existing())
        ]

    def clear(self) -> None:
        import shutil

        for folder in self._existing():
            shutil.rmtree(folder)

    def _import_body(self, bodies: Bodies, note: dict[str, Any], store: Store) -> None:
        import tempfile

        capsule_id = note["body"]
        with tempfile.SpooledTemporaryFile(8 << 20, dir=str(self._state.path)) as copy:
            try:
                for chunk in bodies.chunks(capsule_id):
                    copy.write(chunk)
                store.put(copy, kind=note.get("kind", "output"), series=note["series"])
                if "project" in note:
                    Claims(self._state.path).add(Path(note["project"]), capsule_id)
            except UnknownCapsuleError:
                return  # Another process has imported it.
            except DamagedCapsuleError as error:
                self._state.log_error("spool", error)
        bodies.delete([capsule_id])
        Claims(bodies.folder).remove(capsule_id, Path(note.get("project", "")))

    def _note(self, note: dict[str, Any]) -> None:
        import json

        name = f"{time.time_ns()}-{os.urandom(4).hex()}.json"
        State(self._own()).write(name, json.dumps({"format": FORMAT, **note}).encode())

    def _read_note(self, path: Path) -> dict[str, Any]:
        import json

        try:
            note: dict[str, Any] = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        if note.get("format") not in (1, FORMAT):
            raise StoreError(f"{path} was written by a newer Capsule. Upgrade this one.")
        return note

    def _own(self) -> Path:
        for parent in self._parents():
            with contextlib.suppress(OSError):
                (folder := self._under(parent)).mkdir(mode=0o700, exist_ok=True)
                if _is_private(folder) and os.access(folder, os.W_OK):
                    return folder
        raise StoreError(f"Neither {self._state.path} nor a temporary folder can be written.")

    def _existing(self) -> list[Path]:
        parents = [] if self._state.in_memory else self._parents()
        return [folder for folder in map(self._under, parents) if _is_private(folder)]

    def _parents(self) -> list[str]:
        """List the temporary folders that both sides of the sandbox know."""
        usual = [self._environ.get(name, "") for name in ("TMPDIR", "TEMP")]
        return [parent for parent in dict.fromkeys([*usual, *self._watched(), "/tmp"]) if parent]

    def _under(self, parent: str) -> Path:
        return Path(parent, f"capsule-spool-{hashlib.sha256(bytes(self._state.path)).hexdigest()[:12]}")

    def _watched(self) -> list[str]:
        try:
            return (self._state.path / _WATCHED).read_text(encoding="utf-8").splitlines()
        except (FileNotFoundError, NotADirectoryError):
            return []


def _receipt_from(fields: dict[str, Any]) -> Receipt:
    *_, (delivery, _) = decode_records([0, int(fields["time"] * 1000), *fields.pop("seen")])
    fields["gaps"] = tuple(Gap(*gap) for gap in fields["gaps"])
    if "project" not in fields:
        fields["project"] = str(project_of(Path(fields["cwd"])))
    return Receipt(**fields, delivery=delivery if delivery.hashes else None)


def _bodies(folder: Path) -> Bodies:
    from capsule_core._internal.store.bodies import Bodies

    return Bodies(folder)


def _is_private(folder: Path) -> bool:
    """Say whether only this user can write a folder. In a shared temporary folder, anyone could have planted it."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    owned = sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
    return stat.S_ISDIR(status.st_mode) and owned
