"""Whether a promised file is there, and is what its name says."""

from pathlib import Path

_HEAD_BYTES = 4096
IMAGE_TYPES = {
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}
# How a whole file of each type starts, and what stands near its end.
_MARKS = {
    ".gif": (b"GIF8", b";"),
    ".gz": (b"\x1f\x8b", b""),
    ".jpeg": (b"\xff\xd8\xff", b"\xff\xd9"),
    ".jpg": (b"\xff\xd8\xff", b"\xff\xd9"),
    ".npy": (b"\x93NUMPY", b""),
    ".npz": (b"PK", b""),
    ".parquet": (b"PAR1", b"PAR1"),
    ".pdf": (b"%PDF-", b"%%EOF"),
    ".png": (b"\x89PNG\r\n\x1a\n", b"IEND"),
    ".webp": (b"RIFF", b""),
    ".zip": (b"PK", b""),
}


def artifact_fault(path: Path) -> str | None:
    """Say what is wrong with the file, if anything is."""
    if path.is_symlink() or not path.is_file():
        return "is missing"
    if not (size := path.stat().st_size):
        return "is empty"
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(0, size - _HEAD_BYTES))
        tail = file.read()
    suffix = path.suffix.lower()
    start, end = _MARKS.get(suffix, (b"", b""))
    whole = b"<svg" in head if suffix == ".svg" else head.startswith(start) and end in tail
    return None if whole else f"is not a whole {suffix[1:].upper()} file"
