import concurrent.futures
import os
import pty
import random
import signal
import subprocess
import sys

import pytest

from capsule_core import Caller, CapsuleError, Engine, PayloadError, hookimpl
from capsule_plugins.project.index import scanning, sources
from capsule_plugins.project.language import Language, Outline

from .conftest import SHOP, padding


def counts(result):
    return tuple(result.data[key] for key in ("parsed", "reused", "removed"))


def test_only_changed_files_are_parsed_again_also_by_another_process(shop, write, project, capsule):
    assert project("status").data["state"] == "absent"
    assert counts(project("scan")) == (10, 0, 0)
    assert "0 parsed, 10 reused" in capsule("project", "scan").stdout
    write({"shop/mail.py": "def post_parcel(): pass\n", "shop/cart.py": SHOP["shop/cart.py"]})
    (shop / "README.md").unlink()
    assert (project("status").data["state"], project("status").data["pending"]) == ("stale", 2)
    assert "1 parsed, 8 reused, 1 removed" in capsule("project", "scan").stdout
    assert project("status").data["state"] == "fresh"
    assert project("query", "parcel").data["files"][0] == "shop/mail.py"
    assert project("query", "refund").data["files"] == []


def test_files_written_just_before_a_scan_are_fresh_after_it(workspace, project):
    (workspace / "a.py").write_text("x = 1\n")
    (workspace / "b.bin").write_bytes(b"\0")
    project("scan")
    assert project("status").data["state"] == "fresh"


def test_a_time_in_the_far_future_does_not_fail_the_scan(workspace, project):
    (workspace / "a.py").write_text("x = 1\n")
    os.utime(workspace / "a.py", (10**10, 10**10))
    assert counts(project("scan")) == (1, 0, 0)


def disguise_an_edit(path, old, new):
    status = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("by_variable", [False, True])
def test_hash_validation_sees_an_edit_that_kept_size_and_time(shop, project, monkeypatch, by_variable):
    project("scan")
    disguise_an_edit(shop / "shop/mail.py", "newsletter", "postalcard")
    assert counts(project("scan")) == (0, 10, 0)
    if by_variable:
        monkeypatch.setenv("CAPSULE_PROJECT_FAST_CACHE", "0")
    assert project("status", fast_cache=None if by_variable else False).data["state"] == "stale"
    assert counts(project("scan", fast_cache=None if by_variable else False)) == (1, 9, 0)


def test_lines_are_never_shown_from_an_outdated_index(shop, project):
    project("scan")
    disguise_an_edit(shop / "shop/money.py", "VAT_RATE = 0.2", "\n\n\n\n\n\n\n\nV = 20")
    assert ["shop/money.py", 12, 14] in project("query", "round_cents").data["spans"]


def test_an_edit_within_one_tick_of_the_clock_is_seen(workspace, project, monkeypatch):
    monkeypatch.setattr(scanning, "_CLOCK_STEP_NS", 3600 * 10**9)
    (workspace / "a.txt").write_text("apple\n")
    project("scan")
    disguise_an_edit(workspace / "a.txt", "apple", "mango")
    assert project("query", "mango").data["files"] == ["a.txt"]


def test_an_index_kept_up_through_many_edits_answers_as_a_new_one(write, workspace, project, tmp_path):
    choose, words = random.Random(1), ["amber", "birch", "cedar", "delta", "ember", "fjord"]
    for step in range(70):
        path = f"m{choose.randrange(25)}.py"
        if choose.random() < 0.2:
            (workspace / path).unlink(missing_ok=True)
        else:
            name, other = "_".join(choose.sample(words, 2)), choose.randrange(25)
            write({path: f"import m{other}\ndef {name}():\n    return {choose.choice(words)}\n{padding('x', 5)}"})
        project("scan")
        if step % 23 == 0:
            payload = {"query": "amber cedar", "max_tokens": 400}
            assert project("query", **payload).text == Engine(tmp_path / str(step)).call("project", payload).text


def test_bad_files_are_counted_and_do_not_fail_the_scan(write, workspace, project):
    write(
        {
            "blob.py": b"\x89\0\1",
            "wide.py": "x = 1\n".encode("utf-16"),
            "bundle.js": "var a=1;" * 2000,
            "huge.py": "x = 1\n" * 400_000,
            "broken.py": "def (:\n  salvage_this ]]\n",
            "deep.js": "{" * 1500 + "\n" * 10 + "}" * 1500,
            "new\nline.py": "",
            ".gitignore": "built/\n",
            "built/x.py": "",
        }
    )
    (workspace / "loop").symlink_to(".")
    os.mkfifo(workspace / "pipe.py")
    result = project("scan")
    reasons = ["binary", "UTF-16", "minified", "huge", "odd name", "ignored", "link", "special"]
    assert result.data["skipped"] == dict.fromkeys(reasons, 1) == project("scan").data["skipped"]
    assert result.data["unparsable"] == 2
    assert "1 binary" in result.text
    assert project("query", "salvage").data["files"] == ["broken.py"]


def test_files_that_change_during_a_scan_are_counted_and_read_next_time(write, workspace, project, monkeypatch):
    write({f"f{n:02}.txt": "steady\n" for n in range(60)})
    growing, real_fstat = workspace / "f50.txt", os.fstat

    def fstat_then_append(descriptor):
        status = real_fstat(descriptor)
        if status.st_ino == growing.stat().st_ino:
            with growing.open("a") as stream:
                stream.write("latecomer\n")
        return status

    with monkeypatch.context() as patch:
        patch.setattr(sources.os, "fstat", fstat_then_append)
        caller = Caller(progress=lambda *_: (workspace / "f59.txt").unlink(missing_ok=True))
        assert project("scan", caller=caller).data["skipped"] == {"changing": 2}
    assert project("query", "latecomer").data["files"] == ["f50.txt"]


def test_a_cancelled_scan_goes_on_from_its_last_batch(write, project, monkeypatch):
    monkeypatch.setattr(scanning, "BATCH_FILES", 25)
    write({f"f{n}.py": f"def f{n}(): pass\n" for n in range(100)})
    caller = Caller(progress=lambda label, done, total: (done, total) == (60, 100) and caller.cancelled.set())
    with pytest.raises(CapsuleError, match="interrupted"):
        project("scan", caller=caller)
    assert project("status").data["state"] == "interrupted"
    assert counts(project("scan")) == (50, 50, 0)


STALLING = """
import signal, sys, time
from capsule_cli.main import main
from capsule_plugins.project.index import scanning
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
scanning.BATCH_FILES = 25
read = scanning.read_source
scanning.read_source = lambda root, path: time.sleep(100 if path == "f070.py" else 0.01) or read(root, path)
sys.exit(main())
"""


def test_a_terminal_shows_progress_and_ctrl_c_keeps_what_was_done(write, project):
    write({f"f{n:03}.py": f"def f{n}(): pass\n" for n in range(100)})
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", STALLING, "project", "scan"]
    environ = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environ) as child:
        os.close(terminal)
        shown = b""
        while b"60/100" not in shown and b"60%" not in shown:
            shown += os.read(screen, 4096)
        child.send_signal(signal.SIGINT)
        assert child.wait(30) != 0
    os.close(screen)
    assert b"Indexing" in shown
    assert counts(project("scan")) == (50, 50, 0)


def test_simultaneous_first_calls_index_each_file_once(shop, project):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: project("scan").data["parsed"], range(4))) == [0, 0, 0, 10]


@pytest.mark.parametrize(
    "damage", [lambda data: b"junk" * 2000, lambda data: data.replace(b"\x28\xb5\x2f\xfd", b"junk")]
)
def test_a_damaged_index_is_rebuilt(shop, capsule, private_world, damage):
    capsule("project", "scan")
    (file,) = (private_world / "state/projects").glob("*.sqlite")
    file.write_bytes(damage(file.read_bytes()))
    assert "10 parsed" in capsule("project", "scan").stdout


def test_without_a_writable_state_a_query_answers_and_shows_no_id(shop, tmp_path):
    (tmp_path / "file").touch()
    engine = Engine(tmp_path / "file/state")
    text = engine.call("project", {"query": "round_cents"}).text
    assert "def round_cents" in text
    assert "cap_" not in text
    assert engine.call("project", "scan").data["parsed"] == 0


def test_too_many_files_are_refused_before_any_is_read(shop, project, monkeypatch):
    monkeypatch.setenv("CAPSULE_PROJECT_SCAN_MAX_FILES", "5")
    with pytest.raises(PayloadError, match="narrower root"):
        project("scan")


def test_a_new_version_of_a_language_has_only_its_own_files_indexed_again(shop, write, private_world):
    write({"a.RECIPE": "stew\n"})

    def scan(version):
        class Recipes:
            @hookimpl(optionalhook=True)
            def capsule_languages(self):
                return [Language("recipe", (".recipe",), lambda source: Outline(), version=version)]

        return Engine(private_world / "state", plugins=[Recipes()]).call("project", "scan").data["parsed"]

    assert [scan(1), scan(1), scan(2), scan(2)] == [11, 0, 1, 0]
