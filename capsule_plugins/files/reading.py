"""The read operation of `file`. The one id in its result is the whole file's, and so the baseline of a line edit."""

import time
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core import Caller, Engine, PayloadError, Receipt, Result, StoreError, View
from capsule_plugins._support.workspace import display_path, resolve_path, workspace_root
from capsule_plugins.files import disk, excerpts
from capsule_plugins.files.actions import LONGEST_PAGE, File
from capsule_plugins.files.document import Document, printable, without_ending
from capsule_plugins.files.transaction import sha256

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
    given = payload.path or ""
    path = resolve_path(given, engine, caller, root=payload.root, allow_outside_root=payload.allow_outside_root)
    name = display_path(path, workspace_root(caller, payload.root))
    if (data := disk.read_file(path, name)) is None:
        raise PayloadError(disk.missing(path, name))
    document = Document.parse(data, payload.encoding)
    secret = disk.is_secret(given, path, data, engine, caller)
    capsule_id = None if secret else _keep(path, data, engine)
    facts: dict[str, Any] = {"path": name, "capsule_id": capsule_id, "sha256": sha256(data), "never_stored": secret}
    if document.binary:
        note = f"binary, {len(data):,} bytes; if it is text, set encoding, such as utf-16-le"
        return Result(_footer([note], capsule_id), data={**facts, "route": "binary"}, capsule_id=capsule_id)

    lines = document._replace(text=printable(document.text)).lines
    excerpt = _choose(lines, name, payload, caller)
    notes = [excerpt.note, f"not valid {document.encoding}; set encoding, such as cp1252" * document.undecoded]
    route, body = excerpt.route, "".join(excerpt.lines.values()) if payload.mode == "full" else excerpt.numbered
    if capsule_id and excerpt.lines:
        if _is_replay(excerpt, path, capsule_id, payload, engine, caller):
            route, body, notes = "file-replay", "", ["file-replay: unchanged since you read it", excerpt.note]
            _book_replay(excerpt, _footer(notes, capsule_id), capsule_id, engine, caller)
        else:
            body = _deliver(excerpt, path, capsule_id, payload, engine, caller) or body
    facts |= {"route": route, "total_lines": len(lines), "next_start_line": excerpt.next_line}
    footer = _footer(notes, capsule_id)
    text = body + "\n" * bool(footer and body and not body.endswith("\n")) + footer
    return Result(text, data=facts, capsule_id=capsule_id)


def _keep(path: Path, data: bytes, engine: Engine) -> str | None:
    try:
        return disk.keep_version(path, data, engine)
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
    hits = excerpts.ranked_hits(lines, wanted, query) if query else []
    if query and not hits:
        return _Excerpt("file-query", {}, f"none of {len(wanted):,} lines matches the query")
    chosen = excerpts.around(lines, wanted, hits, size) if query else excerpts.page(lines, wanted, size)
    # The host counts the line numbers too.
    chosen = excerpts.page(lines, chosen, room, prefix_chars=len(f"{total}\t") if payload.mode == "auto" else 0)
    shown = {at + 1: lines[at] if len(lines[at]) <= size else excerpts.clipped(lines[at], query, size) for at in chosen}
    if len(chosen) == total:
        return _Excerpt("passthrough", shown)
    if query:
        count = sum(hit + 1 in shown for hit in hits)
        return _Excerpt("file-query", shown, f"{count} of {len(hits):,} best matches in {total:,} lines")
    last, cut = chosen[-1] + 1, chosen[-1] != wanted[-1]
    note = f"file-range {first}-{last} of {total}" + f"; more from start_line {last + 1}" * cut
    return _Excerpt("file-range", shown, note, last + 1 if cut else None)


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
    return f"{view.body}\n" if view.shortened else ""


def _book_replay(excerpt: _Excerpt, text: str, capsule_id: str, engine: Engine, caller: Caller) -> None:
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
