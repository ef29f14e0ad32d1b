"""Check, purge and expire the advisor's state."""

import contextlib
import shutil
import sqlite3
import time

from capsule_core import Check, Engine, StoreError
from capsule_plugins.advisor import signals
from capsule_plugins.advisor.records import DATABASE, connect
from capsule_plugins.advisor.settings import AdvisorSettings

# The longest lease, and as long as a ledger's ids are pinned.
_KEPT_SECONDS = 7 * 86_400


def check(engine: Engine, repair: bool) -> Check:
    if _exists(engine) and (problem := _damage(engine)):
        if not repair:
            fix = "Run `capsule doctor --repair`. It starts task state afresh, and touches no capsule."
            return Check("advisor", f"{engine.state.path / DATABASE} cannot be used: {problem}", fix)
        engine.state.remove_database(DATABASE)
    settings = engine.settings(AdvisorSettings)
    if not settings.enabled:
        return Check("advisor", "turned off")
    return Check("advisor", f"{settings.reads} reads in an ordinary task" + ("" if settings.visible else ", not shown"))


def purge(scope: str, engine: Engine) -> str | None:
    if scope not in ("hooks", "history") or not _exists(engine):
        return None
    if _damage(engine):
        engine.state.remove_database(DATABASE)
    database = connect(engine)
    if scope == "hooks":
        for (owner,) in database.execute("SELECT owner FROM record WHERE kind = 'Ledger'").fetchall():
            engine.store.pin(f"ledger {owner}", ())
        shutil.rmtree(engine.state.path / signals.FOLDER, ignore_errors=True)
    database.execute("DELETE FROM record" if scope == "hooks" else "DELETE FROM total")
    # The journal still holds the deleted rows.
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return "tasks and ledgers" if scope == "hooks" else "the advisor's counters"


def drop_expired(engine: Engine) -> None:
    if not _exists(engine):
        return
    before = time.time() - _KEPT_SECONDS
    connect(engine).execute(
        "DELETE FROM record WHERE owner IN (SELECT owner FROM record GROUP BY owner HAVING max(written) < ?)", (before,)
    )
    for path in (engine.state.path / signals.FOLDER).glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < before:
                path.unlink()


def _exists(engine: Engine) -> bool:
    return (engine.state.path / DATABASE).exists()


def _damage(engine: Engine) -> str:
    try:
        verdict: str = connect(engine).execute("PRAGMA quick_check").fetchone()[0]
    except (sqlite3.DatabaseError, StoreError) as error:
        return str(error)
    return "" if verdict == "ok" else verdict
