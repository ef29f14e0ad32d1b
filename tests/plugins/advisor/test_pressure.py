import os
import random

import pytest

from capsule_core import HostLimits
from capsule_core.events import ToolCall
from tests.plugins.advisor.scripted_conversation import LINE, OTHER_TASK, lines, shell
from tests.plugins.hosts.log_rows import append, compaction_row, request_rows

POLL = ToolCall(kind="poll", name="wait")
PROSE = "".join(
    f"{random.Random(n).randbytes(n % 7 + 3).hex()} {'word ' * (n % 5)}x{n}y{'z' * (n % 11)}\n" for n in range(250)
)


@pytest.fixture(params=["claude", "codex"])
def logged(request, chat, tmp_path):
    """A conversation with a log, in a window of 200,000 tokens, which only Codex states in the log."""
    return chat.but(
        host=request.param, log=tmp_path / "log.jsonl", window=200_000 if request.param == "claude" else None
    )


def report(chat, number, tokens, **counters):
    """Log a request, and give what Capsule says after the call that it made."""
    append(chat.log, *request_rows(chat.host, number, tokens, **counters))
    return chat.do(shell("make"))


@pytest.mark.parametrize(
    ("tokens", "pressure", "words"),
    [(100_000, "normal", 220), (150_000, "high", 160), (170_000, "critical", 120), (190_000, "emergency", 90)],
)
def test_pressure_tightens_the_strict_budget(logged, strict, tokens, pressure, words):
    append(logged.log, *request_rows(logged.host, 1, tokens))
    line = logged.prompt()
    assert logged.status()["pressure"] == pressure and f"≤{words} words" in line
    assert ("reason briefly" in line) == (logged.status()["read_limit"] < 90) == (pressure != "normal")


@pytest.mark.parametrize("mode", ["0", "1"])
def test_pressure_takes_nothing_from_a_view_and_ends_with_a_compaction(logged, monkeypatch, mode):
    monkeypatch.setenv("CAPSULE_ADVISOR_STRICT", mode)
    logged.prompt()
    report(logged, 1, 190_000)
    assert logged.status()["pressure"] == "emergency"
    assert logged.view(shell("./tool"), PROSE).text == logged.engine.reduce(PROSE, command="./tool").text
    logged.compact()
    assert logged.status()["pressure"] == "normal"


def test_by_default_neither_pressure_nor_long_reasoning_is_put_to_the_model(logged):
    assert report(logged, 1, 190_000, reasoning=90_000) == ""
    assert logged.prompt() == LINE


@pytest.mark.parametrize(("window", "pressure"), [(None, "normal"), (1_000_000, "normal"), (200_000, "emergency")])
def test_the_size_of_the_context_is_what_the_host_states_and_is_not_guessed(chat, tmp_path, window, pressure):
    chat = chat.but(log=tmp_path / "log.jsonl")
    chat.but(window=window).prompt()
    report(chat, 1, 187_000)
    assert chat.status()["pressure"] == pressure


def test_the_settings_name_the_window_or_turn_pressure_off(logged, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR_CONTEXT_WINDOW", "50000")
    report(logged, 1, 49_000)
    assert logged.status()["pressure"] == "emergency"
    monkeypatch.setenv("CAPSULE_ADVISOR_PRESSURE", "0")
    report(logged, 2, 49_000)
    assert logged.status()["pressure"] == "normal"


def test_runaway_reasoning_gets_one_notice_in_a_strict_task(logged, strict, monkeypatch):
    logged.prompt()
    said = [report(logged, n + 1, 1_000, reasoning=tokens) for n, tokens in enumerate([900, 900, 900, 9_000, 9_000])]
    assert [bool(each) for each in said] == [False, False, False, True, False]
    logged.prompt(OTHER_TASK)
    assert report(logged, 8, 1_000) == ""
    monkeypatch.setenv("CAPSULE_REASONING_GOVERNOR", "0")
    assert report(logged, 9, 1_000, reasoning=9_000) == ""
    monkeypatch.delenv("CAPSULE_REASONING_GOVERNOR")
    assert report(logged, 10, 1_000, reasoning=9_000) == said[3]


def test_the_four_cache_patterns_are_each_counted_once_and_called_correlations(logged):
    requests = [(50_000, 0), (51_000, 50_000), (52_000, 0), (53_000, 52_000), (30_000, 0), None, (9_000, 0)]
    for number, request in enumerate(requests, 1):
        if request:
            report(logged, number, request[0], cached=request[1])
            report(logged, number, request[0], cached=request[1])
        else:
            append(logged.log, compaction_row(logged.host))
            logged.compact()
    result = logged.report()
    assert (list(result.data["cache_patterns"].values()), result.data["requests"]) == ([1, 1, 1, 1], 6)
    assert "not causes or savings" in result.text


def test_an_event_that_names_no_log_has_no_request_counted_twice(logged):
    for number in (1, 2, 3):
        report(logged, number, 1_000)
        logged.but(log=None, window=200_000).do(shell("make"))
    assert logged.report().data["requests"] == 3


def test_the_settings_lower_the_bar_for_reasoning_or_turn_the_cache_labels_off(logged, strict, monkeypatch):
    monkeypatch.setenv("CAPSULE_REASONING_BRAKE", "100")
    monkeypatch.setenv("CAPSULE_ADVISOR_CACHE_LABELS", "0")
    assert "reasoning has run long" in report(logged, 1, 50_000, reasoning=300)
    assert not any(logged.report().data["cache_patterns"].values())


@pytest.mark.parametrize("state", ["missing", "huge", "half-written", "unknown", "pipe", "folder", "foreign host"])
def test_a_bad_log_changes_nothing(logged, state):
    match state:
        case "huge":
            logged.log.touch()
            os.truncate(logged.log, 100 * 2**30)
        case "half-written":
            os.truncate(append(logged.log, request_rows(logged.host, 1, 190_000)[0]), 90)
        case "unknown":
            append(logged.log, {"type": "assistant", "model_context_window": []}, ["compacted"])
        case "pipe":
            os.mkfifo(logged.log)
        case "folder":
            logged.log.mkdir()
        case "foreign host":
            logged = logged.but(host="other", log=append(logged.log, *request_rows(logged.host, 1, 190_000)))
    assert logged.prompt() == LINE
    assert logged.do(shell("make")) == ""
    assert logged.compact() == LINE


@pytest.mark.parametrize("calls", [[POLL, POLL], [shell("sleep 1; cat state"), shell("sleep 30; cat state")]])
def test_an_unchanged_poll_is_one_line_and_its_id(chat, calls):
    output = lines("building", 30)
    chat.view(calls[0], output)
    for _ in range(2):
        view = chat.view(calls[1], output)
        assert view.text.splitlines() == ["[unchanged since the last poll]", f"[capsule expand {view.capsule_id}]"]
    assert chat.engine.expand(view.capsule_id) == output.encode()
    assert "finished" in chat.view(calls[1], output + "finished\n").text


@pytest.mark.parametrize(
    "reason", ["small poll between", "subagent", "compaction", "failure", "old", "script", "cut", "off"]
)
def test_a_poll_is_not_called_unchanged_unless_that_is_all_its_reader_needs(chat, monkeypatch, wait, reason):
    output, status = lines("building", 30), int(reason == "failure")
    if reason == "script":
        chat.do(POLL, output)
    else:
        chat.view(POLL, output, status, host=HostLimits(cut=lambda text: text[:20]) if reason == "cut" else None)
    match reason:
        case "small poll between":
            chat.view(shell("docker ps"), "none")
        case "subagent":
            chat = chat.subagent()
        case "compaction":
            chat.compact()
        case "old":
            wait(3_600)
        case "off":
            monkeypatch.setenv("CAPSULE_POLL_REPLAY", "0")
    assert "last poll" not in chat.view(POLL, output, status).text
