import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from capsule_core.events import Start
from capsule_plugins.files import journal
from tests.cli.support import wait_until
from tests.plugins.files.test_editing import tree

FILES = [{"path": path, "ops": [["e", "+"]]} for path in ("a", "b", "new/c")]
EDIT = {"operation": "edit", "create": True, "files": FILES}
HALF_WAY = -1
BEFORE = {"a": b"a", "b": b"b"}
AFTER = {"a": b"a+", "b": b"b+", "new": False, "new/c": b"+"}


def editor(mishap, step=0, payloads=(EDIT,)):
    argv = [sys.executable, Path(__file__).with_name("editor.py"), mishap, str(step), json.dumps(payloads)]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def suffer(mishap, step, workspace):
    shutil.rmtree(workspace / "new", ignore_errors=True)
    for name, data in BEFORE.items():
        (workspace / name).write_bytes(data)
    process = editor(mishap, step)
    streams = process.communicate()
    return subprocess.CompletedProcess(mishap, process.returncode, *streams)


def test_a_kill_at_any_step_leaves_all_files_changed_or_none(engine, workspace):
    outcomes, torn = [], 0
    for step in range(1, int(suffer("none", 0, workspace).stdout) + 1):
        assert suffer("power cut", step, workspace).returncode == -signal.SIGKILL
        torn += (tree(workspace)["a"], tree(workspace)["b"]) == (b"a+", b"b")
        engine.call("file", "a")
        outcomes.append([BEFORE, AFTER].index(tree(workspace)))
    assert torn
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


def test_a_killed_edit_is_rolled_back_without_a_further_call(engine, workspace):
    assert suffer("kill", HALF_WAY, workspace).returncode == -signal.SIGKILL
    wait_until(lambda: not journal.pending(engine.state))
    assert tree(workspace) == BEFORE


def test_doctor_reports_an_unfinished_edit_and_a_new_conversation_rolls_it_back(engine, workspace):
    suffer("power cut", HALF_WAY, workspace)
    checks = journal.AREA.check(engine, False)
    assert any("unfinished edit" in check.detail and check.fix for check in checks)
    engine.notify(Start(host="test", reader=None, cwd=workspace))
    assert tree(workspace) == BEFORE


def test_recovery_never_overwrites_what_was_saved_after_the_crash(engine, workspace):
    suffer("power cut", HALF_WAY, workspace)
    (workspace / "a").write_text("later work")
    text = engine.call("file", "b").text
    (kept,) = workspace.glob(".capsule-*")
    assert "was rolled back" in text
    assert str(kept) in text
    assert tree(workspace) == {"a": b"later work", "b": b"b", kept.name: b"a"}


def test_an_error_half_way_puts_the_first_file_back(workspace):
    assert "Nothing was written" in suffer("error", HALF_WAY, workspace).stderr
    assert tree(workspace) == BEFORE


def test_a_full_disk_changes_nothing(workspace):
    before = {"a": b"a", "b": b"b" * 2_000_000}
    for name, data in before.items():
        (workspace / name).write_bytes(data)
    assert "Nothing was written: [Errno 27] File too large" in editor("full disk").communicate()[1]
    assert tree(workspace) == before


def test_a_program_that_writes_at_the_last_moment_keeps_its_change(workspace):
    assert "another program changed" in suffer("rival", HALF_WAY, workspace).stderr
    assert tree(workspace) == {"a": b"a", "b": b"rival"}


def test_concurrent_editors_lose_no_change(workspace):
    def appending(line):
        return {"operation": "edit", "create": True, "files": [{"path": path, "ops": [["e", line]]} for path in "ab"]}

    lines = [[f"{name} {n}\n" for n in range(10)] for name in "xyz"]
    editors = [editor("none", 0, list(map(appending, own))) for own in lines]
    assert [each.communicate()[1] for each in editors] == [""] * 3
    assert tree(workspace)["a"] == tree(workspace)["b"]
    assert sorted((workspace / "a").read_text().splitlines(keepends=True)) == [line for own in lines for line in own]


def test_of_editors_with_one_baseline_exactly_one_wins(engine, workspace):
    (workspace / "a").write_text("old\n")
    edit = {"operation": "edit", "path": "a", "baseline_capsule_id": engine.call("file", "a").capsule_id}
    editors = {name: editor("none", 0, [{**edit, "ops": [["l", 1, 1, name]]}]) for name in "xyz"}
    winners = [f"{name}\n" for name, each in editors.items() if "is stale" not in each.communicate()[1]]
    assert winners == [(workspace / "a").read_text()]
