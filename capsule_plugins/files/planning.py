"""Work out what an edit would write, and refuse it before anything is written."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from capsule_core import Caller, Engine, PayloadError, parse_id
from capsule_plugins._support.workspace import display_path, resolve_path, workspace_root
from capsule_plugins.files import disk
from capsule_plugins.files.actions import File, FileEdit
from capsule_plugins.files.differences import Differences
from capsule_plugins.files.document import Document
from capsule_plugins.files.operations import Operations
from capsule_plugins.files.transaction import ConflictError, sha256


class Planned(NamedTuple):
    """One file before and after. `None` stands for a file that does not exist."""

    path: Path
    name: str
    before: bytes | None
    after: bytes | None
    secret: bool = False
    encoding: str = "utf-8"

    def differences(self) -> Differences:
        return Differences(*(Document.parse(data or b"", self.encoding).lines for data in (self.before, self.after)))


def plan(payload: File, engine: Engine, caller: Caller) -> list[Planned]:
    root = workspace_root(caller, payload.root)
    planned: dict[Path, Planned] = {}
    for edit in payload.edits:
        outside = payload.allow_outside_root
        path = resolve_path(edit.path, engine, caller, root=payload.root, allow_outside_root=outside, writing=True)
        name = display_path(path, root)
        try:
            if path in planned:
                raise PayloadError("It is named twice. Put all its ops in one entry.")
            if edit.path.endswith(("/", os.sep)):
                raise PayloadError("A path that ends in a slash names a folder. Name a file.")
            if other := next((each for each in planned if each in path.parents or path in each.parents), None):
                raise PayloadError(f"It and {planned[other].name} cannot both be files: one would hold the other.")
            planned[path] = _plan_file(edit, path, name, payload, engine, caller)
        except (PayloadError, ConflictError) as error:
            reason = str(error) if str(error).startswith(name[-200:]) else f"{name}: {error}"
            raise type(error)(f"{reason} Nothing was written.") from None
    return list(planned.values())


def _plan_file(edit: FileEdit, path: Path, name: str, payload: File, engine: Engine, caller: Caller) -> Planned:
    operations = Operations.parse(edit.ops)
    before = disk.read_file(path, name)
    if before is None and not (edit.create or payload.create):
        raise PayloadError(f"{disk.missing(path, name)} To make it, set create to true.")
    secret = disk.is_secret(edit.path, path, before or b"", engine, caller)
    if edit.baseline_capsule_id:
        _check_baseline(parse_id(edit.baseline_capsule_id), path, before, engine)
    elif operations.lines:
        raise PayloadError(
            "It is on the never-store list, so it has no baseline for line operations. Use text operations."
            if secret
            else "Line operations need baseline_capsule_id. Read the file with this action, and pass the id shown."
        )
    if edit.expected_sha256 is not None:
        _check_hash(edit.expected_sha256.strip().lower(), before)
    if before is not None and not os.access(path, os.W_OK):
        raise PayloadError("It is read-only. Make it writable first.")
    document = Document.parse(before or b"", edit.encoding or payload.encoding)
    after = _edited(document, before or b"", operations)
    secret = secret or engine.never_stores(content=after)
    return Planned(path, name, before, after, secret, document.encoding)


def _check_baseline(baseline: str, path: Path, current: bytes | None, engine: Engine) -> None:
    next(engine.chunks(baseline), None)
    series = [origin.series for origin in engine.store.origins(baseline) if origin.kind == "file"]
    way_out = "Read the file with this action, and pass the id shown."
    if not series:
        raise PayloadError(f"The baseline {baseline} is not a file capsule. {way_out}")
    if disk.series_of(path, engine) not in series:
        raise PayloadError(f"The baseline {baseline} belongs to another path. {way_out}")
    if engine.expand(baseline) != current:
        raise ConflictError(f"The baseline {baseline} is stale: the file has changed since. {way_out}")


def _check_hash(expected: str, current: bytes | None) -> None:
    if not re.fullmatch(r"[0-9a-f]{64}", expected):
        raise PayloadError("expected_sha256 must be 64 hex digits, as sha256sum prints them.")
    if sha256(current) != expected:
        raise ConflictError("Its SHA-256 is not expected_sha256: the file has changed. Read it again.")


def _edited(document: Document, before: bytes, operations: Operations) -> bytes:
    if document.binary:
        raise PayloadError("It holds NUL bytes, so it is binary. If it is text, set encoding, such as utf-16-le.")
    if document.encode() != before:
        raise PayloadError(f"Saving it as {document.encoding} would alter other bytes. Set encoding to its own.")
    if document.undecoded and not operations.written.isascii():
        raise PayloadError(
            f"It is not valid {document.encoding}, so the new text would mix two encodings. "
            "Set encoding to its own, such as cp1252."
        )
    if "\0" in operations.written:
        raise PayloadError("A NUL character would make it binary. Write it as an escape.")
    try:
        operations.written.encode(document.encoding)
    except UnicodeEncodeError as error:
        raise PayloadError(
            f"{error.object[error.start]!a} cannot be written in {document.encoding}. Write it as an escape."
        ) from None
    text = operations.apply(document.text)
    if document.mark and not document.text.startswith("\ufeff"):
        text = text.removeprefix("\ufeff")  # A first line copied with its mark must not double it.
    after = document._replace(text=text).encode()
    if len(after) > disk.LARGEST_FILE:
        raise PayloadError(f"It would grow past the limit of {disk.LARGEST_FILE >> 20} MiB. Split it.")
    return after
