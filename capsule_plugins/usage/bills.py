"""The bills database: each conversation's requests, priced with and without Capsule, as daily sums.

A request is priced once, when its turn has ended, so the sums outlast the host's log.
"""

import functools
import json
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from capsule_core import Engine, Reader
from capsule_core.events import Event, Prompt
from capsule_core.logs import Compaction, Request
from capsule_core.plugin import Receipt, StateArea, transaction
from capsule_plugins.kit.formatting import counted
from capsule_plugins.kit.hosts import hosts_of
from capsule_plugins.kit.hosts.meter import price_list
from capsule_plugins.usage.comparison import Comparison
from capsule_plugins.usage.conversation import Conversation
from capsule_plugins.usage.database import KEPT_DAYS, AccountsSettings, check_file, is_in_project, reading
from capsule_plugins.usage.totals import day_of

_FILE = "bills.sqlite"
_SCHEMA = """
CREATE TABLE readers (
    reader TEXT PRIMARY KEY, session TEXT, host TEXT, project TEXT, log TEXT, agent TEXT, time REAL, state TEXT
);
CREATE TABLE changes (
    reader TEXT, time REAL, kind TEXT, tokens INTEGER, reason TEXT, capsule_id TEXT, is_priced INTEGER DEFAULT 0
);
CREATE INDEX changes_by_reader ON changes (reader, is_priced);
CREATE TABLE requests (reader TEXT, key TEXT, PRIMARY KEY (reader, key)) WITHOUT ROWID;
CREATE TABLE sums (
    session TEXT, day TEXT, host TEXT, project TEXT, time REAL, comparison TEXT, PRIMARY KEY (session, day)
)"""
_MOST_NEW_BYTES = 64 * 2**20
_READER_DAYS = 30
_SLACK_SECONDS = 2


class Sum(NamedTuple):
    """The bills of one conversation, with its subagents, on one day."""

    time: float
    folder: str
    host: str
    comparison: Comparison


class Standing(NamedTuple):
    """How one conversation stands."""

    comparison: Comparison
    cache_expires: float
    views: list[tuple[str, str, int]]
    """The id, the profile and the saved tokens of its latest views, the newest first."""


def record(receipt: Receipt, engine: Engine) -> None:
    """Note how a receipt has changed the size of its reader's history."""
    if receipt.kind == "pass" or not engine.settings(AccountsSettings).record:
        return
    reader = receipt.reader
    if not reader and receipt.kind == "expansion" and (engine.state.path / _FILE).exists():
        # A command in the agent's shell names no reader. It is the one that was given the id.
        query = "SELECT reader FROM changes WHERE capsule_id = ? ORDER BY rowid DESC LIMIT 1"
        (reader,) = _open(engine).execute(query, [receipt.capsule_id]).fetchone() or [""]
    if reader:
        saved = receipt.baseline_tokens - receipt.shown_tokens
        row = (reader, receipt.time, receipt.kind, saved, receipt.profile, receipt.capsule_id)
        _open(engine).execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, 0)", row)


def follow(event: Event, engine: Engine) -> None:
    """Price the requests that the event's log has gained."""
    if not (event.reader and event.log and engine.settings(AccountsSettings).record):
        return
    key, session = engine.state.fingerprint(*event.reader), engine.state.fingerprint(event.reader.session, "")
    # A conversation may have begun before Capsule was there, or as a copy of another.
    since = engine.clock() - _SLACK_SECONDS if isinstance(event, Prompt) else 0
    state = Conversation(since=since, window=event.context_window or 0).as_json()
    project = str(event.project).encode(errors="replace").decode()
    row = (key, session, event.host, project, json.dumps(str(event.log)), event.reader.agent, engine.clock(), state)
    _open(engine).execute(
        "INSERT INTO readers VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET log = excluded.log, time = excluded.time",
        row,
    )
    _settle(key, engine, event.context_window)


def sums(engine: Engine, project: Path | None, *, since: float = 0) -> list[Sum]:
    """Give the daily sums of one project or of all."""
    belongs = functools.cache(lambda folder: is_in_project(folder, project))
    query = "SELECT time, project, host, comparison FROM sums WHERE time >= ? ORDER BY time"
    with reading(engine, _FILE, _SCHEMA) as database:
        rows = database.execute(query, [since]).fetchall()
    return [Sum(at, folder, host, Comparison(*json.loads(text))) for at, folder, host, text in rows if belongs(folder)]


def standing(session_id: str | None, engine: Engine, project: Path | None, *, views: int) -> Standing | None:
    """Say how a conversation stands: by default the latest one, of *project* if that is given."""
    wanted = session_id and engine.state.fingerprint(session_id, "")
    query = "SELECT reader, project FROM readers WHERE reader = coalesce(?, session) ORDER BY time DESC"
    with reading(engine, _FILE, _SCHEMA) as database:
        rows = database.execute(query, [wanted]).fetchall()
    if not (key := next((reader for reader, folder in rows if is_in_project(folder, project)), None)):
        return None
    conversation = _settle(key, engine)
    days = database.execute("SELECT comparison FROM sums WHERE session = ?", [key]).fetchall()
    query = (
        "SELECT capsule_id, reason, tokens FROM changes WHERE reader = ? AND kind = 'view' ORDER BY time DESC LIMIT ?"
    )
    total = Comparison.sum_of(Comparison(*json.loads(text)) for (text,) in days)
    return Standing(total, conversation.cache_expires, database.execute(query, [key, views]).fetchall())


def _settle(key: str, engine: Engine, window: int | None = None) -> Conversation:
    prices = price_list(engine)
    with transaction(_open(engine)) as database:
        query = "SELECT session, host, project, log, agent, state FROM readers WHERE reader = ?"
        session, host, project, log, agent, state = database.execute(query, [key]).fetchone()
        conversation = Conversation.from_json(state)
        conversation.window = window or conversation.window
        formats = engine.plugins.gather("capsule_log_formats", engine=engine)
        if not (logs := next((each for each in formats if each.host == host), None)):
            return conversation
        where = {"reader": Reader("", agent), "after": conversation.offset, "max_bytes": _MOST_NEW_BYTES}
        records, end = logs.tail(Path(json.loads(log)), **where)
        # The row that names a turn's model comes before its first request, and has to be read with that.
        if models := [each.model for each in records if type(each) is Request]:
            conversation.offset, conversation.model = end, conversation.model or models[-1]
        query = "SELECT time, kind, tokens, reason, rowid FROM changes WHERE reader = ? AND NOT is_priced ORDER BY time"
        changes = database.execute(query, [key]).fetchall()[::-1]
        requests = folds = 0
        # Where a threshold of Capsule's own makes the host compact, no summary would have been due without it.
        has_threshold = any(each.name == host and each.fold_threshold(switched_on=True) for each in hosts_of(engine))
        for each in records:
            if each.time < conversation.since:
                continue
            conversation.compacted |= type(each) is Compaction
            if type(each) is not Request or not _is_new(each, key, database, engine):
                continue
            while changes and changes[-1][0] <= each.time:
                _, kind, tokens, reason, number = changes.pop()
                conversation.change(kind, tokens, "" if has_threshold else reason)
                folds += kind == "fold"
                database.execute("UPDATE changes SET is_priced = 1 WHERE rowid = ?", [number])
            conversation.long_cache |= each.long_cache
            conversation.model = each.model or conversation.model
            conversation.add(each, prices(conversation.model, conversation.long_cache))
            requests += 1
        if requests:
            new = conversation.take_bills()
            new.requests, new.folds = requests, folds
            _add_to_sum(database, session, Sum(conversation.paid.time, project, host, new))
        database.execute("UPDATE readers SET state = ? WHERE reader = ?", [conversation.as_json(), key])
    return conversation


def _is_new(request: Request, reader: str, database: sqlite3.Connection, engine: Engine) -> bool:
    """Note a request, by a fingerprint of its key. A log can repeat one, in a later row or after a fold."""
    row = [reader, engine.state.fingerprint(request.key)]
    return not request.key or bool(database.execute("INSERT OR IGNORE INTO requests VALUES (?, ?)", row).rowcount)


def _add_to_sum(database: sqlite3.Connection, session: str, new: Sum) -> None:
    day = day_of(new.time)
    earlier = database.execute("SELECT comparison FROM sums WHERE session = ? AND day = ?", [session, day]).fetchall()
    total = Comparison.sum_of([new.comparison, *(Comparison(*json.loads(text)) for (text,) in earlier)])
    text = json.dumps([total.without, total.paid, total.requests, total.folds])
    database.execute(
        "REPLACE INTO sums VALUES (?, ?, ?, ?, ?, ?)", [session, day, new.host, new.folder, new.time, text]
    )


def _expire(engine: Engine) -> None:
    if (engine.state.path / _FILE).exists():
        with transaction(_open(engine)) as database:
            idle = time.time() - _READER_DAYS * 86_400
            database.execute("DELETE FROM readers WHERE time < ?", [idle])
            database.execute("DELETE FROM changes WHERE time < ?", [idle])
            database.execute("DELETE FROM requests WHERE reader NOT IN (SELECT reader FROM readers)")
            database.execute("DELETE FROM sums WHERE time < ?", [time.time() - KEPT_DAYS * 86_400])


def _purge_project(engine: Engine) -> bool:
    if not (engine.state.path / _FILE).exists():
        return False
    with transaction(_open(engine)) as database:
        folders = database.execute("SELECT project FROM readers UNION SELECT project FROM sums").fetchall()
        own = [row for row in folders if is_in_project(row[0], engine.project)]
        for table in ("changes", "requests"):
            query = f"DELETE FROM {table} WHERE reader IN (SELECT reader FROM readers WHERE project = ?)"
            database.executemany(query, own)
        for table in ("readers", "sums"):
            database.executemany(f"DELETE FROM {table} WHERE project = ?", own)
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The journal still holds the deleted rows.
    return bool(own)


def _describe(engine: Engine) -> str:
    priced = sums(engine, engine.project if engine.restricted else None)
    return counted(sum(each.comparison.requests for each in priced), "request")


def _open(engine: Engine) -> sqlite3.Connection:
    return engine.state.database(_FILE, _SCHEMA)


AREA = StateArea(
    name="the bills",
    scopes=("history",),
    files=f"{_FILE}*",
    maintain=_expire,
    check=functools.partial(check_file, _FILE, _describe),
    purge_project=_purge_project,
)
