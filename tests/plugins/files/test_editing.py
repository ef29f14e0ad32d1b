import hashlib
import json
import os
import stat
import subprocess
import sys

import pytest

from capsule_core import Caller, CapsuleError, Effect, Engine, PayloadError
from capsule_core.plugin import CacheSettings


@pytest.fixture
def edit(file):
    return lambda path, *ops, **payload: file(path, **{"operation": "edit", "ops": ops, **payload})


@pytest.fixture
def undo(file):
    return lambda done, **more: file(operation="undo", transaction_id=done.data["transaction_id"], confirm=True, **more)


def tree(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_each_edit_gives_the_baseline_of_the_next_without_repeating_the_file(file, edit, source):
    lines = source.read_text().splitlines()
    first = edit("app.py", ["l", 2, 2, "\tone\n\ttwo"], baseline_capsule_id=file("app.py").capsule_id)
    assert first.text.startswith(f"app.py: +2 -1 at 2-3; baseline {first.capsule_id}\ntransaction_id tx_")
    edit("./app.py", ["l", 3, 3, "\tTWO"], baseline_capsule_id=first.capsule_id.upper())
    assert source.read_text().splitlines() == [lines[0], "\tone", "\tTWO", *lines[2:]]


@pytest.mark.parametrize("cause", ["stale", "another path", "not a file capsule", "not in the store", "need baseline"])
def test_a_wrong_baseline_refuses_the_whole_transaction(file, engine, workspace, source, cause):
    (workspace / "first.txt").write_text("a\n")
    (workspace / "twin.py").write_bytes(source.read_bytes())
    baseline = {
        "stale": lambda: (file("app.py").capsule_id, source.write_text("x\n"))[0],
        "another path": lambda: file("twin.py").capsule_id,
        "not a file capsule": lambda: engine.store.put(source.read_bytes()),
        "not in the store": lambda: "cap_0123456789abcdef",
        "need baseline": lambda: None,
    }[cause]()
    before = tree(workspace)
    files = [
        {"path": "first.txt", "ops": [["e", "b\n"]]},
        {"path": "app.py", "ops": [["l", 1, 1, "x"]], "baseline_capsule_id": baseline},
    ]
    with pytest.raises(CapsuleError, match=cause):
        file(operation="edit", files=files)
    assert tree(workspace) == before


def test_expected_sha256_guards_a_text_edit(edit, source):
    digest = hashlib.sha256(source.read_bytes()).hexdigest()
    edit("app.py", ["e", "x"], expected_sha256=digest.upper())
    with pytest.raises(CapsuleError, match="has changed"):
        edit("app.py", ["e", "y"], expected_sha256=digest)
    assert source.read_text().endswith("\nx")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_the_mark_the_encoding_and_mixed_endings_survive(file, edit, workspace, encoding):
    path = workspace / "a"
    path.write_bytes("\ufeffone\r\ntwo\nthree".encode(encoding))
    edit("a", ["l", 1, 1, "één"], baseline_capsule_id=file("a").capsule_id)
    edit("a", ["p", "0\n"])
    assert path.read_bytes() == "\ufeff0\r\néén\r\ntwo\nthree".encode(encoding)


def test_a_legacy_encoding_survives_and_is_never_mixed_with_another(edit, workspace):
    path = workspace / "a"
    path.write_bytes(b"caf\xe9\nold\n")
    edit("a", ["r", "old", "new"])
    with pytest.raises(PayloadError, match="mix two encodings"):
        edit("a", ["r", "new", "thé"])
    with pytest.raises(PayloadError, match="cannot be written in cp1252"):
        edit("a", ["r", "new", "語"], encoding="cp1252")
    edit("a", ["r", "new", "thé"], encoding="cp1252")
    assert path.read_bytes() == b"caf\xe9\nth\xe9\n"


def test_mode_owner_and_links_survive_an_edit_and_its_undo(edit, undo, workspace, source):
    if os.geteuid() == 0:
        os.chown(source, 1234, 4321)
    source.chmod(0o751)
    os.utime(source, (1, 1))
    (workspace / "link").symlink_to("app.py")
    before = source.stat()
    done = edit("link", ["p", "# top\n"])
    assert source.read_text().startswith("# top\n")
    assert source.stat().st_mtime > 1
    undo(done)
    after = source.stat()
    assert (stat.S_IMODE(after.st_mode), after.st_uid, after.st_gid) == (0o751, before.st_uid, before.st_gid)
    assert (workspace / "link").is_symlink()


def test_a_read_only_file_is_edited_only_by_whoever_may_write_it(edit, source):
    source.chmod(0o444)
    if os.access(source, os.W_OK):
        edit("app.py", ["e", "x"])
    else:
        with pytest.raises(PayloadError, match="read-only"):
            edit("app.py", ["e", "x"])
    assert source.read_text().endswith("x") == os.access(source, os.W_OK)
    assert stat.S_IMODE(source.stat().st_mode) == 0o444


def test_undo_restores_every_file_and_removes_what_was_created(file, undo, workspace, source):
    before = tree(workspace)
    files = [{"path": "app.py", "ops": [["e", "x"]]}, {"path": "new/deep/b", "ops": [["e", "b"]], "create": True}]
    done = file(operation="edit", files=files)
    after = tree(workspace)
    assert after == {"app.py": before["app.py"] + b"x", "new": False, "new/deep": False, "new/deep/b": b"b"}
    undone = undo(done)
    assert tree(workspace) == before
    with pytest.raises(CapsuleError, match="already as it was"):
        undo(done)
    undo(undone)
    assert tree(workspace) == after


def test_undo_is_refused_whole_if_one_file_has_changed(file, undo, workspace):
    done = file(operation="edit", create=True, files=[{"path": name, "ops": [["e", "1"]]} for name in "ab"])
    (workspace / "b").write_text("mine")
    with pytest.raises(CapsuleError, match="b has changed since"):
        undo(done)
    assert tree(workspace) == {"a": b"1", "b": b"mine"}


def test_undo_needs_confirmation_and_its_error_gives_the_call(file, edit, engine, source):
    before = source.read_bytes()
    done = edit("app.py", ["e", "x"])
    with pytest.raises(PayloadError, match="Nothing was undone") as refusal:
        file(operation="undo", transaction_id=done.data["transaction_id"])
    call = json.loads(str(refusal.value).partition(" or ")[2])
    engine.call(call["action"], call["payload"])
    assert source.read_bytes() == before


def test_undo_outlasts_the_collector_but_not_a_purge(edit, undo, engine, source):
    before = source.read_bytes()
    done = edit("app.py", ["e", "x"])
    engine.store.collect(CacheSettings(max_entries=0, min_recent=0, ttl_days=0))
    undone = undo(done)
    assert source.read_bytes() == before
    engine.call("purge", {"scope": "capsules", "confirm": True})
    with pytest.raises(PayloadError, match="no transaction"):
        undo(undone)


def test_undo_from_another_workspace_is_refused(edit, undo, source, tmp_path_factory):
    with pytest.raises(PayloadError, match="outside the workspace"):
        undo(edit("app.py", ["e", "x"]), caller=Caller(cwd=tmp_path_factory.mktemp("other")))


def test_a_preview_writes_nothing_and_is_the_patch_of_the_edit(file, edit, workspace, source, need):
    ops = [["r", "task_7(", "job_7("], ["e", "end"]]
    before, expected = tree(workspace), source.read_bytes().replace(b"task_7(", b"job_7(") + b"end"
    preview = edit("app.py", *ops, operation="preview", caller=Caller(allowed=Effect.READ))
    assert tree(workspace) == before
    subprocess.run([need("git"), "apply"], input=preview.text.encode(), check=True)
    assert source.read_bytes() == expected


def test_an_edit_that_changes_nothing_leaves_the_file_untouched(edit, source):
    inode = source.stat().st_ino
    assert edit("app.py", ["r", "task_7(", "task_7("]).data["transaction_id"] is None
    assert source.stat().st_ino == inode


def test_a_failed_verification_gives_its_status_and_leaves_the_edit(edit, source):
    compiles = {"command": sys.executable, "args": ["-c", "compile(open('app.py').read(), 'app.py', 'exec')"]}
    assert edit("app.py", ["e", "x = 1\n"], verify=[compiles]).exit_code == 0
    result = edit("app.py", ["e", "def (\n"], verify=[compiles, {"command": "echo later"}])
    assert result.exit_code == 1
    assert "SyntaxError" in result.text
    assert "echo later [skipped]" in result.text
    assert source.read_text().endswith("def (\n")


def test_a_check_that_cannot_start_loses_neither_the_edit_nor_other_checks(edit, source):
    checks = [{"command": "true", "cwd": "gone"}, {"command": "exit 3"}, {"command": "true"}]
    result = edit("app.py", ["e", "x"], verify=checks, verify_stop_on_failure=False)
    assert [check["exit_code"] for check in result.data["verify"]] == [1, 3, 0]
    assert result.data["transaction_id"] in result.text


@pytest.mark.parametrize(
    ("allowed", "more"), [(Effect.READ, {}), (Effect.ALL & ~Effect.EXECUTE, {"verify": [{"command": "true"}]})]
)
def test_an_edit_needs_the_right_to_write_and_verify_to_execute(edit, source, allowed, more):
    with pytest.raises(PayloadError, match="rights"):
        edit("app.py", ["e", "x"], caller=Caller(allowed=allowed), **more)
    assert not source.read_text().endswith("x")


def test_a_secret_is_edited_without_leaving_a_copy(edit, undo, engine, workspace):
    (workspace / ".env").write_text("TOKEN=FAKE-1\n")
    done = edit(".env", ["r", "FAKE-1", "FAKE-2"])
    assert "no undo" in done.text
    assert tree(workspace) == {".env": b"TOKEN=FAKE-2\n"}
    assert engine.store.usage().entries == 0
    assert not any(b"FAKE" in data for data in tree(engine.state.path).values() if data)
    with pytest.raises(PayloadError, match="no copy was kept"):
        undo(done)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({"path": "gone", "ops": [["e", "x"]]}, "set create to true"),
        ({"path": "binary", "ops": [["e", "x"]]}, "binary"),
        ({"path": "out/new", "ops": [["e", "x"]], "create": True}, "outside the workspace"),
        ({"path": "app.py/x", "ops": [["e", "x"]], "create": True}, "Not a directory"),
        ({"path": "app.py", "ops": [["e", "\ud800"]]}, "cannot be written"),
        ({"path": "app.py", "ops": ["e", "x"]}, "in a list of ops"),
        ({"path": "app.py"}, "needs path and ops"),
        ({"path": "app.py", "ops": [["e", "x"]], "operation": "read"}, "need operation edit"),
        ({"files": [{"path": path, "ops": [["e", "x"]]} for path in ("app.py", "./app.py")]}, "named twice"),
        ({"files": [{"path": path, "ops": [["e", "x"]]} for path in ("a", "a/b")], "create": True}, "Nothing was"),
        ({"files": [{"path": str(n), "ops": [["e", "x"]]} for n in range(5001)]}, "at most 5,000"),
        ({"path": "app.py", "ops": [["e", "x"]], "verify": [{"command": "true"}] * 9}, "at most 8"),
        ({"operation": "undo", "transaction_id": "../../key", "confirm": True}, "no transaction"),
    ],
)
def test_a_bad_edit_names_its_cause_and_changes_nothing(engine, workspace, source, payload, cause):
    (workspace / "binary").write_bytes(b"\0\1")
    (workspace / "out").symlink_to("../elsewhere")
    before = tree(workspace.parent)
    with pytest.raises(CapsuleError, match=cause):
        engine.call("file", {"operation": "edit", **payload})
    assert tree(workspace.parent) == before


def test_without_a_state_folder_nothing_is_written(source):
    before = source.read_bytes()
    with pytest.raises(CapsuleError, match="Nothing was written"):
        Engine(source / "state").call("file", {"operation": "edit", "path": "app.py", "ops": [["e", "x"]]})
    assert source.read_bytes() == before


def test_a_first_line_copied_with_its_byte_order_mark_does_not_double_it(file, workspace):
    (workspace / "a.txt").write_bytes(b"\xef\xbb\xbfa\n")
    file("a.txt", operation="edit", ops=[["r", "a", "\ufeffb"]])
    assert (workspace / "a.txt").read_bytes() == b"\xef\xbb\xbfb\n"


@pytest.mark.parametrize(
    ("paths", "text", "cause"),
    [(["a", "a/b"], "x", "cannot both be files"), (["a/"], "x", "names a folder"), (["a"], "\0", "NUL")],
)
def test_an_edit_that_would_not_give_the_files_meant_writes_nothing(file, workspace, paths, text, cause):
    with pytest.raises(PayloadError, match=cause):
        file(operation="edit", create=True, files=[{"path": path, "ops": [["e", text]]} for path in paths])
    assert not list(workspace.iterdir())


def test_a_check_may_be_a_plain_shell_line(file, workspace):
    result = file("a", operation="edit", create=True, ops=[["e", "made"]], verify=["cat a; exit 3"])
    assert (result.exit_code, "made\n[exit 3]" in result.text) == (3, True)


def test_a_long_check_is_named_by_its_start_and_marked_as_cut(file, workspace):
    result = file("a", operation="edit", create=True, ops=[["e", "x"]], verify=[f"true {'x' * 100}"])
    assert f"verify: true {'x' * 75}…\n" in result.text


@pytest.mark.parametrize(
    "name, before, op, reported",
    [
        ("a.py", "\ufeffx = 1\r\ndef f():\r\n    pass\r\n", ["d", ":"], "expected ':' (line 2)"),
        ("a.json", '{"a": 1}', ["r", "1", "1,"], "line 1"),
        ("a.TOML", "a = 1\n", ["e", "a = 2\n"], "line 2"),
        ("a.py", "x = 1\n", ["r", "1", "2"], None),
        ("a.json", '// not JSON to begin with\n{"a": 1}', ["r", "1", "2"], None),
    ],
)
def test_an_edit_that_breaks_the_syntax_is_made_and_says_so(engine, workspace, name, before, op, reported):
    (workspace / name).write_bytes(before.encode())
    text = engine.call("file", {"operation": "edit", "path": name, "ops": [op]}).text
    assert (workspace / name).read_bytes() != before.encode()
    assert (f"{name} no longer parses" in text and reported in text) if reported else "parses" not in text
