import json
import os
import tracemalloc

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_core import Engine, Reader
from capsule_core.logs import Compaction, Integrity, Message, Request, ToolResult
from capsule_plugins.kit.hosts import host_named
from capsule_plugins.kit.hosts.logs import LONGEST_LINE
from tests.plugins.hosts.log_rows import (
    append,
    claude_call,
    claude_reply,
    claude_result,
    claude_user,
    codex,
    codex_counters,
    codex_item,
    compaction_row,
    message_row,
    request_rows,
)

both_hosts = pytest.mark.parametrize("host", ["claude", "codex"])


def format_of(host, **environ):
    return host_named(host, Engine(environ={**os.environ, **environ})).logs()


@pytest.fixture
def log(tmp_path):
    return tmp_path / "session.jsonl"


def tokens_of(records):
    return [each.input_tokens for each in records if isinstance(each, Request)]


def results_in(host, log):
    records = format_of(host).read(log)
    return [(r.call.kind, r.call.command, r.output, r.exit_code) for r in records if isinstance(r, ToolResult)]


def test_both_formats_are_registered(engine):
    hosts = {each.host for each in engine.plugins.gather("capsule_log_formats", engine=engine)}
    assert hosts == {"claude", "codex", "copilot", "gemini", "opencode", "pi"}


def test_a_claude_reply_spread_over_rows_is_one_request_with_its_final_counters(log):
    append(
        log,
        claude_user("Fix it"),
        claude_user("<caveat>", isMeta=True),
        claude_reply("m1", {"type": "text", "text": "Looking."}, tokens=500, cached=400, output=1),
        claude_reply("m1", claude_call("a", "Bash", command="false"), tokens=500, cached=400, output=1),
        claude_result("a", "Exit code 3\nboom", failed=True),
        claude_reply("m1", claude_call("b", "Read", file_path="/w/a.py"), tokens=500, cached=400, output=70),
        claude_result("b", [{"type": "text", "text": "1\tx"}, {"type": "image", "source": {}}]),
        compaction_row("claude"),
    )
    prompt, note, request, said, failure, read, compaction = format_of("claude").read(log)
    assert (note.kind, note.text) == ("instruction", "<caveat>")
    assert (prompt.role, prompt.text, said.role, said.text) == ("user", "Fix it", "agent", "Looking.")
    assert (request.input_tokens, request.cached_tokens, request.output_tokens) == (500, 400, 70)
    assert (failure.call.command, failure.output, failure.exit_code) == ("false", "boom", 3)
    assert (read.call.paths, read.output, read.cwd) == (("/w/a.py",), "1\tx", "/w")
    assert isinstance(compaction, Compaction)


def test_the_window_of_claude_code_is_not_guessed_from_the_model(log):
    (request,) = format_of("claude").read(append(log, claude_reply("m", tokens=300_000, model="claude-sonnet-4-6")))
    assert request.window == 0


def test_codex_counters_count_once_however_often_they_are_repeated(log):
    append(log, *codex_counters(1, 100), codex_counters(1, 100)[1], codex_counters(2, 150)[1], *codex_counters(3, 150))
    requests = list(format_of("codex").read(log))
    assert [(each.input_tokens, each.window) for each in requests] == [(100, 200_000), (150, 200_000), (150, 200_000)]


@pytest.mark.parametrize(
    ("name", "arguments", "output"),
    [
        (
            "exec_command",
            {"cmd": "make"},
            "Chunk ID: 1a\nWall time: 0.1 seconds\nProcess exited with code 2\nOriginal token count: 1\nOutput:\nno\n",
        ),
        ("shell_command", {"command": "make"}, "Exit code: 2\nWall time: 0 seconds\nOutput:\nno\n"),
        ("shell", {"command": ["bash", "-lc", "make"]}, json.dumps({"output": "no\n", "metadata": {"exit_code": 2}})),
    ],
)
def test_each_generation_of_codex_shell_calls_reads_the_same(log, name, arguments, output):
    call = codex_item("function_call", name=name, call_id="c", arguments=json.dumps(arguments))
    append(log, call, codex_item("function_call_output", call_id="c", output=output))
    assert results_in("codex", log) == [("shell", "make", "no\n", 2)]


def test_a_codex_script_gives_its_commands_with_only_what_the_model_was_sent(log):
    def ran(command, output):
        item = {"type": "CommandExecution", "id": command, "command": ["sh", "-lc", command], "exit_code": 0}
        return codex("event_msg", type="item_completed", item={**item, "aggregated_output": output})

    wrapped = json.dumps({"chunk_id": "1", "exit_code": 0, "output": "a\n"})
    printed = ["Script completed\nWall time 0.3 seconds\nOutput:\n", wrapped, "b\n", "3 rows"]
    append(
        log,
        codex_item("custom_tool_call", name="exec", call_id="c", input="..."),
        ran("cat rows.json", "[1, 2, 3]"),
        ran("cat a", "a\n"),
        ran("cat b", "b\n"),
        codex_item("custom_tool_call_output", call_id="c", output=[{"text": text} for text in printed]),
    )
    assert results_in("codex", log) == [
        ("shell", "cat rows.json", "", 0),
        ("shell", "cat a", "a\n", 0),
        ("shell", "cat b", "b\n", 0),
        ("other", "", "3 rows", None),
    ]


def test_codex_logs_are_found_archived_or_compressed_and_each_once(tmp_path):
    for name in ("sessions/2026/01/02/rollout-a", "archived_sessions/rollout-a", "archived_sessions/rollout-b"):
        plain = append(tmp_path / f"{name}.jsonl", *codex_counters(1, 7))
    plain.with_name("rollout-c.jsonl.zst").write_bytes(zstandard.compress(plain.read_bytes()))
    logs = format_of("codex", CODEX_HOME=str(tmp_path))
    found = {each.path.name: (each.archived, tokens_of(logs.read(each.path))) for each in logs.find()}
    assert found == {
        "rollout-a.jsonl": (False, [7]),
        "rollout-b.jsonl": (True, [7]),
        "rollout-c.jsonl.zst": (True, [7]),
    }
    assert [each.path.name for each in logs.find(archived=False)] == ["rollout-a.jsonl"]


def test_a_claude_subagent_has_a_log_of_its_own(tmp_path):
    parent = append(tmp_path / ".claude/projects/p/s.jsonl", claude_reply("m", tokens=1))
    append(tmp_path / ".claude/projects/p/s/subagents/agent-x.jsonl", claude_reply("m", tokens=2))
    logs = format_of("claude", HOME=str(tmp_path))
    assert {each.path.name: each.subagent for each in logs.find()} == {"s.jsonl": False, "agent-x.jsonl": True}
    assert tokens_of(logs.tail(parent, reader=Reader("s", "x")).records) == [2]


@both_hosts
def test_damaged_lines_are_counted_and_skipped_and_the_file_is_left_alone(host, log):
    append(log, *request_rows(host, 1, 11), [], {"type": "assistant" if host == "claude" else "event_msg"})
    with log.open("ab") as file:
        file.write(b"\xff\x00 not json\n\n" + b"[" * 100_000 + b"\n")
    append(log, *request_rows(host, 2, 22))
    log.write_bytes(before := log.read_bytes() + b'{"type": "assistant", "mess')
    integrity = Integrity()
    assert tokens_of(format_of(host).read(log, integrity)) == [11, 22]
    assert (integrity.damaged, integrity.damaged_tails, integrity.size) == (5, 1, len(before))
    assert log.read_bytes() == before


@both_hosts
def test_a_bom_crlf_and_half_an_emoji_are_no_damage(host, log):
    append(log, *request_rows(host, 1, 11), message_row(host, "cut \ud83d"))
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n"))
    integrity = Integrity()
    records = list(format_of(host).read(log, integrity))
    assert (tokens_of(records)[0], records[-1].text, integrity.damaged) == (11, "cut \ud83d", 0)
    assert tokens_of(format_of(host).tail(log).records)[0] == 11


@both_hosts
def test_a_last_row_needs_no_line_end(host, log):
    log.write_text(json.dumps(request_rows(host, 1, 11)[0]))
    assert tokens_of(format_of(host).tail(log).records) == tokens_of(format_of(host).read(log)) == [11]


def test_a_giant_line_is_skipped_without_being_held(log):
    with log.open("wb") as file:
        file.seek(8 * LONGEST_LINE)
        file.write(b"\n")
    append(log, claude_reply("m", tokens=5))
    integrity = Integrity()
    tracemalloc.start()
    try:
        assert tokens_of(format_of("claude").read(log, integrity)) == [5]
        assert tracemalloc.get_traced_memory()[1] < 4 * LONGEST_LINE
    finally:
        tracemalloc.stop()
    assert (integrity.oversized, integrity.lines) == (1, 2)


@both_hosts
def test_what_is_no_readable_file_gives_nothing_at_once(host, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "bad.jsonl.zst").write_bytes(b"not zstd")
    logs, integrity = format_of(host), Integrity()
    for path in (tmp_path / "missing", tmp_path, tmp_path / "pipe", tmp_path / "bad.jsonl.zst"):
        assert (list(logs.read(path, integrity)), logs.tail(path).records, logs.recognizes(path)) == ([], [], False)
    assert integrity.unreadable_files == 4


@both_hosts
def test_a_format_recognizes_only_its_own_logs(host, log):
    append(log, *request_rows(host, 1, 1))
    assert [each for each in ("claude", "codex") if format_of(each).recognizes(log)] == [host]


@both_hosts
def test_a_tail_reads_only_the_end_and_picks_up_where_it_left_off(host, log):
    with log.open("wb") as file:
        file.seek(50 * 2**30)
        file.write(b"\n")
    append(log, *request_rows(host, 1, 11))
    line = json.dumps(compaction_row(host)) + "\n"
    with log.open("a") as file:
        file.write(line[:20])
    first = format_of(host).tail(log)
    with log.open("a") as file:
        file.write(line[20:])
    second = format_of(host).tail(append(log, message_row(host, "Hello")), after=first.end)
    assert tokens_of(first.records) == [11]
    assert [type(each) for each in second.records if not isinstance(each, Request)] == [Compaction, Message]
    log.unlink()
    assert tokens_of(format_of(host).tail(append(log, *request_rows(host, 1, 5)), after=second.end).records) == [5]


def _spoil(value, choices, junk):
    """Put *junk* at the place in *value* that *choices* lead to."""
    if not choices or not isinstance(value, (dict, list)) or not value:
        return junk
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key, copy = keys[choices[0] % len(keys)], value.copy()
    copy[key] = _spoil(value[key], choices[1:], junk)
    return copy


ROWS = [
    claude_reply("m", claude_call("a", "Edit", file_path="x"), {"type": "text", "text": "t"}),
    claude_result("a", [{"type": "text", "text": "t"}]),
    claude_user("hello"),
    codex_item("function_call", name="shell", call_id="c", arguments='{"command": ["ls"]}'),
    codex("event_msg", type="item_completed", item={"type": "CommandExecution", "command": ["ls"], "exit_code": 0}),
    codex_item("function_call_output", call_id="c", output="t"),
    message_row("codex", "t"),
    *codex_counters(1, 2),
]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    at=st.integers(0, len(ROWS) - 1),
    choices=st.lists(st.integers(0, 9), min_size=1, max_size=5),
    junk=st.sampled_from([None, -1, 1e308, True, "x", [], [1], {}, {"type": []}]),
)
def test_a_row_of_any_shape_leaves_later_rows_readable_and_records_well_typed(log, at, choices, junk):
    for host in ("claude", "codex"):
        log.unlink(missing_ok=True)
        append(log, *ROWS[:at], _spoil(ROWS[at], choices, junk), *ROWS[at + 1 :], *request_rows(host, 99, 77))
        for records in (list(format_of(host).read(log)), format_of(host).tail(log).records):
            assert tokens_of(records)[-1] == 77
            assert all(isinstance(each.text, str) for each in records if isinstance(each, Message))
            assert all(isinstance(each.output, str) for each in records if isinstance(each, ToolResult))
