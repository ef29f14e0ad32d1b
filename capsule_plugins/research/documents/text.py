"""Read a capsule's files as text, and point to a place in one."""

from pathlib import Path

from capsule_plugins.research.errors import ResearchError

MAX_TEXT_BYTES = 2**20


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    """Read a plain file of at most *limit* bytes."""
    if path.is_symlink():
        raise ResearchError(f"{path} is a link. Replace it with the file itself.")
    if not path.is_file():
        raise ResearchError(f"{path} is missing.")
    try:
        if path.stat().st_size > limit:
            raise ResearchError(f"{path} is larger than {limit // 2**20} MiB. Keep bulk data in another file.")
        return path.read_bytes()
    except OSError as error:
        raise ResearchError(f"{path} cannot be read: {error.strerror}.") from None


def decode(data: bytes, name: object) -> str:
    """Decode UTF-8, with or without a byte-order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ResearchError(f"{name}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None


def read_prose(path: Path) -> str:
    """Give a write-up's text, or nothing if it is absent or a link, which might lead to a secret."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(MAX_TEXT_BYTES)


def quote(text: str, line: int, column: int) -> str:
    """Show the faulty spot with escapes, as a no-break space or a lone CR cannot be seen otherwise."""
    spot = text.split("\n")[line - 1][max(0, column - 20) : column + 20].removesuffix("\r")
    return f"It reads {spot!r}." if text.strip() else "The file is empty."


def place(name: object, line: int, key: str) -> str:
    """Name a place in a file."""
    return f"{name}, line {line}" + (f", key {key[:120]}" if key else "")
