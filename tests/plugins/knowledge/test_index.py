import contextlib
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from capsule_core import Caller, Engine, PayloadError, UnknownCapsuleError
from capsule_core.plugin import StoreError
from capsule_plugins.knowledge import plugin
from capsule_plugins.knowledge.index import action, database

KEY = "-----BEGIN PRIVATE KEY-----\n" + "QUJD" * 16 + "\n-----END PRIVATE KEY-----\n"


def names(found):
    return sorted(os.path.basename(hit["path"]) for hit in found)  # noqa: PTH119


def test_a_folder_skips_what_it_must_says_so_and_keeps_the_rest(engine, write, hits, workspace, files_holding):
    write(".gitignore", "*.log\n")
    for name in ("a.md", "sub/b.py", "run.log", "1/2/3/4/5/6/deep.md"):
        write(name, f"quokka {name}")
    write(".env", "quokka=hunter2secret"), write("notes.txt", f"quokka hunter2secret\n{KEY}")
    write("picture.png", b"\x89PNG\0quokka"), write("wide.txt", "quokka".encode("utf-16"))
    write("latin.txt", b"quokka ung\xfcltig")
    (workspace / "link.md").symlink_to("a.md")
    os.mkfifo(workspace / "pipe")
    result = engine.call("index", ".")
    assert names(hits("quokka", limit=50)) == ["a.md", "b.py", "latin.txt"]
    assert result.data["skipped"] == {
        "ignored": 1,
        "link": 1,
        "special": 1,
        "too deep": 1,
        "never-store list": 2,
        "binary or UTF-16": 2,
    }
    assert "wide.txt" in result.text and "max_depth is 5" in result.text
    assert "cannot be found: latin.txt. Save as UTF-8" in result.text
    assert ["UTF-8" in engine.call("index", name).text for name in ("latin.txt", "a.md")] == [True, False]
    assert not files_holding("hunter2secret")
    engine.call("index", {"path": ".", "respect_gitignore": False, "max_depth": 6})
    assert names(hits("quokka", limit=50)) == ["a.md", "b.py", "deep.md", "latin.txt", "run.log"]


@pytest.mark.parametrize(
    "fields, expected",
    [
        ({"extensions": ["md"]}, ["A.MD", "b.md"]),
        ({"extensions": ["*.PY"]}, ["c.py"]),
        ({"include": ["docs/**"], "exclude": ["*.py"]}, ["b.md"]),
    ],
)
def test_files_are_chosen_in_any_letter_case(engine, write, hits, fields, expected):
    for name in ("A.MD", "docs/b.md", "docs/c.py"):
        write(name, "quokka")
    engine.call("index", {"path": ".", **fields})
    assert names(hits("quokka")) == expected


def test_indexing_again_follows_edits_deletions_and_new_ignore_rules(engine, write, hits):
    files = [write(f"{name}.txt", f"quokka {name}") for name in ("same", "edited", "deleted", "ignored")]
    engine.call("index", ".")
    files[1].write_text("wombat"), files[2].unlink(), write(".gitignore", "ignored.txt\n.gitignore")
    data = engine.call("index", ".").data
    assert (data["indexed"], data["unchanged"], data["removed"]) == (1, 1, 2)
    assert (names(hits("quokka")), names(hits("wombat"))) == (["same.txt"], ["edited.txt"])


def test_paths_and_links_stay_in_the_workspace_unless_that_is_asked(engine, workspace, write, hits):
    (outside := workspace.parent / "outside.txt").write_text("quokka")
    (workspace / "link.txt").symlink_to(outside)
    (workspace / "harmless.txt").symlink_to(write(".env", "quokka=1"))
    for path, cause in [
        (str(outside), "outside the workspace"),
        ("link.txt", "by a link"),
        ("harmless.txt", "never-store"),
    ]:
        with pytest.raises(PayloadError, match=cause):
            engine.call("index", path)
    engine.call("index", {"path": ".", "follow_symlinks": True})
    assert hits("quokka") == []
    engine.call("index", {"path": str(outside), "root": str(workspace.parent)})
    assert names(hits("quokka")) == ["outside.txt"]


def test_a_page_is_indexed_as_markdown_and_a_template_as_source(engine, write, hits):
    page = write("page.HTML", "<!doctype html><nav>wombat</nav><h1>Zoo</h1><p>The <b>quokka</b> sleeps")
    write("part.html", "<div class='numbat'>{{ name }}</div>")
    engine.call("index", ".")
    (hit,) = hits("quokka")
    assert engine.expand(hit["capsule_id"]) == b"# Zoo\nThe quokka sleeps" and not hit["stale"]
    assert (hits("wombat"), names(hits("numbat"))) == ([], ["part.html"])
    page.write_text("other")
    assert "(file changed since indexed, as Markdown)" in engine.call("search", "quokka").text


def test_a_stored_output_is_redacted_first_and_keeps_its_line_numbers(engine, hits, files_holding):
    output = b"start\nPASSWORD=FAKE-654321\n" + b"step ok\n" * 200 + b"\x1b[31mquokka\x1b[0m failed\n"
    capsule_id = engine.store.put(output)
    engine.call("index", {"capsule_id": capsule_id, "title": "deploy --token=FAKE-123456"})
    (hit,) = hits("quokka")
    assert (hit["capsule_id"], hit["end_line"]) == (capsule_id, 203)
    assert "PASSWORD=[redacted]" in hits("password")[0]["snippet"]
    assert files_holding("654321") == files_holding("123456") == []


def test_batch_outputs_are_searched(engine, workspace, hits):
    result = engine.call("batch", {"commands": [{"command": "echo the quokka sleeps", "label": "zoo"}]})
    assert result.exit_code == 0
    assert [hit["snippet"] for hit in hits("quokka", kind="batch")] == ["the quokka sleeps"]


def test_the_collector_leaves_what_is_indexed_and_takes_what_no_longer_is(engine, write, monkeypatch, files_holding):
    for name in ("MAX_ENTRIES", "MIN_RECENT", "TTL_DAYS"):
        monkeypatch.setenv(f"CAPSULE_CACHE_{name}", "0")
    write("a.txt", "quokka")
    indexed, loose = engine.call("index", "a.txt").capsule_id, engine.store.put(b"loose")
    engine.maintain(force=True)
    assert engine.expand(indexed) == b"quokka"
    engine.call("index", {"path": "a.txt", "remove": True})
    engine.maintain(force=True)
    for capsule_id in (loose, indexed):
        with pytest.raises(UnknownCapsuleError):
            engine.expand(capsule_id)
    assert not files_holding("quokka")


def test_an_index_in_use_lives_on_and_an_idle_one_expires_but_for_its_notes(engine, hits, monkeypatch):
    for name in ("MAX_ENTRIES", "MIN_RECENT"):
        monkeypatch.setenv(f"CAPSULE_CACHE_{name}", "0")
    engine.call("index", {"content": "quokka text"}), engine.call("remember", "quokka note")
    start = time.time()
    for days, expected in [(80, 2), (160, 2), (260, 1)]:
        monkeypatch.setattr(time, "time", lambda days=days: start + days * 86_400)
        engine.maintain(force=True)
        found = hits("quokka")
        assert [engine.expand(hit["capsule_id"]).decode() for hit in found] == [hit["snippet"] for hit in found]
        assert len(found) == expected
    assert found[0]["kind"] == "memory"


def test_no_hit_names_a_purged_capsule(engine, hits, files_holding):
    one = engine.call("index", {"content": "quokka one"}).capsule_id
    engine.call("index", {"content": "quokka wombat"}), engine.call("remember", "quokka note")
    engine.call("purge", {"capsule_id": one, "confirm": True})
    assert sorted(hit["snippet"] for hit in hits("quokka")) == ["quokka note", "quokka wombat"]
    engine.call("purge", {"scope": "capsules", "confirm": True})
    assert not files_holding("wombat")
    assert [engine.expand(hit["capsule_id"]) for hit in hits("quokka")] == [b"quokka note"]
    engine.call("purge", {"scope": "index", "confirm": True})
    assert hits("quokka") == files_holding("quokka") == []


def test_a_purge_that_meets_a_busy_index_keeps_its_notes(engine, hits):
    engine.call("index", {"content": "quokka text"}), engine.call("remember", "quokka note")
    (index,) = database.Database.every(engine)
    index.db.execute("PRAGMA busy_timeout = 0")
    with contextlib.closing(sqlite3.connect(engine.state.path / index.file)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="try again"):
            engine.call("purge", {"scope": "capsules", "confirm": True})
    assert len(hits("quokka", kind="memory")) == 1


def test_a_large_folder_leaves_one_segment_to_search(engine, write, hits, monkeypatch):
    monkeypatch.setattr(action, "_FILES_WORTH_A_MERGE", 2)
    engine.call("index", {"content": "quokka"}), write("a.txt", "quokka"), write("b.txt", "quokka")
    engine.call("index", ".")
    (index,) = database.Database.every(engine)
    assert index.db.execute("SELECT count(DISTINCT segid) FROM passage_idx").fetchone() == (1,)
    assert len(hits("quokka")) == 3


def test_too_many_files_are_refused_before_any_is_indexed(engine, write, hits):
    for number in range(3):
        write(f"{number}.txt", "quokka")
    with pytest.raises(PayloadError, match=r"more than 2 files.*Raise max_files"):
        engine.call("index", {"path": ".", "max_files": 2})
    assert hits("quokka") == []


def test_a_full_index_keeps_what_it_has_and_old_outputs_give_way(engine, write, hits, monkeypatch):
    monkeypatch.setenv("CAPSULE_INDEX_MAX_DOCUMENTS", "2")
    monkeypatch.setattr(database, "_MOST_AUTOMATIC", 2)
    for number in range(3):
        write(f"{number}.txt", "quokka")
        engine.call("index", {"capsule_id": engine.store.put(f"wombat {number}".encode())})
    result = engine.call("index", ".")
    assert result.exit_code == 1 and "Stopped at 2.txt" in result.text and "index.max_documents" in result.text
    assert names(hits("quokka")) == ["0.txt", "1.txt"]
    assert sorted(hit["snippet"] for hit in hits("wombat")) == ["wombat 1", "wombat 2"]


def test_a_cancelled_call_stops_and_keeps_what_it_has_read(engine, write):
    for number in range(5):
        write(f"{number}.txt", "quokka")
    caller = Caller(progress=lambda label, done, total: done == 1 and caller.cancelled.set())
    result = engine.call("index", ".", caller=caller)
    assert (result.exit_code, result.data["indexed"]) == (1, 2) and "Cancelled" in result.text


def test_writers_side_by_side_lose_nothing(engine, hits):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: engine.call("index", {"content": f"quokka {number}"}), range(18)))
    assert len(hits("quokka", limit=50)) == 18


def test_a_damaged_index_names_its_repair(engine, hits):
    engine.call("index", {"content": "quokka"})
    (file,) = engine.state.path.glob("knowledge/index-*.db")
    engine.state.remove_database(f"knowledge/{file.name}")
    file.write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match="doctor --repair"):
        hits("quokka")
    alone = Engine(engine.state.path, plugins=[plugin], installed_plugins=False)
    assert "FAIL index" in alone.call("doctor").text
    alone.call("doctor", {"repair": True})
    assert hits("quokka") == [] and file.with_suffix(".damaged").exists()


@pytest.mark.parametrize(
    "payload, cause",
    [
        ({}, "exactly one of"),
        ({"path": ".", "content": "x"}, "exactly one of"),
        ({"path": "missing.md"}, "does not exist"),
        ({"content": " "}, "empty"),
        ({"content": KEY}, "private key"),
        ({"content": "x" * 101}, "index.max_file_bytes"),
        ({"path": ".", "include": ["!"]}, "gitignore patterns"),
        ({"source": "nothing", "remove": True}, "not in this project's index"),
    ],
)
def test_a_bad_call_names_its_cause(engine, workspace, monkeypatch, payload, cause):
    monkeypatch.setenv("CAPSULE_INDEX_MAX_FILE_BYTES", "100" if cause.startswith("index.") else "1000")
    with pytest.raises(PayloadError, match=cause):
        engine.call("index", payload)


def test_a_file_that_the_host_refuses_is_neither_indexed_nor_stored(engine, write, hits):
    write("open.md", "quokka one"), write("closed.md", "quokka two")

    def refusals(effect, subjects):
        return {each: "a rule denies it" for each in subjects if str(each).endswith("closed.md")}

    assert "1 refused by the host" in engine.call("index", ".", caller=Caller(refusals=refusals)).text
    assert [hit["snippet"] for hit in hits("quokka")] == ["quokka one"] and engine.store.usage().entries == 1
