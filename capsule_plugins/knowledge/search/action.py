"""The `search` action."""

import functools
import hashlib
import json
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from capsule_core import Caller, Engine, Result
from capsule_plugins.kit.roots import worktrees_of
from capsule_plugins.kit.workspace import display_path, read_refusal, workspace_root
from capsule_plugins.knowledge.actions import Search
from capsule_plugins.knowledge.index.database import CHUNK_BITS, Database
from capsule_plugins.knowledge.index.records import Record, label, valid
from capsule_plugins.knowledge.search import query as queries
from capsule_plugins.knowledge.search import ranking, snippets

_RESTING_SECONDS = 3


@attrs.frozen
class Hit:
    """One passage that a search found."""

    record: Record
    name: str
    snippet: snippets.Snippet
    stale: str
    """How the file differs from what was indexed, if it does."""

    def text(self, *, dated: bool) -> str:
        first, last, shown = self.snippet
        remarks = [f"{self.stale} since indexed"] if self.stale else []
        remarks += ["as Markdown"] if self.record.path and self.record.original_id else []
        remarks += [time.strftime("%Y-%m-%d %H:%M", time.localtime(self.record.at))] if dated else []
        lines = f"{first}-{last}" if last > first else first
        remark = f" ({', '.join(remarks)})" if remarks else ""
        return f"{self.name}:{lines} {self.record.capsule_id}{remark}\n{shown}"

    def data(self) -> dict[str, Any]:
        record = self.record
        return {
            "title": record.title,
            "source": record.source or self.name,
            "path": record.path or None,
            "kind": record.kind,
            "tags": json.loads(record.tags),
            "capsule_id": record.capsule_id,
            "start_line": self.snippet.first_line,
            "end_line": self.snippet.last_line,
            "snippet": self.snippet.text,
            "stale": bool(self.stale),
        }


def run(payload: Search, engine: Engine, caller: Caller) -> Result:
    """Answer each query from the project's index, and from other plugins."""
    sections, results = [], []
    with Database.of(engine) as index:
        count = index.chunk_count
        scope = _scope(payload, index) if count else None
        if count:
            index.touch()
        shown: set[str] = set()
        for asked in map(valid, payload.asked):
            query = queries.Query(asked, [], [], {})
            hits: list[Hit] = []
            if scope:
                query = queries.parse(asked.strip(), index.db, count)
                hits = find(query, scope, index, caller, limit=payload.limit, size=payload.snippet_chars)
            if payload.sort == "timeline":
                hits.sort(key=lambda hit: (hit.record.at, hit.snippet.first_line))
            blocks = list(_blocks(query, hits, shown, dated=payload.sort == "timeline"))
            others = [] if _is_filtered(payload) else _other_hits(asked, payload.limit, engine, caller)
            text = "\n\n".join([*blocks, *others]) or _nothing_found(count, scope)
            sections.append(f"# {label(asked)[:120]}\n{text}" if len(payload.asked) > 1 else text)
            results.append({"query": asked, "hits": [hit.data() for hit in hits], "other": others})
    view = engine.reduce("\n\n".join(sections), tool="search", cwd=caller.cwd, reader=caller.reader, host=caller.host)
    return Result(view.text, data={"results": results}, capsule_id=view.capsule_id)


def find(
    query: queries.Query, scope: ranking.Scope, index: Database, caller: Caller, *, limit: int, size: int
) -> list[Hit]:
    """Give the best hits that the caller may see, and whose capsules are still there."""
    db, root = index.db, workspace_root(caller)
    checkouts = [index.engine.project, *worktrees_of(index.engine.project)]
    wordless = not any(character.isalnum() for character in query.text)
    ranked = ranking.literal(query.text, scope, db) if wordless else ranking.rank(query, scope, db)
    hits: list[Hit] = []
    for chunk_id in ranked:
        row = db.execute("SELECT text, first_line, partial FROM chunk WHERE id = ?", (chunk_id,)).fetchone()
        records = index.records("id = ?", chunk_id >> CHUNK_BITS)
        if not row or not records:
            continue  # Another process has just replaced it.
        record, (text, first_line, partial) = records[0], row
        if record.path:
            path = _in_checkout_of(root, Path(record.path), checkouts)
            if any(read_refusal(each, index.engine, caller) for each in {path, Path(record.path)}):
                continue
            if str(path) != record.path and index.records("path = ?", str(path)):
                continue  # The caller's own copy is indexed too.
            record = record._replace(path=str(path))
        if not index.holds_capsule(record):
            with index.changing():
                index.remove(index.records("capsule_id = ?", record.capsule_id))
            continue
        snippet = snippets.choose(query, text, first_line, size, partial=partial)
        hits.append(Hit(record, _name(record, root), snippet, _staleness(record, index.limits.max_file_bytes)))
        if len(hits) == limit:
            break
    return hits


def _in_checkout_of(workspace: Path, file: Path, checkouts: list[Path]) -> Path:
    """Give the copy of *file* in the checkout that holds *workspace*, so that a hit never leads into another."""
    # A worktree can lie inside the main checkout, so the deepest counts.
    own, other = (max(filter(path.is_relative_to, checkouts), default=None) for path in (workspace, file))
    return own / file.relative_to(other) if own and other else file


def _blocks(query: queries.Query, hits: list[Hit], shown: set[str], *, dated: bool) -> Iterator[str]:
    if hits and query.corrections:
        yield "[" + ", ".join(f"{typed} read as {meant}" for typed, meant in query.corrections.items()) + "]"
    for hit in hits:
        block = hit.text(dated=dated)
        yield block.partition("\n")[0] + " (above)" if block in shown else block
        shown.add(block)


def _is_filtered(payload: Search) -> bool:
    return bool(payload.kind or payload.source or payload.tags or payload.content_type)


def _scope(payload: Search, index: Database) -> ranking.Scope | None:
    """Give `None` if no document passes the filters."""
    code = None if payload.content_type is None else payload.content_type == "code"
    if not (payload.kind or payload.source or payload.tags):
        return ranking.Scope(code=code)
    kind, source = label(payload.kind).casefold(), label(payload.source).casefold()
    tags = {label(tag).casefold() for tag in payload.tags}
    documents = [
        row[0]
        for row in index.db.execute("SELECT id, kind, tags, source, path, title FROM document")
        if kind in ("", row[1])
        and (not tags or tags.issubset(json.loads(row[2])))
        and any(source in name.casefold() for name in row[3:])
    ]
    return ranking.Scope(documents, code) if documents else None


def _other_hits(query: str, limit: int, engine: Engine, caller: Caller) -> list[str]:
    answers = engine.plugins.each("capsule_search", query=query, limit=limit, engine=engine, caller=caller)
    return [answer for answer in answers if answer]


def _nothing_found(count: int, scope: ranking.Scope | None) -> str:
    if not count:
        return "No hits: nothing is indexed in this project. Use index, remember or fetch first."
    return "No hits." if scope else "No hits: nothing indexed has that kind, source and tags."


def _name(record: Record, root: Path) -> str:
    if record.path:
        return label(display_path(Path(record.path), root))
    if record.life == "note":
        return f"note {record.title}".rstrip()
    return record.source if record.kind == "web" else record.title or record.source or record.kind


def _staleness(record: Record, largest: int) -> str:
    """Compare the bytes, since a file can change and keep its size and time."""
    if not record.path:
        return ""
    try:
        status = Path(record.path).stat()
        if not stat.S_ISREG(status.st_mode):
            return "file deleted"
        # The clock of a file system is coarse, so only the status of a file at rest vouches for its bytes.
        at_rest = time.time() - max(status.st_ctime, status.st_mtime) > _RESTING_SECONDS
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digest = (_digest if at_rest else _digest.__wrapped__)(record.path, largest, stamp)
    except (FileNotFoundError, NotADirectoryError):
        return "file deleted"
    except OSError:
        return "file unreadable"
    return "" if digest.startswith((record.original_id or record.capsule_id)[4:]) else "file changed"


@functools.lru_cache(maxsize=4096)
def _digest(path: str, largest: int, stamp: object) -> str:
    with Path(path).open("rb") as file:
        return hashlib.sha256(file.read(largest + 1)).hexdigest()
