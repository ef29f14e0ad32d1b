"""A folder of zstd files, each written once and named by the SHA-256 of what it holds."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard

from capsule_core._internal.errors import DamagedCapsuleError, StoreError, UnknownCapsuleError
from capsule_core._internal.state import make_private_folder, open_private, sync_folder
from capsule_core._internal.store.base import CHUNK_BYTES, Content, chunks_of, id_of

_HELD_WHILE_VERIFYING = 16 * CHUNK_BYTES
_ABANDONED_SECONDS = 6 * 3600
_NAME_CHARS = 64 + len(".zst")
"""A sync or backup tool may leave copies with longer names beside a body."""


class Draft(NamedTuple):
    """A body that is on disk but has no name yet."""

    path: Path
    sha256: str
    size: int


class Bodies:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextlib.contextmanager
    def draft(self, content: Content) -> Iterator[Draft]:
        path = make_private_folder(self.folder / "drafts") / os.urandom(8).hex()
        digest = hashlib.sha256()
        # A known size lets zstd set up small tables for a small body.
        size = len(content) if isinstance(content, bytes) else -1
        compressor = zstandard.ZstdCompressor(level=3, write_checksum=True).compressobj(size)
        try:
            with open(path, "xb", opener=open_private) as file:
                for chunk in chunks_of(content):
                    digest.update(chunk)
                    file.write(compressor.compress(chunk))
                file.write(compressor.flush())
                file.flush()
                os.fsync(file.fileno())
                written = file.tell()
            yield Draft(path, digest.hexdigest(), written)
        finally:
            path.unlink(missing_ok=True)

    def publish(self, draft: Draft) -> str:
        """Give the draft its name. Equal bytes replace their old copy, which also mends a damaged one."""
        capsule_id = id_of(draft.sha256)
        if (taken := self.find(capsule_id)) and taken.stem != draft.sha256:
            raise StoreError(f"{capsule_id} already names other bytes, so these were not stored.")
        shard = self.folder / draft.sha256[:2]
        if not shard.exists():
            sync_folder(make_private_folder(shard).parent)
        draft.path.replace(shard / f"{draft.sha256}.zst")
        sync_folder(shard)
        return capsule_id

    def find(self, capsule_id: str) -> Path | None:
        return next(self._paths([capsule_id]), None)

    def chunks(self, capsule_id: str) -> Iterator[bytes]:
        try:
            if (path := self.find(capsule_id)) is None:
                raise FileNotFoundError
            file = path.open("rb")
        except FileNotFoundError:
            raise UnknownCapsuleError(capsule_id) from None

        def decompressed() -> Iterator[bytes]:
            file.seek(0)
            return zstandard.ZstdDecompressor().read_to_iter(file, write_size=CHUNK_BYTES)

        with file:
            digest, size = hashlib.sha256(), 0
            held: list[bytes] = []
            try:
                for chunk in decompressed():
                    digest.update(chunk)
                    size += len(chunk)
                    if size <= _HELD_WHILE_VERIFYING:
                        held.append(chunk)
            except zstandard.ZstdError:
                raise DamagedCapsuleError(capsule_id) from None
            if digest.hexdigest() != path.stem:
                raise DamagedCapsuleError(capsule_id)
            yield from held if size <= _HELD_WHILE_VERIFYING else decompressed()

    def delete(self, capsule_ids: Iterable[str]) -> int:
        """Give the number of these that were there."""
        paths = list(self._paths(capsule_ids))
        for path in paths:
            path.unlink(missing_ok=True)
        return len(paths)

    def names(self) -> dict[str, str]:
        """Give each id with its file, relative to the folder."""
        names = (name for shard in self.folder.glob("??/") for name in os.listdir(shard))  # noqa: PTH208
        return {id_of(name): f"{name[:2]}/{name}" for name in names if re.fullmatch(r"[0-9a-f]{64}\.zst", name)}

    def sweep_drafts(self, older_than: float = _ABANDONED_SECONDS) -> None:
        """Remove what killed writers left behind."""
        for path in self.folder.glob("drafts/*"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime >= older_than:
                    path.unlink()

    def _paths(self, capsule_ids: Iterable[str]) -> Iterator[Path]:
        """An id is only the start of a body's name, so each shard is listed, once."""
        starts = {capsule_id.removeprefix("cap_") for capsule_id in capsule_ids}
        for shard in {self.folder / start[:2] for start in starts}:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                names = os.listdir(shard)  # noqa: PTH208 - a Path for each name would cost more than the search
                yield from (shard / name for name in names if name[:16] in starts and len(name) == _NAME_CHARS)
