"""A place for output of any size that a full disk cannot make it lose."""

import io
from typing import IO, Any

_MEMORY_BYTES = 4 << 20


class Spool(io.RawIOBase):
    """A seekable binary file that grows by `append`. Its start lies in an unnamed temporary file, its end in memory."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._on_disk = 0
        self._tail = bytearray()
        self._position = 0
        self.disk_full = False
        """The temporary folder takes no more, so all further output stays in memory."""

    @property
    def size(self) -> int:
        return self._on_disk + len(self._tail)

    def append(self, data: bytes) -> None:
        self._tail += data
        if len(self._tail) >= _MEMORY_BYTES and not self.disk_full:
            try:
                self._move_to_disk()
            except OSError:
                self.disk_full = True

    def _move_to_disk(self) -> None:
        import tempfile

        self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._file.seek(self._on_disk)
        while self._tail:
            written = self._file.write(self._tail)
            self._on_disk += written
            del self._tail[:written]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        start = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}[whence]
        self._position = max(0, start + offset)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        start = min(self._position, self.size)
        end = self.size if size is None or size < 0 else min(self.size, start + size)
        data = b""
        while self._file and (at := start + len(data)) < min(end, self._on_disk):
            self._file.seek(at)
            data += self._file.read(min(end, self._on_disk) - at)
        if end > self._on_disk:
            data += self._tail[max(0, start - self._on_disk) : end - self._on_disk]
        self._position = end
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._tail = bytearray()
        super().close()
