"""The audit and the what-if replay, over logs in both hosts' formats."""

import json
import tempfile
import threading
import time
from pathlib import Path

import pytest

from capsule_core import Caller, CapsuleError, Effect, PayloadError
from capsule_plugins.kit.hosts.host import STANDING_TOKENS
from capsule_plugins.usage.audit import counts
from capsule_plugins.usage.audit.page import as_page
from tests.cli.support import at_terminal
from tests.plugins.hosts import log_rows as rows

SOURCE = "\n".join(f"{n}\tconfidential_{n} = compute({n * n})" for n in range(1, 120))


def claude_read(key, tokens=100, **counters):
    call = rows.claude_call(key, "Read", file_path="/w/confidential.py")
    return [rows.claude_reply(key, call, tokens=tokens, **counters), rows.claude_result(key, SOURCE)]


@pytest.fixture
def logs():
    claude = rows.append(
        Path.home() / ".claude/projects/w/abc123.jsonl",
        rows.claude_user("a confidential prompt"),
        *claude_read("a", 1000),
        *claude_read("b", 90_000, cached=89_000),
        rows.compaction_row("claude"),
        *claude_read("c", 30_000),
    )
    codex = rows.append(
        Path.home() / ".codex/archived_sessions/rollout-1.jsonl",
        rows.codex("session_meta", cwd="/x"),
        *rows.codex_counters(1, 500, reasoning=7),
        rows.codex_item("function_call", name="exec_command", call_id="1", arguments='{"cmd":"rg confidential"}'),
        rows.codex_item("function_call_output", call_id="1", output="Process exited with code 2\nOutput:\nno"),
    )
    with codex.open("ab") as log:
        log.write(b'\xff\0 rubbish\n{"type": "cut off')
    return claude, codex


def test_the_audit_counts_both_hosts_and_skips_damaged_lines(engine, logs):
    report = engine.call("insight", {"history": True, "deep": True}).data
    assert report["files"] == {"found": 2, "read": 2, "archived": 1, "subagents": 0}
    assert [report["integrity"][name] for name in ("lines", "damaged", "damaged_tails")] == [15, 2, 1]
    assert report["records"] == {"requests": 4, "messages": 1, "compactions": 1, "tool_results": 4}
    assert [report["tokens"][f"{name}_tokens"] for name in ("input", "cached", "reasoning")] == [121_500, 89_000, 7]
    assert report["cache_patterns"] == {"post-compaction-cache-miss": 1}
    assert {tool: each["chars"] for tool, each in report["by_tool"].items()} == {
        "read": 3 * len(SOURCE),
        "shell: search": 2,
    }
    # The third read follows a compaction, so only the second repeats anything.
    assert [report[name]["calls"] for name in ("repeated_calls", "duplicate_outputs", "failed_calls")] == [1, 1, 1]
    assert [each["calls"] for each in report["hotspots"]] == [3]


def test_a_long_log_is_counted_whole_and_by_day_in_bounded_memory(engine, monkeypatch):
    monkeypatch.setattr(counts, "_MOST_HOTSPOTS", 8)
    log = [
        {**row, "timestamp": rows.stamp(86_400 * (1 + number // 1000))}
        for number in range(3000)
        for row in (
            rows.claude_reply(str(number), rows.claude_call(str(number), "Bash", command=f"cat {number}"), tokens=2),
            rows.claude_result(str(number), "x" * (9000 if number == 7 else 1000)),
        )
    ]
    rows.append(Path.home() / ".claude/projects/w/long.jsonl", *log)
    report = engine.call("insight", {"deep": True, "limit": 1000}).data
    assert [each["input_tokens"] for each in report["by_day"].values()] == [2000] * 3
    assert [report[name]["calls"] for name in ("tool_output", "duplicate_outputs", "repeated_calls")] == [3000, 2998, 0]
    assert report["hotspots"][0]["chars"] == 9000 and len(report["hotspots"]) <= 8


def test_limits_leave_out_whole_logs_and_say_so(engine, logs):
    for limit in ({"archived": False}, {"max_files": 1}, {"max_bytes": logs[1].stat().st_size}, {"session": "ABC1"}):
        assert engine.call("insight", {"line_scan": True, **limit}).data["files"]["read"] == 1
    assert "Read 1 of 2 logs" in engine.call("insight", {"history": True, "max_files": 1}).text


def test_compactions_are_listed_with_the_context_on_both_sides(engine, logs):
    events = engine.call("insight", {"compaction": True, "session_file": str(logs[0])}).data["events"]
    assert events == [{"number": 1, "before": 90_000, "after": 30_000, "cached_after": 0}]
    rows.append(logs[0], rows.compaction_row("claude"))
    latest = engine.call("insight", {"compaction": True, "session": "abc123", "compaction_events": 1}).data["events"]
    assert latest == [{"number": 2, "before": 30_000, "after": None, "cached_after": None}]


def test_no_transcript_text_is_shown_or_kept_and_no_log_changes(engine, logs, capsule, workspace):
    before = [(log.read_bytes(), log.stat().st_mtime_ns) for log in logs]
    runs = [capsule("audit", "--output", "a.HTML"), capsule("audit", "-o", "a.json"), capsule("gain", "--what-if")]
    assert [(done.returncode, "confidential" in done.stdout) for done in runs] == [(0, False)] * 3
    assert json.loads((workspace / "a.json").read_text())["records"]["requests"] == 4
    assert "121.5K" in (workspace / "a.HTML").read_text()
    folders = (workspace, engine.state.path, engine.state.path.with_name("tmp"))
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"confidential" in path.read_bytes()]
    assert (engine.store.usage().entries, engine.call("stats").data["results"]) == (0, 0)
    assert [(log.read_bytes(), log.stat().st_mtime_ns) for log in logs] == before


def test_the_page_stands_alone_and_keeps_names_as_text(engine, logs):
    report = engine.call("insight", {"deep": True}).data
    report["by_host"]["<script>"] = report["by_host"]["codex"]
    page = as_page(report)
    assert "&lt;script&gt;" in page
    assert not [word for word in ("<script", "src=", "href=", "url(") if word in page]


def test_with_no_logs_it_says_where_it_would_look(engine):
    audit = engine.call("insight", {"deep": True})
    assert "/.codex" in audit.text and "/.codex" in engine.call("gain", {"what_if": True}).text
    assert "Read 0 of 0 logs" in as_page(audit.data)


def test_the_output_may_not_be_a_log(logs, capsule, workspace):
    (workspace / "link.json").symlink_to(logs[0])
    before = logs[0].read_bytes()
    assert capsule("audit", "--output", "link.json").returncode == 2
    assert logs[0].read_bytes() == before


def test_a_file_that_is_no_log_or_out_of_bounds_is_refused(engine, logs, workspace):
    (workspace / "notes.txt").write_text("hello")
    with pytest.raises(PayloadError, match="no known host's log"):
        engine.call("insight", {"session_file": "notes.txt"})
    with pytest.raises(PayloadError, match="in the hosts' own folders"):
        engine.call("insight", {"session_file": "/etc/passwd"}, caller=Caller(allowed=Effect.READ))
    denied = Caller(refusals=lambda effect, targets: dict.fromkeys(targets, "a rule denies it"))
    with pytest.raises(PayloadError, match=r"notes\.txt: a rule denies it"):
        engine.call("insight", {"session_file": "notes.txt"}, caller=denied)


def test_progress_shows_only_at_a_terminal_and_cancelling_stops_the_audit(engine, logs, capsule):
    assert "Reading logs" in at_terminal("audit")[1]
    assert capsule("audit").stderr == ""
    cancelled = threading.Event()
    cancelled.set()
    with pytest.raises(CapsuleError, match="Cancelled"):
        engine.call("insight", {"deep": True}, caller=Caller(cancelled=cancelled))


class TestWhatIf:
    def saving(self, engine, name, *between, pause=0):
        second = [{**row, "timestamp": rows.stamp(time.time() + pause)} for row in claude_read("b")]
        log = rows.append(Path.home() / f".claude/projects/w/{name}.jsonl", *claude_read("a"), *between, *second)
        data = engine.call("gain", {"what_if": True}).data
        log.unlink()
        assert (data["results"], data["baseline_tokens"]) == (2, 2 * engine.count_tokens(SOURCE))
        assert data["overhead_tokens"] >= STANDING_TOKENS and list(data["by_project"]) == ["/w"]
        return data["saved_tokens"]

    def test_a_repeat_saves_only_while_the_reader_still_has_the_text(self, engine, monkeypatch, tmp_path):
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        repeated = self.saving(engine, "repeat")
        compacted = self.saving(engine, "compacted", rows.compaction_row("claude"))
        expired = self.saving(engine, "expired", pause=7200)
        assert repeated > max(compacted, expired) + engine.count_tokens(SOURCE) / 2
        assert not list(tmp_path.iterdir())

    def test_a_log_of_small_results_shows_a_loss(self, engine, logs):
        logs[0].unlink()
        assert engine.call("gain", {"what_if": True}).data["saved_tokens"] == -STANDING_TOKENS
