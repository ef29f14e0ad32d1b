"""Which files of a repository a person or an administrator has trusted. Trust is in a file's content, not its place."""

import codecs
import hashlib
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from capsule_core._internal.errors import SettingsError
from capsule_core._internal.projects import project_of

if TYPE_CHECKING:
    from capsule_core._internal.state import State

RECORD = "trusted.json"
MANAGED = Path("/etc/capsule/trusted")
"""Digests that are trusted ahead. No variable moves this file, since an agent's shell could set one."""
LARGEST_FILE = 256 * 1024


class File(NamedTuple):
    """A file's bytes, read once: what was trusted is what is parsed."""

    path: Path
    data: bytes

    @classmethod
    def read(cls, path: Path) -> "File | None":
        if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a folder that cannot be entered.
            return None
        try:
            with path.open("rb") as file:
                return cls(path, file.read(LARGEST_FILE + 1))
        except OSError as error:
            raise SettingsError(f"{path} cannot be read: {error.strerror}. Mend its permissions.") from None

    @property
    def digest(self) -> str:
        """The SHA-256 of the content, whichever line ends git has given it."""
        return hashlib.sha256(self.data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")).hexdigest()


class _Record(NamedTuple):
    contents: dict[str, str]
    """By digest, the project in which it was granted."""
    projects: dict[str, str]
    """What version 1 granted: by path, a hash of that path and the bytes."""

    def paths_granting(self, file: File) -> list[str]:
        return [
            path
            for path, digest in self.projects.items()
            if hashlib.sha256(os.fsencode(path) + b"\0" + file.data).hexdigest() == digest
        ]


def is_trusted(file: File, state: Path) -> bool:
    record = _load(state)
    return file.digest in record.contents or bool(record.paths_granting(file)) or is_managed(file)


def is_managed(file: File) -> bool:
    """Say whether the administrator's list has *file*."""
    listed = File.read(MANAGED)
    if listed is None or is_within_reach(MANAGED):
        return False
    return bool(re.search(rb"(?im)^\W*" + file.digest.encode() + rb"\b", re.sub(rb"#.*", b"", listed.data)))


def is_within_reach(path: Path) -> bool:
    """Say whether this user, and so this user's agent, could have written the file at *path*."""
    if sys.platform == "win32":
        return True
    if os.statvfs(path).f_flag & os.ST_RDONLY:
        return False
    return path.stat().st_uid == os.geteuid() or os.access(path, os.W_OK)


def grant(files: Sequence[File], state: "State") -> None:
    with state.lock("filters"):
        record = _load(state.path)
        record.contents.update({file.digest: _origin(file) for file in files})
        _save(record, state)


def revoke(files: Sequence[File], state: "State") -> None:
    """End the trust in *files*, and in the other versions of them that were trusted in the same project."""
    with state.lock("filters"):
        record = _load(state.path)
        for file in files:
            for path in (str(file.path), *record.paths_granting(file)):
                record.projects.pop(path, None)
            for digest, origin in list(record.contents.items()):
                if digest == file.digest or origin == _origin(file):
                    del record.contents[digest]
        _save(record, state)


def _origin(file: File) -> str:
    return str(project_of(file.path.parent) / file.path.name)


def _load(state: Path) -> _Record:
    try:
        document = json.loads((state / RECORD).read_bytes())
        if document.get("version", 1) not in (1, 2):
            raise SettingsError(f"{state / RECORD} was written by a newer Capsule. Upgrade this one.")
        return _Record(dict(document.get("contents", {})), dict(document.get("projects", {})))
    except (FileNotFoundError, NotADirectoryError):
        return _Record({}, {})
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise SettingsError(f"{state / RECORD} cannot be read: {error}. Delete it, and run `capsule trust`.") from None


def _save(record: _Record, state: "State") -> None:
    state.write(RECORD, json.dumps({"version": 2, **record._asdict()}, indent=2).encode() + b"\n")
