"""What every store offers, and how a capsule gets its id."""

import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, Protocol

from capsule_core._internal.errors import PayloadError
from capsule_core._internal.settings import CacheSettings

CHUNK_BYTES = 1 << 20
Content = bytes | IO[bytes]
"""Bytes, or a seekable binary file that is read from its start."""


class Origin(NamedTuple):
    """One place that a capsule's bytes came from. Equal bytes from two places share an id."""

    kind: str
    series: str
    """A fingerprint of the command or file that produces successive versions, or empty."""
    predecessor: str | None
    """The version before this one in the series."""


class Usage(NamedTuple):
    entries: int
    size: int


class Store(Protocol):
    """Immutable, content-addressed originals. `capsule_core.testing.StoreContract` tests an implementation.

    A store may also have `sizes()`, which gives each id with the bytes that it takes. That spares Capsule reading them.
    """

    def put(self, content: Content, *, kind: str = "output", series: str = "", references: Iterable[str] = ()) -> str:
        """Keep *content* durably and give its id, or raise `StoreError`.

        The capsules in *references* are not collected while this one is kept.
        """

    def chunks(self, capsule_id: str) -> Iterator[bytes]:
        """Give the bytes piece by piece, having checked their hash before the first.

        Raises `UnknownCapsuleError` or `DamagedCapsuleError`.
        """

    def origins(self, capsule_id: str) -> list[Origin]:
        """List where the bytes came from, the latest first."""

    def pin(self, owner: str, capsule_ids: Iterable[str], *, days: float = 30) -> None:
        """Keep these capsules from the collector for *days*, in place of those that *owner* pinned before."""

    def delete(self, capsule_id: str) -> bool:
        """Remove one capsule, and say whether it was there."""

    def clear(self) -> int:
        """Remove every capsule, and give their number."""

    def usage(self) -> Usage:
        """Give the number of capsules and the bytes that they take. Cheap enough for every call."""

    def collect(self, limits: CacheSettings) -> int:
        """Remove what the limits do not let stay, and give the number removed."""


def id_of(sha256_hex: str) -> str:
    return f"cap_{sha256_hex[:16]}"


def parse_id(text: str) -> str:
    """Give the capsule id that *text* is, whatever its case, or raise `PayloadError`."""
    text = str(text)  # The `capsule_id` of a view that was not shortened is `None`.
    if not re.fullmatch(r"cap_[0-9a-f]{16}", capsule_id := text.strip().lower()):
        raise PayloadError(
            f"{text[:60]!r} is no capsule id. An id is cap_ and 16 hex digits: copy it from the end of a view."
        )
    return capsule_id


def as_content(output: Any) -> Content:
    """Give the bytes that a tool's result stands for. A value that is neither text nor a file becomes JSON."""
    if isinstance(output, (bytes, bytearray, memoryview)):
        return bytes(output)
    if isinstance(output, str):
        return output.encode(errors="surrogatepass")
    import json

    try:
        if not hasattr(output, "read"):
            return as_content(json.dumps(output, ensure_ascii=False, default=str))
        is_usable = output.seekable() and isinstance(output.read(0), bytes)
        return output if is_usable else as_content(output.read())
    except Exception:
        import reprlib

        return as_content(reprlib.repr(output))


def chunks_of(content: Content) -> Iterator[bytes]:
    if isinstance(content, bytes):
        yield from (content[at : at + CHUNK_BYTES] for at in range(0, len(content), CHUNK_BYTES))
    else:
        content.seek(0)
        yield from iter(lambda: content.read(CHUNK_BYTES), b"")
