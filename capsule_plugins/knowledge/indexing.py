"""The `index` action."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs
from pathspec import GitIgnoreSpec

from capsule_core import Caller, Engine, PayloadError, Result, parse_id, redact
from capsule_plugins._support.ignore import walk
from capsule_plugins._support.workspace import display_path, resolve_path, workspace_root
from capsule_plugins.knowledge import chunks
from capsule_plugins.knowledge.actions import Index
from capsule_plugins.knowledge.library import Document, IndexFullError, Library, label, valid

_PROSE = frozenset({"", ".md", ".markdown", ".mdx", ".rst", ".txt", ".text", ".adoc", ".org"})
_WHOLE_PAGE = re.compile(r"(?i)<!doctype html|<html[\s>]")
_ESCAPE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_KEY = re.compile(r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,50}-----|\Z)")
_SECONDS_PER_COMMIT = 1.0
_NAMES_SHOWN = 3


class SkippedError(PayloadError):
    """One file or text cannot be indexed. In a folder, the others still are."""

    def __init__(self, name: str, reason: str, way_out: str) -> None:
        super().__init__(f"{name} was not indexed: {reason}. {way_out}")
        self.reason = reason

    def __reduce__(self) -> tuple[type[PayloadError], tuple[str]]:
        return PayloadError, (str(self),)


def run(payload: Index, engine: Engine, caller: Caller) -> Result:
    with Library.of(engine, caller) as library:
        path = None if payload.path is None else _resolve(payload.path, payload, engine, caller)
        if payload.remove:
            return _remove(path, payload, library)
        if path and path.is_dir():
            return _index_folder(path, payload, library, caller)
        if path is None:
            document = _given_text(payload, library)
        elif not os.path.lexists(path):
            raise PayloadError(f"{payload.path} does not exist in {workspace_root(caller, payload.root)}.")
        else:
            name = display_path(path, workspace_root(caller, payload.root))
            document = _file(path, payload.path or "", name, payload, library)
            document = attrs.evolve(document, title=payload.title or document.title)
        with library.changing():
            fresh = library.add(document)
    return Result(
        f"{'Indexed' if fresh else 'Already indexed:'} {label(document.title) or document.kind} {document.capsule_id}",
        data={"indexed": int(fresh), "unchanged": int(not fresh), "capsule_id": document.capsule_id},
        capsule_id=document.capsule_id,
    )


def redacted(text: str) -> str:
    """Mask secrets, leaving every line where it was."""
    # A key is the one secret that spans lines, which `redact` would join.
    return redact(_KEY.sub(lambda key: "[redacted]" + "\n" * key[0].count("\n"), text))


def _resolve(path: str | Path, payload: Index, engine: Engine, caller: Caller) -> Path:
    outside = payload.allow_outside_root or payload.remove
    return resolve_path(path, engine, caller, root=payload.root, allow_outside_root=outside)


def _text_of(data: bytes, name: str, library: Library) -> str:
    if len(data) > (largest := library.limits.max_file_bytes):
        raise SkippedError(name, f"over {largest:,} bytes", "Split it, or raise index.max_file_bytes.")
    if library.engine.never_stores(content=data):
        raise SkippedError(name, "never-store list", "It holds a private key or lines of a .env file.")
    if b"\0" in data[:8000]:
        raise SkippedError(name, "binary or UTF-16", "If it is text, save it as UTF-8.")
    text = _ESCAPE.sub("", data.decode("utf-8-sig", errors="replace"))
    if not text.strip():
        raise SkippedError(name, "empty", "There is nothing to find in it.")
    return text


def _given_text(payload: Index, library: Library) -> Document:
    engine, stored = library.engine, payload.capsule_id is not None
    if stored:
        capsule_id, data = parse_id(payload.capsule_id or ""), b""
        for piece in engine.chunks(capsule_id):
            if len(data := data + piece) > library.limits.max_file_bytes:
                break
        text = redacted(_text_of(data, capsule_id, library))
    else:
        data = valid(payload.content or "").encode()
        text = _text_of(data, "The content", library)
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


def _file(path: Path, spelled: str, name: str, payload: Index, library: Library) -> Document:
    """Store a file. *spelled* is the name that led to it, which a link makes another than its own."""
    engine = library.engine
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
            data = file.read(library.limits.max_file_bytes + 1)
    except OSError as error:
        raise SkippedError(name, "unreadable", f"{error.strerror}.") from None
    text, original_id = _text_of(data, name, library), ""
    capsule_id = engine.store.put(data, kind="file", series=engine.state.fingerprint("file", str(path)))
    suffix = path.suffix.lower()
    prose = suffix in _PROSE and not text.startswith("#!")
    if suffix in (".html", ".htm", ".xhtml") and _WHOLE_PAGE.search(text[:2000]):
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
        prose=prose,
        chunk_chars=payload.chunk_chars,
    )


def _chooser(payload: Index) -> Callable[[str], bool]:
    try:
        include, exclude = (
            GitIgnoreSpec.from_lines(map(str.lower, lines)) for lines in (payload.include, payload.exclude)
        )
    except (ValueError, re.error) as error:
        raise PayloadError(f"include and exclude take gitignore patterns such as docs/**: {error}.") from None
    endings = tuple(f".{ending.strip().lstrip('*.').lower()}" for ending in payload.extensions)
    return lambda name: (
        (not endings or name.lower().endswith(endings))
        and (not payload.include or include.match_file(name.lower()))
        and not exclude.match_file(name.lower())
    )


def _index_folder(folder: Path, payload: Index, library: Library, caller: Caller) -> Result:
    skipped: Counter[str] = Counter()
    names, present, chosen = [], set(), _chooser(payload)
    for entry in walk(
        folder,
        respect_ignore=payload.respect_gitignore,
        follow_symlinks=payload.follow_symlinks,
        max_depth=payload.max_depth,
        skipped=skipped,
    ):
        present.add(os.path.realpath(folder / entry.path) if payload.follow_symlinks else str(folder / entry.path))
        names += [entry.path] if chosen(entry.path) else []
        if len(names) > payload.max_files:
            raise PayloadError(
                f"{payload.path} has more than {payload.max_files:,} files, so nothing was indexed. "
                "Raise max_files, or narrow it with include, exclude or extensions."
            )
    gone = [
        record
        for record in library.records("folder = ?", valid(str(folder)))
        if record.path not in present
        and (not Path(record.path).exists() or _within_depth(Path(record.path), folder, payload.max_depth))
    ]
    with library.changing():
        library.remove(gone)
    counts = Counter({"indexed": 0, "unchanged": 0, "removed": len(gone)})
    examples: dict[str, list[str]] = {}
    stopped = ""
    for group in _groups(_documents(folder, names, payload, library, caller, examples)):
        if stopped := _add_all(group, library, counts):
            break
    if caller.cancelled.is_set():
        stopped = "Cancelled. Repeat the call to index the rest."
    skipped.update({reason: len(found) for reason, found in examples.items()})
    text = "\n".join(filter(None, [_summary(counts, skipped, examples, payload), stopped]))
    return Result(text, data={**counts, "skipped": dict(skipped)}, exit_code=int(bool(stopped)))


def _add_all(documents: list[Document], library: Library, counts: Counter[str]) -> str:
    """Say why it stopped early, if it did. What went in before then stays."""
    with library.changing():
        for document in documents:
            try:
                counts["indexed" if library.add(document) else "unchanged"] += 1
            except IndexFullError as error:
                return f"Stopped at {label(document.title)}. {error}"
    return ""


def _within_depth(path: Path, folder: Path, depth: int) -> bool:
    return path.is_relative_to(folder) and len(path.relative_to(folder).parts) <= depth + 1


def _documents(
    folder: Path,
    names: list[str],
    payload: Index,
    library: Library,
    caller: Caller,
    skipped: dict[str, list[str]],
) -> Iterator[Document]:
    for done, name in enumerate(names):
        if caller.cancelled.is_set():
            return
        caller.progress("index", done, len(names))
        try:
            path = _resolve(folder / name, payload, library.engine, caller) if payload.follow_symlinks else None
            document = _file(path or folder / name, name, name, payload, library)
        except PayloadError as error:
            reason = error.reason if isinstance(error, SkippedError) else "link out of the workspace"
            skipped.setdefault(reason, []).append(label(name))
        else:
            yield attrs.evolve(document, folder=str(folder))


def _groups(documents: Iterator[Document]) -> Iterator[list[Document]]:
    """Commit little by little, so that other writers get their turn and an interruption loses little."""
    group: list[Document] = []
    since, size = time.monotonic(), 0
    for document in documents:
        group.append(document)
        size += len(document.text)
        if size > 2**21 or time.monotonic() - since > _SECONDS_PER_COMMIT:
            yield group
            group, since, size = [], time.monotonic(), 0
    yield group


def _summary(counts: Counter[str], skipped: Counter[str], examples: dict[str, list[str]], payload: Index) -> str:
    text = f"Indexed {counts['indexed']:,} file{'s' * (counts['indexed'] != 1)}"
    text += "".join(f", {counts[state]:,} {state}" for state in ("unchanged", "removed") if counts[state]) + "."
    reasons = []
    for reason, count in skipped.items():
        names = examples.get(reason, [])
        detail = ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)
        detail = f"max_depth is {payload.max_depth}" if reason == "too deep" else detail
        reasons.append(f"{count:,} {reason}" + f" ({detail})" * bool(detail))
    return f"{text} Skipped: {'; '.join(reasons)}." if reasons else text


def _remove(path: Path | None, payload: Index, library: Library) -> Result:
    records = [
        record
        for record in library.records("life != 'note'")
        if (record.path and Path(record.path).is_relative_to(path) if path else None)
        or (not path and label(payload.source) in (record.source, record.title))
    ]
    if not records:
        raise PayloadError(f"{label(payload.path or payload.source)} is not in this project's index.")
    with library.changing():
        library.remove(records)
    library.scrub()
    return Result(f"Removed {len(records):,} from the index.", data={"removed": len(records)})
