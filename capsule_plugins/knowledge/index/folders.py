"""Bring the index of a folder up to date."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs
from pathspec import GitIgnoreSpec

from capsule_core import Caller, PayloadError, Result
from capsule_plugins._support import extras
from capsule_plugins._support.ignore import walk
from capsule_plugins._support.wording import counted
from capsule_plugins._support.workspace import ask_ahead
from capsule_plugins.knowledge.actions import Index
from capsule_plugins.knowledge.index.database import IndexFullError, Library
from capsule_plugins.knowledge.index.documents import (
    NEEDS_WEB_EXTRA,
    SkippedError,
    encoding_warning,
    from_file,
    resolve,
)
from capsule_plugins.knowledge.index.records import Document, label, valid

_SECONDS_PER_COMMIT = 1.0
_NAMES_SHOWN = 3
_FILES_WORTH_A_MERGE = 100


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


def index_folder(folder: Path, payload: Index, library: Library, caller: Caller) -> Result:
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
        if chosen(entry.path):
            names.append(entry.path)
        if len(names) > payload.max_files:
            raise PayloadError(
                f"{payload.path} has more than {payload.max_files:,} files, so nothing was indexed. "
                "Raise max_files, or narrow it with include, exclude or extensions."
            )
    ask_ahead(folder, names, caller)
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
    stopped, garbled = "", []
    for group in _groups(_documents(folder, names, payload, library, caller, examples)):
        garbled += [document.title for document in group if document.garbled]
        if stopped := _add_all(group, library, counts):
            break
    if caller.cancelled.is_set():
        stopped = "Cancelled. Repeat the call to index the rest."
    elif counts["indexed"] >= _FILES_WORTH_A_MERGE:
        library.merge_segments()
    skipped.update({reason: len(found) for reason, found in examples.items()})
    advice = f"To install the extra: {extras.install_command('web')}" if NEEDS_WEB_EXTRA in skipped else ""
    lines = [_summary(counts, skipped, examples, payload), encoding_warning(garbled), advice, stopped]
    text = "\n".join(filter(None, lines))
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
            path = resolve(folder / name, payload, library.engine, caller) if payload.follow_symlinks else None
            document = from_file(path or folder / name, name, name, payload, library)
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
    text = f"Indexed {counted(counts['indexed'], 'file')}"
    text += "".join(f", {counts[state]:,} {state}" for state in ("unchanged", "removed") if counts[state]) + "."
    reasons = []
    for reason, count in skipped.items():
        names = examples.get(reason, [])
        detail = ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)
        detail = f"max_depth is {payload.max_depth}" if reason == "too deep" else detail
        reasons.append(f"{count:,} {reason}" + f" ({detail})" * bool(detail))
    return f"{text} Skipped: {'; '.join(reasons)}." if reasons else text
