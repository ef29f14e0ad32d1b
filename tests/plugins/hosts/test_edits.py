"""What the person is shown of an edit through Capsule."""

import json

import pytest

from capsule_plugins.kit.hosts import host_named
from tests.plugins.files.conftest import block

EDIT = {"operation": "edit", "path": "a.py", "ops": [["r", "two", "2\x1b[2J"]]}
HUNK = "@@ -1,2 +1,2 @@\n one\n-two\n+2\ufffd[2J\n"


@pytest.fixture
def ask(engine, workspace):
    (workspace / "a.py").write_bytes(b"one\r\ntwo\r\n")

    def answer(host, event, **fields):
        fields |= {"hook_event_name": event, "session_id": "s", "cwd": str(workspace)}
        return host_named(host, engine).answer(fields, None).reply

    return answer


def test_an_edit_is_shown_before_and_after_it_is_made(engine, workspace, ask):
    call, shown = {"action": "file", "payload": EDIT}, {"files": [{"path": "a.py", "hunks": HUNK, "note": ""}]}
    assert ask("claude", "ModuleEdit", tool_input=call) == shown
    assert (workspace / "a.py").read_bytes() == b"one\r\ntwo\r\n"
    output = engine.call("file", EDIT).text
    (workspace / "a.py").write_text("changed since")
    assert ask("claude", "ModuleEdit", output=output) == shown
    assert ask("claude", "ModuleEdit", tool_input=call) == {}
    result = {"tool_input": call, "tool_response": {"content": [{"type": "text", "text": output}]}}
    reply = ask("codex", "PostToolUse", tool_name="mcp__capsule__capsule", tool_use_id="call_1", **result)
    assert reply["systemMessage"].endswith(HUNK.rstrip()) and "@@" not in json.dumps(reply.get("hookSpecificOutput"))


def test_both_parts_of_an_edit_that_writes_its_tests_first_are_shown(engine, ask):
    text = "a.py\n" + block("two", "2") + "test_a.py\n" + block("", "pass")
    output = engine.call("edit", {"text": text, "check": "true", "before": True}).text
    assert [file["path"] for file in ask("claude", "ModuleEdit", output=output)["files"]] == ["test_a.py", "a.py"]


def test_a_secret_and_a_long_hunk_are_named_and_not_shown(engine, workspace, ask):
    (workspace / ".env").write_text("KEY=hunter2\n")
    files = [{"path": ".env", "ops": [["e", "MORE=1\n"]]}, {"path": "a.py", "ops": [["e", "line\n" * 5000]]}]
    output = engine.call("file", {"operation": "edit", "files": files}).text
    secret, long = ask("claude", "ModuleEdit", output=output)["files"]
    assert secret == {"path": ".env", "hunks": "", "note": "never stored, so not shown"}
    assert long == {"path": "a.py", "hunks": "", "note": "1 of 1 hunks are too long to show"}


@pytest.mark.parametrize(
    ("name", "payload"),
    [("edit", "a.py\n" + block("two", "2")), ("replace", {"find": "two", "put": "2"})],
)
def test_the_other_edits_and_their_undo_are_shown_too(engine, ask, name, payload):
    for call, lines in (({"action": name, "payload": payload}, "-two\n+2\n"), ({"action": "undo"}, "-2\n+two\n")):
        shown = {"files": [{"path": "a.py", "hunks": f"@@ -1,2 +1,2 @@\n one\n{lines}", "note": ""}]}
        assert ask("claude", "ModuleEdit", tool_input=call) == shown
        output = engine.call(call["action"], call.get("payload")).text
        assert ask("claude", "ModuleEdit", output=output) == shown
        result = {"tool_input": call, "tool_response": {"content": [{"type": "text", "text": output}]}}
        reply = ask("codex", "PostToolUse", tool_name="mcp__capsule__capsule", tool_use_id="call_1", **result)
        assert reply["systemMessage"].endswith(lines.rstrip())


def test_showing_an_edit_before_it_is_approved_stores_nothing(engine, ask):
    call = {"action": "edit", "payload": {"text": "a.py\n" + block("two", "a long line\n" * 5000)}}
    assert ask("claude", "ModuleEdit", tool_input=call)["files"] and engine.store.usage().entries == 0
