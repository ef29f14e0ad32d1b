"""A model reaches only its own project's accounts and logs. A person reaches all."""

import json
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from capsule_core import Caller, PayloadError, Reader, UnknownCapsuleError
from capsule_core.events import Prompt
from tests.plugins.hosts import log_rows as rows


@pytest.fixture
def ours(workspace, need):
    for command in (["init"], ["commit", "--allow-empty", "-m", "first"], ["worktree", "add", "../tree"]):
        subprocess.run([need("git"), "-c", "user.name=a", "-c", "user.email=a@example.com", *command], check=True)
    return workspace


@pytest.fixture
def theirs(tmp_path):
    (tmp_path / "theirs").mkdir()
    return tmp_path / "theirs"


@pytest.fixture
def as_agent(capsule):
    return lambda *args: capsule(*args, env={**os.environ, "CLAUDECODE": "1"})


def store_view(engine, folder):
    return engine.reduce(f"made in {folder}\n" * 500, command="tool", cwd=folder, max_chars=300).capsule_id


def write_log(name, *folders):
    log = Path.home() / f".claude/projects/any/{name}.jsonl"
    for key, folder in enumerate(folders):
        rows.append(log, rows.claude_reply(str(key), rows.claude_call(str(key), "Bash", command="ls")))
        rows.append(log, {**rows.claude_result(str(key), "a.py"), "cwd": str(folder)})
    return log


def test_the_accounts_cover_the_project_with_its_worktrees_even_once_they_are_gone(engine, ours, theirs):
    (ours / "src").mkdir()
    own = {store_view(engine, folder) for folder in (ours, ours / "src", ours.with_name("tree"))}
    other = store_view(engine, theirs)
    shutil.rmtree(ours.with_name("tree"))
    for action, payload in [("stats", {"recent": 9}), ("gain", {"history": True}), ("insight", {})]:
        result = engine.call(action, payload, caller=Caller(project=ours))
        assert (result.data["results"], engine.call(action, payload).data["results"]) == (3, 4)
        assert not [each for each in (other, str(theirs)) if each in result.text + json.dumps(result.data)]
    stats = engine.call("stats", {"recent": 9}, caller=Caller(project=ours)).data
    assert ({each["capsule_id"] for each in stats["recent"]}, stats["capsules"]) == (own, 3)
    assert engine.call("gain", {"project": str(theirs)}, caller=Caller(project=ours)).data["results"] == 0


def test_a_model_purges_only_its_own_project_s_history(engine, ours, theirs):
    for folder in (ours, theirs):
        store_view(engine, folder)
        engine.notify(Prompt(host="claude", reader=Reader(folder.name), cwd=folder, text="Fix the login test"))
    engine.call("purge", {"scope": "history", "confirm": True}, caller=Caller(project=ours))
    for project, left in [(ours, 0), (theirs, 1), (None, 1)]:
        data = engine.call("insight", caller=Caller(project=project)).data
        assert (data["results"], data["controls"]["controls"]["tasks"]) == (left, left)


def test_in_an_agent_s_shell_another_project_s_id_is_unknown(engine, ours, theirs, capsule, as_agent):
    own, other = store_view(engine, ours), store_view(engine, theirs)
    for words in (["explain"], ["expand"], ["expand", "--raw"]):
        assert "made in" in as_agent(*words, own).stdout and "made in" in capsule(*words, other).stdout
        refused = as_agent(*words, other)
        assert (refused.returncode, refused.stdout) == (1, "")


def test_an_id_with_no_recorded_owner_belongs_to_the_project_that_was_shown_its_view(engine, ours, theirs):
    capsule_id = store_view(engine, ours.with_name("elsewhere"))
    with sqlite3.connect(engine.state.path / "accounts.sqlite") as accounts:
        accounts.execute("UPDATE entries SET folder = ?", [str(ours.with_name("tree"))])
    engine.charge("text", reason="expand", kind="expansion", cwd=theirs, capsule_id=capsule_id)
    assert engine.within(ours).expand(capsule_id).startswith(b"made in")
    with pytest.raises(UnknownCapsuleError):
        engine.within(theirs).expand(capsule_id)


def test_only_the_project_s_logs_are_read(engine, ours, theirs, capsule, as_agent):
    write_log("own", ours.with_name("tree"), theirs)
    other, caller = write_log("other", theirs), Caller(project=ours)
    assert engine.call("insight", {"deep": True}, caller=caller).data["files"]["found"] == 1
    assert list(engine.call("gain", {"what_if": True}, caller=caller).data["by_project"]) == [str(ours)]
    for payload in ({"session": "other"}, {"session_file": str(other), "compaction": True}):
        with pytest.raises(PayloadError, match=r"No log has|no log of this project"):
            engine.call("insight", payload, caller=caller)
    assert "Read 1 of 1 log" in as_agent("audit").stdout and "Read 2 of 2 logs" in capsule("audit").stdout
    assert (as_agent("audit", other).returncode, capsule("audit", other).returncode) == (1, 0)
