"""The read operation of `file`. The one id in its result is the whole file's, and so the baseline of a line edit."""

import math
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core import Caller, Engine, PayloadError, Result, View
from capsule_core.plugin import Receipt, StoreError
from capsule_plugins.files.actions import LONGEST_PAGE, File
from capsule_plugins.files.transaction import sha256
from capsule_plugins.files.versions import keep_version
from capsule_plugins.kit.document import (
    Document,
    is_secret,
    missing,
    printable,
    read_file,
    without_ending,
)
from capsule_plugins.kit.formatting import with_footer
from capsule_plugins.kit.workspace import display_path, resolve_path, workspace_root

_PAGE_CHARS = 32 * 1024
_QUERY_CHARS = 4_000
_REPLAY_FROM_CHARS = 1_600
_FOOTER_CHARS = 300


class _Excerpt(NamedTuple):
    route: str
    lines: dict[int, str]
    """By line number, with their endings."""
    note: str = ""
    next_line: int | None = None

    @property
    def numbered(self) -> str:
        return "".join(f"{number}\t{without_ending(line)}\n" for number, line in self.lines.items())


def read(payload: File, engine: Engine, caller: Caller) -> Result:
    """Store the file, and give the lines that were asked for."""
    given = payload.path or ""
    path = resolve_path(given, engine, caller, root=payload.root, allow_outside_root=payload.allow_outside_root)
    name = display_path(path, workspace_root(caller, payload.root))
    if (data := read_file(path, name)) is None:
        raise PayloadError(missing(path, name))
    document = Document.parse(data, payload.encoding)
    secret = is_secret(given, path, data, engine, caller)
    capsule_id = None if secret else _keep(path, data, engine)
    facts: dict[str, Any] = {"path": name, "capsule_id": capsule_id, "sha256": sha256(data), "never_stored": secret}
    if document.binary:
        note = f"binary, {len(data):,} bytes; if it is text, set encoding, such as utf-16-le"
        return Result(_footer([note], capsule_id), data={**facts, "route": "binary"}, capsule_id=capsule_id)

    lines = document._replace(text=printable(document.text)).lines
    excerpt = _choose(lines, name, payload, caller)
    notes = [excerpt.note]
    if document.undecoded:
        notes.append(f"not valid {document.encoding}; set encoding, such as cp1252")
    route, body = excerpt.route, "".join(excerpt.lines.values()) if payload.mode == "full" else excerpt.numbered
    if capsule_id and excerpt.lines:
        if _is_replay(excerpt, path, capsule_id, payload, engine, caller):
            route, body, notes = "file-replay", "", ["file-replay: unchanged since you read it", excerpt.note]
            _record_replay(excerpt, _footer(notes, capsule_id), capsule_id, engine, caller)
        else:
            body = _deliver(excerpt, path, capsule_id, payload, engine, caller) or body
    facts |= {"route": route, "total_lines": len(lines), "next_start_line": excerpt.next_line}
    return Result(with_footer(body, _footer(notes, capsule_id)), data=facts, capsule_id=capsule_id)


def _keep(path: Path, data: bytes, engine: Engine) -> str | None:
    try:
        return keep_version(path, data, engine)
    except (StoreError, OSError) as error:
        engine.state.log_error("file", error)
        return None


def _choose(lines: list[str], name: str, payload: File, caller: Caller) -> _Excerpt:
    first, total = payload.start_line or 1, len(lines)
    if not lines:
        return _Excerpt("passthrough", {}, "empty")
    if first > total:
        raise PayloadError(f"{name} has {total:,} lines. Ask for a start_line up to that.")
    wanted = range(first - 1, min(payload.end_line or total, total))
    query = payload.query.strip() if payload.mode == "auto" else ""
    room = max(100, (caller.host.max_chars or LONGEST_PAGE) - _FOOTER_CHARS)
    size = min(room, payload.max_chars or (room if payload.mode == "full" else _QUERY_CHARS if query else _PAGE_CHARS))
    hits = ranked_hits(lines, wanted, query) if query else []
    if query and not hits:
        return _Excerpt("file-query", {}, f"none of {len(wanted):,} lines matches the query")
    chosen = around(lines, wanted, hits, size) if query else page(lines, wanted, size)
    # The host counts the line numbers too.
    chosen = page(lines, chosen, room, prefix_chars=len(f"{total}\t") if payload.mode == "auto" else 0)
    shown = {at + 1: lines[at] if len(lines[at]) <= size else clipped(lines[at], query, size) for at in chosen}
    if len(chosen) == total:
        return _Excerpt("passthrough", shown)
    if query:
        count = sum(hit + 1 in shown for hit in hits)
        return _Excerpt("file-query", shown, f"{count} of {len(hits):,} best matches in {total:,} lines")
    last = chosen[-1] + 1
    note = f"file-range {first}-{last} of {total}"
    if chosen[-1] == wanted[-1]:
        return _Excerpt("file-range", shown, note)
    return _Excerpt("file-range", shown, f"{note}; more from start_line {last + 1}", last + 1)


def _is_replay(excerpt: _Excerpt, path: Path, capsule_id: str, payload: File, engine: Engine, caller: Caller) -> bool:
    return (
        caller.reader is not None
        and payload.mode == "auto"
        and not payload.force_refresh
        and sum(map(len, excerpt.lines.values())) >= _REPLAY_FROM_CHARS
        and engine.applies(cwd=caller.cwd)
        and engine.was_shown(caller.reader, "file", str(path), capsule_id, excerpt.numbered)
    )


def _deliver(excerpt: _Excerpt, path: Path, capsule_id: str, payload: File, engine: Engine, caller: Caller) -> str:
    """Note that the reader has these lines, and give their tight layout if there is a shorter one."""
    view = engine.reduce(
        excerpt.numbered,
        tool="read",
        path=str(path),
        cwd=caller.cwd,
        reader=None if payload.force_refresh else caller.reader,
        host=caller.host,
        profile=payload.mode,
        stored_as=capsule_id,
    )
    gaps = view.receipt.gaps if view.receipt else ()
    if caller.reader and all(gap.rule == "shown earlier" for gap in gaps):
        engine.mark_shown(caller.reader, "file", str(path), capsule_id, excerpt.numbered)
    return view.body + "\n" if view.shortened else ""


def _record_replay(excerpt: _Excerpt, text: str, capsule_id: str, engine: Engine, caller: Caller) -> None:
    original = excerpt.numbered.encode()
    receipt = Receipt(
        kind="view",
        time=time.time(),
        shown_tokens=engine.count_tokens(text),
        baseline_tokens=engine.count_tokens(excerpt.numbered),
        original_bytes=len(original),
        capsule_id=capsule_id,
        profile="file-replay",
        program="read",
        host=caller.host.name,
        cwd=str(caller.cwd),
        reader=engine.state.fingerprint(*caller.reader) if caller.reader else "",
    )
    engine.record(View(original=original, shortened_text=text, capsule_id=capsule_id, receipt=receipt))


def _footer(notes: list[str], capsule_id: str | None) -> str:
    parts = [part for part in (*notes, capsule_id and f"capsule expand {capsule_id}") if part]
    return f"[{'; '.join(parts)}]" if parts else ""


_CONTEXT_LINES = 3
_LONGEST_BLOCK = 60
_MOST_TERMS = 32
_MOST_HITS = 2_000
_WEAKEST_SHARE = 0.4
"""Lines that score under this share of the best one only hold the query's common words."""


def page(lines: Sequence[str], wanted: Iterable[int], max_chars: int, *, prefix_chars: int = 0) -> list[int]:
    """Give the leading indexes of *wanted* that fit, and always the first."""
    chosen: list[int] = []
    for index in wanted:
        max_chars -= prefix_chars + len(lines[index])
        if chosen and max_chars < 0:
            break
        chosen.append(index)
    return chosen


def terms_of(query: str) -> list[str]:
    """Split a query into terms. The whole is one too, so that a literal match comes first and punctuation is found."""
    query = query.strip().casefold()
    return list(dict.fromkeys([query, *re.findall(r"\w+", query)]))[:_MOST_TERMS]


def ranked_hits(lines: Sequence[str], wanted: range, query: str) -> list[int]:
    """Give the indexes of the lines that match, the best first. Rare terms weigh most."""
    lowered = [line.casefold() for line in lines]
    scores: dict[int, float] = {}
    for term in terms_of(query):
        hits = [index for index in wanted if term in lowered[index]]
        whole_word = re.compile(rf"(?<![^\W_]){re.escape(term)}(?![^\W_])")
        for index in hits:
            weight = math.log(1 + len(wanted) / len(hits)) * (1 if whole_word.search(lowered[index]) else 0.5)
            scores[index] = scores.get(index, 0) + weight
    floor = max(scores.values(), default=0) * _WEAKEST_SHARE
    return sorted((index for index in scores if scores[index] >= floor), key=lambda index: (-scores[index], index))


def around(lines: Sequence[str], wanted: range, hits: Sequence[int], max_chars: int) -> list[int]:
    """Give each hit with the block that it opens, or a few neighbours, or alone: the most that still fits."""
    chosen: set[int] = set()
    for hit in hits[:_MOST_HITS]:
        start, stop = max(wanted.start, hit - _CONTEXT_LINES), hit + _CONTEXT_LINES + 1
        for window in (range(start, max(stop, _block_end(lines, hit))), range(start, stop), range(hit, hit + 1)):
            fresh = [index for index in window if index < wanted.stop and index not in chosen]
            if (size := sum(len(lines[index]) for index in fresh)) <= max_chars:
                chosen.update(fresh)
                max_chars -= size
                break
    return sorted(chosen) or list(hits[:1])


def clipped(line: str, query: str, max_chars: int) -> str:
    """Give the stretch of an overlong line that holds the query, or its start."""
    found = (re.search(re.escape(term), line, re.IGNORECASE) for term in terms_of(query))
    start = max(0, next((match.start() for match in found if match), 0) - max_chars // 2)
    before, after = (
        f"[… {count:,} characters omitted …]" if count > 0 else "" for count in (start, len(line) - start - max_chars)
    )
    return before + line[start : start + max_chars] + after


def _block_end(lines: Sequence[str], opener: int) -> int:
    """Give the index after the lines that are indented under *opener*, and after the bracket that closes them."""
    depth, end = _indent(lines[opener]), opener + 1
    for index in range(opener + 1, min(len(lines), opener + _LONGEST_BLOCK)):
        if text := lines[index].strip():
            indent = _indent(lines[index])
            if indent < depth or (indent == depth and text[0] not in "{)]}"):
                break
            end = index + 1
    return end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
