"""Store a file, a given text or an output, and describe it to the index."""

import re
from collections.abc import Callable
from pathlib import Path

from capsule_core import Caller, Engine, PayloadError
from capsule_core.plugin import parse_id, redact, terminal_lines
from capsule_plugins.kit import extras
from capsule_plugins.kit.formatting import first_few
from capsule_plugins.kit.workspace import resolve_path
from capsule_plugins.knowledge.actions import Index
from capsule_plugins.knowledge.index import chunks
from capsule_plugins.knowledge.index.database import Database
from capsule_plugins.knowledge.index.records import Document, label, valid

NEEDS_WEB_EXTRA = "HTML, which needs Capsule's web extra"
_PROSE = frozenset({"", ".md", ".markdown", ".mdx", ".rst", ".txt", ".text", ".adoc", ".org"})
_WHOLE_PAGE = re.compile(r"(?i)<!doctype html|<html[\s>]")
_KEY = re.compile(r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,50}-----|\Z)")


class SkippedError(PayloadError):
    """One file or text cannot be indexed. In a folder, the others still are."""

    def __init__(self, name: str, reason: str, way_out: str) -> None:
        super().__init__(f"{name} was not indexed: {reason}. {way_out}")
        self.reason = reason

    def __reduce__(self) -> tuple[type[PayloadError], tuple[str]]:
        return PayloadError, (str(self),)


def redacted(text: str) -> str:
    """Mask secrets, leaving every line where it was."""
    # A key is the one secret that spans lines, which `redact` would join.
    return redact(_KEY.sub(lambda key: "[redacted]" + "\n" * key[0].count("\n"), text))


def encoding_warning(titles: list[str]) -> str:
    """Name the documents in which decoding left replacement characters."""
    names = first_few([label(title) for title in titles], 3)
    return f"Not valid UTF-8, so some words cannot be found: {names}. Save as UTF-8 and index again." if titles else ""


def resolve(path: str | Path, payload: Index, engine: Engine, caller: Caller) -> Path:
    """Give the canonical path, within the bounds that the payload sets."""
    outside = payload.allow_outside_root or payload.remove
    return resolve_path(path, engine, caller, root=payload.root, allow_outside_root=outside)


def _text_of(data: bytes, name: str, index: Database) -> str:
    if len(data) > (largest := index.limits.max_file_bytes):
        raise SkippedError(name, f"over {largest:,} bytes", "Split it, or raise index.max_file_bytes.")
    if index.engine.never_stores(content=data):
        raise SkippedError(name, "never-store list", "It holds a private key or lines of a .env file.")
    if b"\0" in data[:8000]:
        raise SkippedError(name, "binary or UTF-16", "If it is text, save it as UTF-8.")
    text = "\n".join(terminal_lines(data.decode("utf-8-sig", errors="replace")))
    if not text.strip():
        raise SkippedError(name, "empty", "There is nothing to find in it.")
    return text


def from_text(payload: Index, index: Database) -> Document:
    """Describe a given text, which is stored, or a stored output, which is redacted."""
    engine, stored = index.engine, payload.capsule_id is not None
    if stored:
        capsule_id, data = parse_id(payload.capsule_id or ""), b""
        for piece in engine.chunks(capsule_id):
            if len(data := data + piece) > index.limits.max_file_bytes:
                break
        text = redacted(_text_of(data, capsule_id, index))
    else:
        data = valid(payload.content or "").encode()
        text = _text_of(data, "The content", index)
        capsule_id = engine.store.put(data, kind="text")
    clean: Callable[[str], str] = redact if stored else str
    title = clean(payload.title or "")
    return Document(
        key=f"{'output' if stored else 'text'} {label(payload.source) or f'{capsule_id} {title}'}",
        life="automatic" if stored else "explicit",
        kind=payload.kind or ("output" if stored else "text"),
        title=title or ("" if stored else chunks.title_of(text)),
        source=clean(payload.source or ""),
        tags=payload.tags,
        text=text,
        capsule_id=capsule_id,
        prose=not stored,
        chunk_chars=payload.chunk_chars,
    )


def from_file(path: Path, spelled: str, name: str, payload: Index, index: Database) -> Document:
    """Store a file. *spelled* is the name that led to it, which a link makes another than its own."""
    engine = index.engine
    if any(engine.never_stores(path=each) for each in (path, spelled)) or path.is_relative_to(
        engine.state.path.resolve()
    ):
        raise SkippedError(name, "never-store list", "Secrets are never indexed.")
    if valid(str(path)) != str(path):
        raise SkippedError(valid(name), "name not in UTF-8", "Rename it.")
    try:
        if not path.is_file():
            raise SkippedError(name, "special", "It is no regular file.")
        with path.open("rb") as file:
            data = file.read(index.limits.max_file_bytes + 1)
    except OSError as error:
        raise SkippedError(name, "unreadable", f"{error.strerror}.") from None
    text, original_id = _text_of(data, name, index), ""
    garbled = "\ufffd" in text and "\ufffd".encode() not in data
    capsule_id = engine.store.put(data, kind="file", series=engine.state.fingerprint("file", str(path)))
    suffix = path.suffix.lower()
    prose = suffix in _PROSE and not text.startswith("#!")
    if suffix in (".html", ".htm", ".xhtml") and _WHOLE_PAGE.search(text[:2000]):
        if not extras.is_installed("web"):
            raise SkippedError(name, NEEDS_WEB_EXTRA, f"To install it: {extras.install_command('web')}")
        from capsule_plugins.knowledge.web.markdown import to_markdown

        if markdown := to_markdown(text):
            text, prose, original_id = markdown, True, capsule_id
            capsule_id = engine.store.put(text.encode(), kind="page", references=[original_id])
    heading = chunks.title_of(text) if prose else ""
    return Document(
        key=f"file {path}",
        life="explicit",
        kind=payload.kind or "file",
        title=f"{name} ({heading})" if heading else name,
        source=payload.source or "",
        tags=payload.tags,
        text=text,
        capsule_id=capsule_id,
        original_id=original_id,
        path=str(path),
        garbled=garbled,
        prose=prose,
        chunk_chars=payload.chunk_chars,
    )
