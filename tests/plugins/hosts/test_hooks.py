"""The hosts' events and Capsule's answers, without the hosts."""

import hashlib
import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_core import Engine, Reader, hookimpl, recovery_id
from capsule_core.events import AfterTool, BeforeTool, PlanItem, Prompt, Reply, Start
from capsule_plugins.hosts.claude import limits as claude_limits
from capsule_plugins.hosts.claude import tools as claude_tools
from capsule_plugins.hosts.claude import trap
from capsule_plugins.hosts.codex import tools as codex_tools
from tests.plugins.hosts.log_rows import append, codex_item
from tests.plugins.hosts.replay import Replay
from tests.plugins.hosts.scenes import NOISE, SOURCE

NUMBERED = "\n".join(f"{number}\t{line}" for number, line in enumerate(SOURCE.split("\n"), 1))


class Listener:
    def __init__(self):
        self.events, self.receipts, self.reply = [], [], None

    @hookimpl
    def capsule_event(self, event):
        self.events.append(event)
        return self.reply

    @hookimpl
    def capsule_receipt(self, receipt):
        self.receipts += [receipt] if receipt.kind in ("view", "pass") else []


@pytest.fixture
def listener():
    return Listener()


@pytest.fixture
def engine(private_world, listener, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR", "0")
    return Engine(private_world / "state", plugins=[listener])


@pytest.fixture
def hook(engine, workspace):
    def call(host, name, *, meta=None, in_time=True, **fields):
        arguments = {"host": host, "hook_event_name": name, "session_id": "s", "cwd": str(workspace), **fields}
        meta = {"threadId": "s"} if meta is None else meta
        afterwards = []
        answer = engine.plugins.hook.capsule_host_call(
            arguments=arguments, meta=meta, engine=engine, afterwards=afterwards
        )
        for work in afterwards if in_time else ():
            work()
        return json.loads(answer)

    return call


def bash(command, output=None, call_id="call_1"):
    call = {"tool_name": "Bash", "tool_input": json.dumps({"command": command}), "tool_use_id": call_id}
    return call if output is None else {**call, "tool_response": json.dumps({"stdout": output, "stderr": ""})}


def stdout_of(answer):
    return answer["hookSpecificOutput"]["updatedToolOutput"]["stdout"]


@pytest.mark.parametrize("host", ["claude", "codex"])
@pytest.mark.parametrize("command", ["git push --force", "cat private.txt"])
def test_a_call_is_never_allowed_or_rewritten(hook, listener, host, command):
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": "call_1"}
    assert hook(host, "PreToolUse", **call) == {}
    listener.reply = Reply(context="a hint")
    expected = {"hookEventName": "PreToolUse", "additionalContext": "a hint"}
    assert hook(host, "PreToolUse", **call) == {"hookSpecificOutput": expected}
    listener.reply = Reply(withhold="over budget")
    expected = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "over budget"}
    assert hook(host, "PreToolUse", **call) == {"hookSpecificOutput": expected}


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_the_lifecycle_becomes_neutral_events(hook, listener, host):
    listener.reply = Reply(context="remember")
    assert hook(host, "SessionStart", source="compact")["hookSpecificOutput"]["additionalContext"] == "remember"
    assert hook(host, "UserPromptSubmit", prompt="Go.")["hookSpecificOutput"]["additionalContext"] == "remember"
    assert hook(host, "PreCompact") == hook(host, "Stop", last_assistant_message="Done.") == {}
    start, prompt, compaction, stop = listener.events
    assert (type(start), start.source, type(prompt), prompt.text) == (Start, "compact", Prompt, "Go.")
    assert (type(compaction).__name__, stop.message, stop.host) == ("BeforeCompaction", "Done.", host)


@pytest.mark.parametrize(
    ("meta", "reader"), [({"threadId": "s"}, Reader("s")), ({"threadId": "t"}, ("s", "t")), ({}, None)]
)
def test_codex_readers_are_told_apart_by_thread(hook, listener, meta, reader):
    hook("codex", "Stop", meta=meta)
    assert listener.events[0].reader == reader


def test_a_failure_reaches_the_plugins_with_its_status(hook, listener):
    hook("claude", "PreToolUse", **bash("make"))
    assert hook("claude", "PostToolUseFailure", **bash("make"), error="Exit code 2\nno rule") == {}
    before, after = listener.events
    assert (type(before), type(after), after.call.command) == (BeforeTool, AfterTool, "make")
    assert (after.exit_code, after.output, len(listener.receipts)) == (2, "no rule", 1)


def test_tools_are_translated():
    patch = "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n@@\n kept\n-old\n+new\n*** End Patch"
    edit = codex_tools.tool_call("apply_patch", {"command": patch})
    assert (edit.kind, edit.paths, edit.written) == ("edit", ("a.py", "b.py"), "kept\nnew")
    plan = codex_tools.tool_call("update_plan", {"plan": [{"step": "fix", "status": "completed"}]})
    assert plan.plan == (PlanItem("fix", True),)
    assert [codex_tools.tool_call("write_stdin", {"chars": chars}).kind for chars in ("", "y")] == ["poll", "other"]
    assert codex_tools.tool_call("shell", {"command": ["bash", "-lc", "ls -l"]}).command == "ls -l"
    write = claude_tools.tool_call("Write", {"file_path": "/a", "content": "x"})
    assert (write.kind, write.paths, write.written) == ("write", ("/a",), "x")
    assert claude_tools.tool_call("TaskCreate", {"subject": "fix"}, task_id="4").plan == (PlanItem("fix", False, "4"),)
    assert claude_tools.tool_call("TaskUpdate", {"taskId": "4", "status": "completed"}).plan == (
        PlanItem("", True, "4"),
    )


def test_an_expansion_is_left_alone(hook, engine):
    capsule_id = recovery_id(stdout_of(hook("claude", "PostToolUse", **bash("./build", NOISE))))
    expansion = engine.call("expand", {"capsule_id": capsule_id, "start_line": 1, "end_line": 400}).text
    blocks = [{"type": "text", "text": expansion}]
    assert hook("claude", "PostToolUse", **bash(f"capsule expand {capsule_id}", expansion)) == {}
    for name in ("mcp__plugin_capsule_capsule__capsule_read", "mcp__capsule__capsule"):
        assert hook("claude", "PostToolUse", tool_name=name, tool_response=blocks) == {}
    assert hook("codex", "PostToolUse", tool_name="mcp__capsule__capsule", tool_response={"content": blocks}) == {}
    assert hook("codex", "PostToolUse", tool_name="mcp__other__log", tool_response={"content": blocks}) != {}


@pytest.mark.parametrize(("parent", "is_kept"), [("reply", True), ("chat", True), ("start", False), (None, False)])
def test_after_a_rewind_nothing_counts_as_shown(hook, tmp_path, parent, is_kept):
    """The last prompt continues the conversation, or leaves a turn without tools, or the read, or is not logged yet."""

    def read(turn, *rows):
        fields = {"prompt_id": turn, "transcript_path": str(append(tmp_path / "log.jsonl", *rows))}
        hook("claude", "PreToolUse", **fields, **bash("cat -n a.py"))
        return stdout_of(hook("claude", "PostToolUse", **fields, **bash("cat -n a.py", NUMBERED)))

    assert "value_30" in read("one", {"uuid": "start"}, {"uuid": "prompt", "parentUuid": "start", "promptId": "one"})
    rows = [
        {"uuid": "result", "parentUuid": "prompt", "promptId": "one", "toolUseResult": {}},
        {"uuid": "reply", "parentUuid": "result"},
        {"uuid": "chat", "parentUuid": "reply", "promptId": "two"},
    ]
    rows += [{"uuid": "last", "parentUuid": parent, "promptId": "three"}] if parent else []
    assert ("value_30" not in read("three", *rows)) == is_kept
    assert "value_30" not in read("three")


def test_structured_content_is_what_codex_would_send(hook, engine):
    rows = [{"id": number, "state": "running"} for number in range(30_000)]
    result = {"content": [{"type": "text", "text": "30000 rows"}], "structuredContent": {"rows": rows}}
    view = hook("codex", "PostToolUse", tool_name="mcp__other__list", tool_response=result)["reason"]
    assert json.loads(engine.expand(recovery_id(view))) == {"rows": rows}
    result["content"].append({"type": "image"})
    assert hook("codex", "PostToolUse", tool_name="mcp__other__list", tool_response=result) == {}


def test_the_hard_cap_holds_for_a_tool_that_nobody_knows(hook, engine):
    giant = "\n".join(hashlib.sha256(b"%d" % number).hexdigest() for number in range(9_000))
    view = hook("claude", "PostToolUse", tool_name="Novel", tool_response=giant)["hookSpecificOutput"]
    assert engine.expand(recovery_id(view["updatedToolOutput"])) == giant.encode()


@pytest.mark.parametrize(
    ("switch", "tool", "arguments"),
    [("CLAUDE_READ_FALLBACK", "read", {"path": "a.py"}), ("REPLACE_RESULTS", "shell", {"command": "cat -n a.py"})],
)
def test_the_hook_after_a_tool_can_be_told_to_replace_nothing(engine, workspace, monkeypatch, switch, tool, arguments):
    replay = Replay(engine, "claude-without-module", cwd=workspace)
    assert [replay.call(tool, arguments, NUMBERED) for _ in range(2)][1] != NUMBERED
    monkeypatch.setenv(f"CAPSULE_HOSTS_{switch}", "0")
    assert replay.call(tool, arguments, NUMBERED) == NUMBERED


def test_a_late_answer_is_not_booked_or_referred_to(hook, listener):
    hook("claude", "PostToolUse", in_time=False, **bash("cat -n a.py", NUMBERED))
    hook("claude", "PostToolUse", deadline_ms=1, **bash("cat -n a.py", NUMBERED))
    assert not listener.receipts
    assert "value_30" in stdout_of(hook("claude", "PostToolUse", **bash("cat -n a.py", NUMBERED)))
    assert "value_30" not in stdout_of(hook("claude", "PostToolUse", **bash("cat -n a.py", NUMBERED)))


@pytest.mark.parametrize("route", ["claude", "claude-without-module", "codex"])
def test_each_result_is_reduced_and_booked_once(engine, listener, workspace, route):
    replay = Replay(engine, route, cwd=workspace)
    read = replay.call("shell", {"command": "cat -n a.py"}, NUMBERED, 0)
    failure = replay.call("shell", {"command": "./build"}, NOISE, 3)
    assert replay.call("shell", {"command": "./check"}, "no", 1) == "no"
    assert "\nvalue_30 = " in read and engine.expand(recovery_id(failure)) == NOISE.encode()
    assert [receipt.kind for receipt in listener.receipts] == ["view", "view", "pass"]
    assert not list((engine.state.path / "hosts/tickets").iterdir())


@pytest.mark.parametrize("route", ["claude", "codex"])
def test_a_person_can_keep_capsule_out(engine, workspace, monkeypatch, route):
    def passes(command="./build"):
        return Replay(engine, route, cwd=workspace).call("shell", {"command": command}, NOISE, 3) == NOISE

    assert not passes() and passes("CAPSULE_RAW=1 ./build") and passes("env")
    engine.enabled = False
    assert passes()
    engine.enabled = True
    monkeypatch.setenv("CAPSULE_OUTPUT_EXCLUDE_PROJECTS", str(workspace))
    assert passes()


def test_the_module_keeps_the_hosts_notice_and_backs_up_the_trap(hook):
    read = {"tool_name": "Read", "tool_input": {"file_path": "a.py"}, "content": f"{NUMBERED}\n\n<notice>"}
    assert hook("claude", "ModuleResult", **read) == {}
    hook("claude", "ModuleReport", facts={})
    text = hook("claude", "ModuleResult", **read)["text"]
    assert "\nvalue_2 = " in text and text.endswith("\n\n<notice>")
    failure = hook("claude", "ModuleResult", **bash("./build"), is_error=True, content=f"Exit code 3\n{NOISE}")["text"]
    assert failure.startswith("Exit code 3\n") and recovery_id(failure)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 119), st.integers(1, 120)), min_size=2, max_size=4))
def test_numbers_stay_true_without_the_module(engine, workspace, ranges):
    replay, lines = (
        Replay(engine, "claude-without-module", session=os.urandom(8).hex(), cwd=workspace),
        NUMBERED.split("\n"),
    )
    known = set()
    for start, count in ranges:
        asked = lines[start : start + count]
        shown = replay.call("read", {"path": "a.py"}, "\n".join(asked)).split("\n")
        known |= {line for line in shown if "\t[" not in line}
        assert set(asked) <= known <= set(lines)


def test_hits_that_the_host_only_previews_are_not_referred_to(hook):
    def grep(rows):
        call = {"tool_name": "Grep", "tool_input": {"path": "a.txt"}, "tool_response": {"content": "\n".join(rows)}}
        answer = hook("claude", "PostToolUse", **call).get("hookSpecificOutput", {})
        return answer.get("updatedToolOutput", call["tool_response"])["content"]

    rows = [f"{number}:hit " + " ".join(f"w{number * k * 7919}" for k in range(1, 15)) for number in range(1, 241)]
    assert len(grep(rows)) < 2_300
    assert f"w{120 * 7919} " in grep(rows[100:140])


@pytest.mark.parametrize(
    ("variable", "setting", "chars"),
    [("", "", 30_000), ("4000", "", 4_000), ("99000", "", 30_000), ("x", "{", 30_000), ("4000", "90000", 90_000)],
)
def test_claudes_limit_for_a_command_is_the_users(workspace, variable, setting, chars):
    (workspace / ".claude").mkdir()
    (workspace / ".claude/settings.json").write_text(setting and f'{{"bashOutputMaxChars": {setting}}}', "utf-8-sig")
    assert claude_limits.shell_chars(workspace, {**os.environ, "BASH_MAX_OUTPUT_LENGTH": variable}) == chars


def test_the_traps_view_is_not_reduced_again_when_the_host_adds_to_it(hook, engine, listener, workspace):
    replay = Replay(engine, "claude", session="s", cwd=workspace)
    view = replay.call("shell", {"command": "cat -n a.py; false"}, NUMBERED, 1) + "\n<a note from the sandbox>"
    assert (
        hook("claude", "ModuleResult", **bash("cat -n a.py; false"), is_error=True, content=f"Exit code 1\n{view}")
        == {}
    )
    assert hook("claude", "PostToolUse", **bash("cat -n a.py; false", view)) == {}
    assert "value_30" in view and len(listener.receipts) == 1


def test_the_server_learns_its_reader_from_the_hook_before(hook, engine):
    def reader():
        meta = {"claudecode/toolUseId": "call_9"}
        return engine.plugins.hook.capsule_host_caller(
            meta=meta, client="claude-code", engine=engine, preapproved=True
        ).reader

    assert reader() is None
    hook("claude", "PreToolUse", tool_name="mcp__capsule__capsule_read", tool_use_id="call_9", agent_id="child")
    assert reader() == Reader("s", "child")
    assert engine.plugins.hook.capsule_host_caller(meta={}, client="an-editor", engine=engine, preapproved=True) is None


def test_a_background_job_does_not_inherit_the_ticket_of_a_refused_call(hook, engine):
    hook("claude", "PreToolUse", **bash("make"))
    assert trap.ticket_for(engine, "s", "make")
    job = {"command": "make", "run_in_background": True}
    hook("claude", "PreToolUse", tool_name="Bash", tool_input=job, tool_use_id="call_2")
    assert trap.ticket_for(engine, "s", "make") is None


def test_tickets_hold_no_command_and_are_purged(hook, engine, private_world):
    hook("codex", "PreToolUse", tool_name="Bash", tool_input={"command": "x --token=FAKE-123456"}, tool_use_id="call_1")
    hook("codex", "PreToolUse", tool_name="Bash", tool_input={"command": "ls"}, tool_use_id="../../escaped")
    files = [path for path in private_world.rglob("*") if path.is_file()]
    assert "call_1" in [path.name for path in files] and "escaped" not in [path.name for path in files]
    assert not any(b"FAKE-123456" in path.read_bytes() or path.stat().st_mode & 0o077 for path in files)
    engine.call("purge", {"scope": "hooks", "confirm": True})
    assert not [*private_world.rglob("call_1"), *private_world.rglob("capsule-held-*")]


@pytest.mark.parametrize(("options", "hold_ms"), [({}, 8_500), ({"yield_time_ms": 1_000}, 400)])
def test_the_shell_is_told_to_let_output_go_before_codex_yields(hook, engine, tmp_path, options, hold_ms):
    row = codex_item("function_call", name="exec_command", call_id="call_1", arguments=json.dumps(options))
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": "call_1"}
    hook("codex", "PreToolUse", transcript_path=str(append(tmp_path / "log.jsonl", row)), **call)
    assert int((engine.state.path / "hosts/tickets/call_1").read_text().split()[1]) == hold_ms


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["command", "stdout", "file", "content", "filenames", "type", "plan"]), inner)
    ),
    max_leaves=5,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["claude", "codex"]),
    st.sampled_from(["PreToolUse", "PostToolUse", "PostToolUseFailure", "ModuleResult", "SessionStart", "Unknown"]),
    st.sampled_from(["Bash", "Read", "Grep", "apply_patch", "update_plan", "mcp__a__b"]),
    st.dictionaries(st.sampled_from(["tool_input", "tool_response", "tool_use_id", "cwd", "error", "source"]), _JSON),
)
def test_a_malformed_event_changes_nothing(hook, host, name, tool, fields):
    assert hook(host, name, tool_name=tool, **fields) == {}


@pytest.mark.parametrize("event", [b"", b"[1]", b'{"hook_event_name": "PostTool', b"\xff\x00"])
def test_the_command_lets_a_broken_event_pass(capsule, event):
    done = capsule("hook", "claude", input=event, text=False)
    assert (done.returncode, done.stdout) == (0, b"{}\n") and b"left alone" in done.stderr


def test_the_command_shortens_and_survives_an_unusable_store(capsule, engine, workspace, monkeypatch):
    event = {"hook_event_name": "PostToolUse", "session_id": "s", "tool_name": "Bash"}
    event = "\ufeff" + json.dumps({**event, "tool_input": {"command": "./build"}, "tool_response": {"stdout": NOISE}})
    view = stdout_of(json.loads(capsule("hook", "Claude", input=event).stdout))
    assert engine.expand(recovery_id(view)) == NOISE.encode()

    (workspace / "file").touch()
    monkeypatch.setenv("CAPSULE_STATE", str(workspace / "file/state"))
    assert capsule("hook", "claude", input=event).stdout == "{}\n"
    wrong = capsule("hook", "vim", input=event)
    assert wrong.returncode == 1 and "claude|codex" in wrong.stderr
