import contextlib
import hashlib
import os
import signal
import sqlite3
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
import zstandard

from capsule_core import Engine, MemoryStore, PayloadError, UnknownCapsuleError, hookimpl
from capsule_core._internal.state import State
from capsule_core._internal.store.bodies import Bodies
from capsule_core._internal.store.files import FileStore
from capsule_core.plugin import CacheSettings, DamagedCapsuleError, StateArea, StoreError
from capsule_core.testing import StoreContract
from tests.core.samples import PAD, OmitSteps


class TestFileStore(StoreContract):
    @pytest.fixture
    def store(self, core):
        return core.store


class TestMemoryStore(StoreContract):
    @pytest.fixture
    def store(self):
        return MemoryStore()


def body_of(engine, capsule_id):
    return next(engine.state.path.glob(f"capsules/??/{capsule_id[4:]}*"))


def test_a_body_is_plain_zstd_named_by_its_hash(core):
    body = body_of(core, core.store.put(b"evidence"))
    assert zstandard.decompress(body.read_bytes()) == b"evidence"
    assert body.name == f"{hashlib.sha256(b'evidence').hexdigest()}.zst"


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda _: b"", lambda _: zstandard.compress(b"other")])
def test_damage_is_reported_never_served_and_mended_by_storing_again(core, damage):
    capsule_id = core.store.put(PAD.encode())
    body = body_of(core, capsule_id)
    body.write_bytes(damage(body.read_bytes()))
    with pytest.raises(DamagedCapsuleError, match="doctor --repair"):
        next(core.chunks(capsule_id))
    core.store.put(PAD.encode())
    assert core.expand(capsule_id) == PAD.encode()


def test_an_id_never_names_other_bytes(core):
    body = body_of(core, core.store.put(b"first"))
    body.rename(body.with_name(body.name[:16] + "0" * 48 + ".zst"))
    with pytest.raises(StoreError, match="other bytes"):
        core.store.put(b"first")


def test_unknown_and_malformed_ids_say_what_to_do(core):
    with pytest.raises(UnknownCapsuleError, match="run the command again"):
        core.expand("cap_0123456789abcdef")
    with pytest.raises(PayloadError, match="16 hex digits"):
        core.expand("../../key")
    assert core.expand(f" {core.store.put(b'x').upper()}\n") == b"x"


def test_a_corrupt_catalogue_loses_nothing_and_is_rebuilt(make_engine):
    first = make_engine()
    kept, broken = first.store.put(b"kept"), first.store.put(b"broken")
    body_of(first, broken).write_bytes(b"junk")
    first.state.remove_database("capsules/catalogue.db")
    (first.state.path / "capsules/catalogue.db").write_bytes(b"not a database" * 100)

    engine = make_engine(OmitSteps())
    assert engine.expand(kept) == b"kept"
    assert engine.reduce(PAD, command="job").text == PAD
    assert "doctor --repair" in engine.call("doctor").text
    repaired = engine.call("doctor", {"repair": True})
    assert repaired.exit_code == 0
    assert broken in repaired.text
    assert engine.store.usage().entries == 1
    assert engine.reduce(PAD, command="job").shortened


def test_a_newer_format_is_refused_and_left_as_it_is(make_engine):
    capsule_id = make_engine().store.put(b"kept")
    catalogue = make_engine().state.path / "capsules/catalogue.db"
    with sqlite3.connect(catalogue) as connection:
        connection.execute("PRAGMA user_version=2")
    engine = make_engine()
    assert "Upgrade Capsule" in engine.call("doctor", {"repair": True}).text
    assert sqlite3.connect(catalogue).execute("SELECT id FROM capsule").fetchall() == [(capsule_id,)]


def test_state_is_private_whatever_the_umask(make_engine):
    before = os.umask(0)
    try:
        engine = make_engine(OmitSteps())
        engine.reduce(PAD, command="job", reader=("session", ""))
        engine.maintain(force=True)
        engine.state.log_error("test", OSError())
    finally:
        os.umask(before)
    paths = [engine.state.path, *engine.state.path.rglob("*")]
    assert {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths} == {(True, 0o700), (False, 0o600)}


def test_collection_runs_by_itself_unless_it_is_turned_off(make_engine):
    limits = {"CAPSULE_CACHE_MAX_ENTRIES": "5", "CAPSULE_CACHE_MIN_RECENT": "2"}

    def entries_after_twelve(**variables):
        engine = make_engine(OmitSteps(), **limits, **variables)
        for number in range(12):
            engine.reduce(f"{PAD}{number}{variables}", command=f"job {number}")
        return engine.store.usage().entries

    assert entries_after_twelve() == 5
    assert entries_after_twelve(CAPSULE_CACHE_GC="0") == 17


def test_expired_capsules_go_at_the_next_hourly_pass(make_engine):
    engine = make_engine(OmitSteps(), CAPSULE_CACHE_TTL_DAYS="0", CAPSULE_CACHE_MIN_RECENT="1")
    for name in "abc":
        engine.reduce(PAD + name, command=name)
    assert engine.store.usage().entries == 3
    engine.clock = lambda: time.time() + 3600
    engine.reduce(PAD + "d", command="d")
    assert engine.store.usage().entries == 1


def test_the_collector_waits_for_a_live_holder_and_not_for_a_dead_one(make_engine):
    engine = make_engine(CAPSULE_CACHE_MAX_ENTRIES="0", CAPSULE_CACHE_MIN_RECENT="0")
    engine.store.put(b"old")
    script = "from capsule_core import Engine\nwith Engine().state.lock('maintenance'): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        engine.maintain(force=True)
        assert engine.store.usage().entries == 1
        holder.send_signal(signal.SIGKILL)
    engine.maintain(force=True)
    assert engine.store.usage().entries == 0


def test_processes_that_start_on_an_empty_folder_together_lose_nothing(core):
    script = (
        "import sys; from capsule_core import Engine; engine = Engine(installed_plugins=False)\n"
        "for n in range(15): print(engine.store.put(f'{sys.argv[1]} {n}'.encode()), engine.state.fingerprint('x'))"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, name], stdout=subprocess.PIPE) for name in "aabc"]
    rows = [line.split() for writer in writers for line in writer.communicate()[0].decode().splitlines()]
    assert {core.expand(row[0]) for row in rows} == {f"{name} {n}".encode() for name in "abc" for n in range(15)}
    assert (len(rows), core.store.usage().entries, len({row[1] for row in rows})) == (60, 45, 1)


def test_the_store_is_chosen_by_setting_or_given(make_engine, tmp_path):
    chosen = make_engine(CAPSULE_CACHE_BACKEND="memory")
    assert chosen.expand(chosen.store.put(b"kept")) == b"kept"
    assert not (chosen.state.path / "capsules").exists()
    assert "No plugin has a store named 's3'" in make_engine(CAPSULE_CACHE_BACKEND="s3").call("doctor").text
    engine = Engine(tmp_path, store=MemoryStore(), plugins=[OmitSteps()], installed_plugins=False)
    assert engine.expand(engine.reduce(PAD, command="job").capsule_id) == PAD.encode()
    assert not (tmp_path / "capsules").exists()


def test_purge_needs_confirmation_and_leaves_no_copy(make_engine):
    engine = make_engine(OmitSteps())
    one, other = (engine.reduce(PAD + name, command=name, reader=("s", "")).capsule_id for name in "ab")
    with pytest.raises(PayloadError, match='"confirm":true'):
        engine.call("purge", {"scope": "all"})
    with pytest.raises(PayloadError, match="either capsule_id or a scope"):
        engine.call("purge", {"confirm": True})
    engine.call("purge", {"capsule_id": one, "confirm": True})
    engine.call("purge", {"scope": "hooks", "confirm": True})
    with pytest.raises(UnknownCapsuleError):
        engine.expand(one)
    assert engine.expand(other)
    engine.call("purge", {"scope": "all", "confirm": True})
    assert not [*engine.state.path.rglob("*.zst"), *engine.state.path.glob("readers/*")]


def catalogue_of(engine):
    return sqlite3.connect(engine.state.path / "capsules/catalogue.db", isolation_level=None)


def test_a_repair_that_finds_the_catalogue_busy_keeps_its_pins(make_engine, monkeypatch):
    first = make_engine()
    first.store.pin("owner", [capsule_id := first.store.put(b"pinned")])
    vars(first.state._local).pop("capsules/catalogue.db")[1].close()
    monkeypatch.setattr("capsule_core._internal.state._BUSY_SECONDS", 0.01)
    with contextlib.closing(catalogue_of(first)) as holder:
        holder.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE")
        assert "cannot be written" in make_engine().call("doctor", {"repair": True}).text
    assert catalogue_of(first).execute("SELECT id FROM pin").fetchall() == [(capsule_id,)]


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE origin",
        "ALTER TABLE pin RENAME owner TO ownex",
        "DELETE FROM usage",
        "UPDATE capsule SET used = 'x'",
        "UPDATE capsule SET id = CAST(x'ff' AS TEXT)",
        "PRAGMA user_version=0",
    ],
)
def test_repair_mends_a_catalogue_that_sqlite_finds_intact(make_engine, damage):
    capsule_id = make_engine().store.put(b"kept")
    catalogue_of(engine := make_engine()).execute(damage)
    assert engine.call("doctor", {"repair": True}).exit_code == 0
    engine.store.pin("owner", [])
    engine.maintain(force=True)
    assert (engine.expand(capsule_id), engine.store.usage().entries) == (b"kept", 1)


def test_what_a_killed_writer_left_is_collected(core):
    capsule_id = core.store.put(b"named but never listed")
    catalogue_of(core).execute("DELETE FROM capsule")
    (draft := core.state.path / ".0123456789abcdef.tmp").touch()
    os.utime(draft, (0, 0))
    core.maintain(force=True)
    assert (core.expand(capsule_id), draft.exists()) == (b"named but never listed", False)
    assert core.store.collect(CacheSettings(ttl_days=0, min_recent=0)) == 1


def test_a_sync_tools_copies_are_not_taken_for_bodies(core):
    body = body_of(core, capsule_id := core.store.put(b"kept"))
    for number in range(9):
        body.with_stem(f"{body.stem} ({number})").write_bytes(body.read_bytes())
    assert (core.expand(capsule_id), core.store.put(b"kept")) == (b"kept", capsule_id)
    assert "with 0 damaged" in core.call("doctor", {"repair": True}).text


@pytest.fixture(params=["files", "memory"])
def any_store(request, make_engine):
    return make_engine(CAPSULE_CACHE_BACKEND=request.param).store


@pytest.fixture
def set_clock(monkeypatch):
    real = time.time
    return lambda days: monkeypatch.setattr(time, "time", lambda: real() + days * 86_400)


def test_after_the_clock_is_set_back_the_oldest_still_go_first(any_store, set_clock):
    set_clock(365)
    old = [any_store.put(b"old %d" % number) for number in range(4)]
    set_clock(0)
    new = [any_store.put(b"new %d" % number) for number in range(2)]
    any_store.collect(CacheSettings(max_entries=3, min_recent=0))
    assert set(any_store.sizes()) == {old[-1], *new}


def test_a_jump_of_the_clock_expires_nothing_for_a_week(any_store, set_clock):
    loose, pinned = any_store.put(b"loose"), any_store.put(b"pinned")
    any_store.pin("owner", [pinned])
    set_clock(365)
    later = any_store.put(b"later")
    any_store.collect(CacheSettings(min_recent=0))
    assert set(any_store.sizes()) == {loose, pinned, later}
    set_clock(373)
    any_store.collect(CacheSettings(min_recent=0))
    assert set(any_store.sizes()) == {later}


def test_the_state_folder_needs_no_hard_links(make_engine, monkeypatch):
    monkeypatch.delattr(os, "link")
    engine = make_engine(OmitSteps())
    assert engine.expand(engine.reduce(PAD, command="job", reader=("s", "")).capsule_id) == PAD.encode()


def test_purge_frees_a_full_disk(need, tmp_path):
    script = """
        mount -t tmpfs -o size=3m tmpfs "$CAPSULE_STATE" || exit 77
        head -c 900000 /dev/urandom | od -An -tx8 | capsule pipe | tail -n 1
        cat /dev/zero >"$CAPSULE_STATE/fill"
        capsule purge all --confirm && find "$CAPSULE_STATE" -name '*.zst'
    """
    environ = {**os.environ, "CAPSULE_STATE": str(tmp_path)}
    done = subprocess.run([need("unshare"), "-rm", "sh", "-c", script], env=environ, capture_output=True, text=True)
    if done.returncode == 77 or "unshare:" in done.stderr:
        pytest.skip("this user may not mount a file system")
    footer, report = done.stdout.splitlines()
    assert (done.returncode, "capsule expand" in footer, report[:19]) == (0, True, "Deleted: 1 capsules")


@pytest.mark.parametrize("header", [None, b"no database at all" * 9], ids=["sound", "damaged"])
def test_a_database_that_cannot_be_deleted_is_emptied_for_all_who_hold_it(make_engine, monkeypatch, header):
    """As on Windows while the server runs."""
    server, command = make_engine().state, make_engine().state
    schema, unlink = "CREATE TABLE note (text TEXT)", Path.unlink

    def refuse(path, **options):
        if path.name.startswith("notes.db"):
            raise PermissionError(32, "in use")
        unlink(path, **options)

    server.database("notes.db", schema).execute("INSERT INTO note VALUES ('private words')")
    if header:
        server.database("notes.db", schema).execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with (server.path / "notes.db").open("r+b") as file:
            file.write(header)
    monkeypatch.setattr(Path, "unlink", refuse)
    command.remove_database("notes.db")
    server.database("notes.db", schema).execute("INSERT INTO note VALUES ('new')")
    assert command.database("notes.db", schema).execute("SELECT * FROM note").fetchall() == [("new",)]
    assert not any(b"private words" in file.read_bytes() for file in server.path.glob("notes.db*"))


def test_a_plugins_area_expires_and_has_a_purge_scope_of_its_own(make_engine):
    class Drafts:
        @hookimpl
        def capsule_state_areas(self):
            return [StateArea(name="the drafts", scopes=("drafts",), files="drafts/*", days=2)]

    engine = make_engine(Drafts())
    for name in ("old", "new"):
        engine.state.write(f"drafts/{name}", b"")
    os.utime(engine.state.path / "drafts/old", (0, 0))
    engine.maintain(force=True)
    assert [path.name for path in engine.state.path.glob("drafts/*")] == ["new"]
    assert engine.call("purge", {"scope": "Drafts", "confirm": True}).text == "Deleted: the drafts."
    assert not any(engine.state.path.glob("drafts/*"))


def test_what_is_stored_while_a_purge_deletes_is_listed(core, monkeypatch):
    writer, sweep = FileStore(State(core.state.path)), Bodies.sweep_drafts
    monkeypatch.setattr(Bodies, "sweep_drafts", lambda *args, **named: (sweep(*args, **named), writer.put(b"late")))
    core.store.put(b"early")
    assert core.store.clear() == 1
    assert [b"".join(core.store.chunks(each)) for each in core.store.sizes()] == [b"late"]


def test_a_write_that_a_purge_overtakes_is_listed_with_its_origin(core, monkeypatch):
    purges, draft = [FileStore(State(core.state.path)).clear], Bodies.draft

    def overtaken(*args):
        while purges:
            purges.pop()()
        return draft(*args)

    monkeypatch.setattr(Bodies, "draft", overtaken)
    capsule_id = core.store.put(b"late", kind="note")
    assert [origin.kind for origin in core.store.origins(capsule_id)] == ["note"]
    assert core.store.usage().entries == 1
