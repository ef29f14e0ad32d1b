"""The accounts database: a row for each thing that a model was sent, and daily totals of the older ones."""

import contextlib
import functools
import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

import attrs

from capsule_core import Engine, option, project_of
from capsule_core.plugin import Check, Gap, Receipt, StateArea, StoreError, transaction
from capsule_plugins.kit.formatting import counted

_FILE = "accounts.sqlite"
_SCHEMA = """
CREATE TABLE entries (
    time REAL, kind TEXT, folder TEXT, profile TEXT, host TEXT, failed INTEGER,
    calls INTEGER, baseline INTEGER, shown INTEGER, bytes INTEGER,
    program TEXT, exit_code INTEGER, capsule_id TEXT, gaps TEXT
);
CREATE TABLE days (
    time REAL, kind TEXT, folder TEXT, profile TEXT, host TEXT, failed INTEGER,
    calls INTEGER, baseline INTEGER, shown INTEGER, bytes INTEGER, day TEXT,
    UNIQUE (day, kind, folder, profile, host, failed)
)"""
_TOTALLED = "time, kind, folder, profile, host, failed, calls, baseline, shown, bytes"
_KEPT_ENTRIES = 20_000
KEPT_DAYS = 730
_CONDENSE_EVERY = 1_000
SHOWN_EARLIER = "shown earlier"
"""The rule of a gap that hides nothing from its reader."""
UNKNOWN_HOSTS = ("", "mcp")
# About the 30,000 characters at which Claude Code cuts a result, the lower of the known hosts' limits.
_UNKNOWN_HOST_TOKENS = 7_500


@attrs.frozen(kw_only=True)
class AccountsSettings:
    """The accounts behind `stats` and `gain`."""

    section: ClassVar[str] = "accounts"
    record: bool = option("Keep accounts.", default=True, personal=True)
    usd_per_million: float = option(
        "The price of a million input tokens, for `gain` and `audit`.", default=3.0, minimum=0, personal=True
    )


class Entry(NamedTuple):
    """One receipt, or the sum of a day's like ones. Sizes are in tokens, but for *bytes*."""

    time: float
    kind: str
    folder: str
    """Where it happened, or the project's own folder if that was elsewhere. So it always tells the project."""
    profile: str
    host: str
    failed: bool
    calls: int
    baseline: int
    shown: int
    bytes: int
    program: str = ""
    exit_code: int | None = None
    capsule_id: str | None = None

    @classmethod
    def of(cls, receipt: Receipt) -> "Entry":
        """Make the entry for a receipt."""
        baseline, shown = receipt.baseline_tokens, receipt.shown_tokens
        if receipt.host in UNKNOWN_HOSTS and receipt.kind in ("view", "pass"):
            # Whichever host it was would not have delivered a giant result whole either.
            baseline, shown = min(baseline, _UNKNOWN_HOST_TOKENS), min(shown, _UNKNOWN_HOST_TOKENS)
        cwd, project = Path(receipt.cwd), Path(receipt.project)
        # A worktree elsewhere may be deleted, and then nothing would say whose it was.
        is_inside = cwd == project or (cwd.is_relative_to(project) and project_of(cwd) == project)
        return cls(
            time=receipt.time,
            kind=receipt.kind,
            folder=str(cwd if is_inside else project).encode(errors="replace").decode(),
            profile=receipt.profile,
            host=receipt.host,
            failed=bool(receipt.exit_code),
            calls=1,
            baseline=baseline,
            shown=shown,
            bytes=receipt.original_bytes,
            program=receipt.program,
            exit_code=receipt.exit_code,
            capsule_id=receipt.capsule_id,
        )


def record(receipt: Receipt, engine: Engine) -> None:
    """Add a receipt to the accounts, in one insert, as every tool result waits for it."""
    if not engine.settings(AccountsSettings).record:
        return
    row = (*Entry.of(receipt), _gaps_as_json(receipt.gaps))
    number = _open(engine).execute(f"INSERT INTO entries VALUES ({','.join('?' * len(row))})", row).lastrowid
    if number and number % _CONDENSE_EVERY == 0:
        condense(engine)


def entries(engine: Engine, project: Path | None = None, *, since: float = 0) -> list[Entry]:
    """Give the accounts of one project or of all, from *since* on, the oldest first."""
    with reading(engine) as database:
        days = database.execute(f"SELECT {_TOTALLED} FROM days WHERE time >= ? ORDER BY time", [since]).fetchall()
        single = database.execute("SELECT * FROM entries WHERE time >= ? ORDER BY time", [since]).fetchall()
    return of_project([*(Entry(*row) for row in days), *(Entry(*row[:-1]) for row in single)], project)


def of_project(entries: Iterable[Entry], project: Path | None) -> list[Entry]:
    """Keep the entries of *project*, or all for `None`."""
    belongs = functools.cache(lambda folder: is_in_project(folder, project))
    return [entry for entry in entries if belongs(entry.folder)]


def is_in_project(folder: str, project: Path | None) -> bool:
    """Say whether a recorded folder belongs to *project*. One that is not known belongs to none."""
    return project is None or (Path(folder).is_absolute() and project_of(Path(folder)) == project)


def latest_view(capsule_id: str, engine: Engine, project: Path | None = None) -> tuple[Entry, list[Gap]] | None:
    """Give the entry and the gaps of a capsule's latest view, in one project or in any."""
    with reading(engine) as database:
        query = "SELECT * FROM entries WHERE capsule_id = ? AND kind = 'view' ORDER BY time DESC"
        rows = database.execute(query, [capsule_id]).fetchall()
    for *fields, gaps in rows:
        if is_in_project((entry := Entry(*fields)).folder, project):
            return entry, [Gap(*gap) for gap in json.loads(gaps)]
    return None


def last_id(engine: Engine) -> str | None:
    """Give the id of the latest view in the engine's project. For a person, failing that, of the latest anywhere."""
    with reading(engine) as database:
        query = (
            "SELECT folder, capsule_id, max(time) AS at FROM entries WHERE kind = 'view' GROUP BY 1 ORDER BY at DESC"
        )
        rows = database.execute(query).fetchall()
    own = [row for row in rows if is_in_project(row[0], engine.project)]
    return next((str(row[1]) for row in (own if own or engine.restricted else rows)), None)


def viewed_ids(project: Path, engine: Engine) -> set[str]:
    """Give the ids of the capsules whose views were shown in *project*."""
    with reading(engine) as database:
        rows = database.execute("SELECT folder, capsule_id FROM entries WHERE kind = 'view'").fetchall()
    folders = {folder for folder in {folder for folder, _ in rows} if is_in_project(folder, project)}
    return {capsule_id for folder, capsule_id in rows if folder in folders}


def condense(engine: Engine) -> None:
    """Add all but the newest entries into their days' totals, and drop the days that have expired."""
    if not (engine.state.path / _FILE).exists():
        return
    expired = time.time() - KEPT_DAYS * 86_400
    with transaction(_open(engine)) as database:
        last = (database.execute("SELECT max(rowid) FROM entries").fetchone()[0] or 0) - _KEPT_ENTRIES
        database.execute(
            f"INSERT INTO days SELECT {_TOTALLED}, date(time, 'unixepoch', 'localtime') FROM entries WHERE rowid <= ? "
            "ON CONFLICT (day, kind, folder, profile, host, failed) DO UPDATE SET calls = calls + 1, "
            "baseline = baseline + excluded.baseline, shown = shown + excluded.shown, bytes = bytes + excluded.bytes",
            [last],
        )
        database.execute("DELETE FROM entries WHERE rowid <= ? OR time < ?", [last, expired])
        database.execute("DELETE FROM days WHERE time < ?", [expired])


def _purge_project(engine: Engine) -> bool:
    """Delete the entries of the engine's project, and say whether there were any."""
    folders = [(folder,) for folder in {entry.folder for entry in entries(engine, engine.project)}]
    if folders:
        with transaction(_open(engine)) as database:
            database.executemany("DELETE FROM entries WHERE folder = ?", folders)
            database.executemany("DELETE FROM days WHERE folder = ?", folders)
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The journal still holds the deleted rows.
    return bool(folders)


def check_file(name: str, describe: Callable[[Engine], str], engine: Engine, repair: bool) -> list[Check]:
    """Check that the database *name* can be read, by *describe*. A repair sets a damaged file aside."""
    label = name.partition(".")[0]
    try:
        return [Check(label, describe(engine))]
    except StoreError as error:
        if not repair or not isinstance(error.__cause__, sqlite3.DatabaseError):
            problem, _, fix = str(error).rpartition(". ")
            return [Check(label, problem, fix)]
    (engine.state.path / name).replace(engine.state.path / f"{name}.damaged")
    engine.state.remove_database(name)
    return [Check(label, f"started afresh; the damaged file is now {name}.damaged")]


def _describe(engine: Engine) -> str:
    calls = sum(entry.calls for entry in entries(engine, engine.project if engine.restricted else None))
    return counted(calls, "entry", "entries")


def _open(engine: Engine) -> sqlite3.Connection:
    return engine.state.database(_FILE, _SCHEMA)


@contextlib.contextmanager
def reading(engine: Engine, name: str = _FILE, schema: str = _SCHEMA) -> Iterator[sqlite3.Connection]:
    """Open a database without creating it. Raises a `StoreError` that names the way out."""
    engine.import_spool()
    path = engine.state.path / name
    try:
        if path.exists():
            yield engine.state.database(name, schema)
        else:
            with contextlib.closing(sqlite3.connect(":memory:")) as empty:
                empty.executescript(schema)
                yield empty
    except sqlite3.OperationalError as error:
        raise StoreError(f"{path} cannot be opened ({error}). In a sandbox, use the capsule_read tool.") from None
    except sqlite3.DatabaseError as error:
        raise StoreError(f"{path} is damaged ({error}). Run `capsule doctor --repair`.") from error


def _gaps_as_json(gaps: tuple[Gap, ...]) -> str:
    """Give the gaps in order, as JSON. A rule that is more than plain words may quote output, so it is redacted."""
    kept = sorted(gaps, key=lambda gap: gap.first)
    rules = {gap.rule: gap.rule[:80] for gap in kept}
    for rule in rules:
        if not all(word.isalpha() or (word.isdecimal() and len(word) < 7) for word in rule.split()):
            from capsule_core.plugin import redact

            rules[rule] = redact(rule)[:80]
    return json.dumps([(gap.first, gap.last, rules[gap.rule]) for gap in kept], separators=(",", ":"))


AREA = StateArea(
    name="the accounts",
    scopes=("history",),
    files=f"{_FILE}*",
    maintain=condense,
    check=functools.partial(check_file, _FILE, _describe),
    purge_project=_purge_project,
)
