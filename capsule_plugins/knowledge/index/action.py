"""The `index` action."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs
from pathspec import GitIgnoreSpec

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_plugins.kit import extras
from capsule_plugins.kit.formatting import counted, first_few
from capsule_plugins.kit.ignore import walk
from capsule_plugins.kit.workspace import ask_ahead, display_path, read_refusal, workspace_root
from capsule_plugins.knowledge.actions import Index
from capsule_plugins.knowledge.index.database import Database, IndexFullError
from capsule_plugins.knowledge.index.documents import (
    NEEDS_WEB_EXTRA,
    SkippedError,
    encoding_warning,
    from_file,
    from_text,
    resolve,
)
from capsule_plugins.knowledge.index.records import Document, label, valid


def run(payload: Index, engine: Engine, caller: Caller) -> Result:
    """Index a file, a folder, a text or a capsule, or take one out."""
    with Database.of(engine) as index:
        path = None if payload.path is None else resolve(payload.path, payload, engine, caller)
        if payload.remove:
            return _remove(path, payload, index)
        if path and path.is_dir():
            return index_folder(path, payload, index, caller)
        if path is None:
            document = from_text(payload, index)
        elif not os.path.lexists(path):
            raise PayloadError(f"{payload.path} does not exist in {workspace_root(caller, payload.root)}.")
        else:
            name = display_path(path, workspace_root(caller, payload.root))
            document = from_file(path, payload.path or "", name, payload, index)
            document = attrs.evolve(document, title=payload.title or document.title)
        with index.changing():
            fresh = index.add(document)
    done = "Indexed" if fresh else "Already indexed:"
    text = f"{done} {label(document.title) or document.kind} {document.capsule_id}"
    return Result(
        f"{text}\n{encoding_warning([document.title])}" if document.garbled else text,
        data={"indexed": int(fresh), "unchanged": int(not fresh), "capsule_id": document.capsule_id},
        capsule_id=document.capsule_id,
    )


def _remove(path: Path | None, payload: Index, index: Database) -> Result:
    records = index.records("life != 'note'")
    if path:
        records = [record for record in records if record.path and Path(record.path).is_relative_to(path)]
    else:
        records = [record for record in records if label(payload.source) in (record.source, record.title)]
    if not records:
        raise PayloadError(f"{label(payload.path or payload.source)} is not in this project's index.")
    with index.changing():
        index.remove(records)
    index.scrub()
    return Result(f"Removed {len(records):,} from the index.", data={"removed": len(records)})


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


def index_folder(folder: Path, payload: Index, index: Database, caller: Caller) -> Result:
    """Bring the index of a folder up to date: add what is new or changed, and drop what has gone."""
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
        for record in index.records("folder = ?", valid(str(folder)))
        if record.path not in present
        and (not Path(record.path).exists() or _within_depth(Path(record.path), folder, payload.max_depth))
    ]
    with index.changing():
        index.remove(gone)
    counts = Counter({"indexed": 0, "unchanged": 0, "removed": len(gone)})
    examples: dict[str, list[str]] = {}
    stopped, garbled = "", []
    for group in _groups(_documents(folder, names, payload, index, caller, examples)):
        garbled += [document.title for document in group if document.garbled]
        if stopped := _add_all(group, index, counts):
            break
    if caller.cancelled.is_set():
        stopped = "Cancelled. Repeat the call to index the rest."
    elif counts["indexed"] >= _FILES_WORTH_A_MERGE:
        index.merge_segments()
    skipped.update({reason: len(found) for reason, found in examples.items()})
    advice = f"To install the extra: {extras.install_command('web')}" if NEEDS_WEB_EXTRA in skipped else ""
    lines = [_summary(counts, skipped, examples, payload), encoding_warning(garbled), advice, stopped]
    text = "\n".join(filter(None, lines))
    return Result(text, data={**counts, "skipped": dict(skipped)}, exit_code=int(bool(stopped)))


def _add_all(documents: list[Document], index: Database, counts: Counter[str]) -> str:
    """Say why it stopped early, if it did. What went in before then stays."""
    with index.changing():
        for document in documents:
            try:
                counts["indexed" if index.add(document) else "unchanged"] += 1
            except IndexFullError as error:
                return f"Stopped at {label(document.title)}. {error}"
    return ""


def _within_depth(path: Path, folder: Path, depth: int) -> bool:
    return path.is_relative_to(folder) and len(path.relative_to(folder).parts) <= depth + 1


def _documents(
    folder: Path,
    names: list[str],
    payload: Index,
    index: Database,
    caller: Caller,
    skipped: dict[str, list[str]],
) -> Iterator[Document]:
    for done, name in enumerate(names):
        if caller.cancelled.is_set():
            return
        caller.progress("index", done, len(names))
        try:
            if read_refusal(folder / name, index.engine, caller):
                raise SkippedError(name, "refused by the host", "")
            path = resolve(folder / name, payload, index.engine, caller) if payload.follow_symlinks else None
            document = from_file(path or folder / name, name, name, payload, index)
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
        detail = first_few(examples.get(reason, []), _NAMES_SHOWN)
        detail = f"max_depth is {payload.max_depth}" if reason == "too deep" else detail
        reasons.append(f"{count:,} {reason} ({detail})" if detail else f"{count:,} {reason}")
    return f"{text} Skipped: {'; '.join(reasons)}." if reasons else text
