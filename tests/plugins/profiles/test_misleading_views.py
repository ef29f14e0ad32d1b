"""Ways in which a shortened view could mislead, held against the profiles."""

import json
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Reader
from tests.plugins.profiles.helpers import BUILT_IN, capture_of, omitted, run, selection_of, text_of, view_of
from tests.plugins.profiles.test_recordings import CASES, recording

PAD = [f"step {number} ok" for number in range(1, 401)]
NAMES = [*(each.name for each in BUILT_IN), "count", "env", "network"]
PROGRAMS = ["tsc", "pytest", "npx jest", "cargo test", "make", "pip install x", "git log", "git status", "git diff"]


@pytest.mark.parametrize("surprise", ["launcher: compiler is missing", "launcher: no compiler here"])
@pytest.mark.parametrize("profile", ["auto", *NAMES])
def test_output_that_a_profile_cannot_parse_never_reads_as_success(engine, profile, surprise):
    output = text_of([*PAD[:199], surprise, *PAD[199:]])
    for command in PROGRAMS if profile == "auto" else PROGRAMS[:1]:
        view = engine.reduce(output, command=command, exit_code=1, profile=profile)
        assert surprise in view.text
        # A search or a diff that the agent asked for is never cut to samples.
        if profile == "grep" or command == "git diff":
            assert view.text == output
        else:
            assert len(omitted(view)) > 380
            assert "[exit 1;" in view.text
        assert not re.search("(?i)pass|succe|no errors|clean", view.text)


def test_dull_lines_around_a_surprise_are_omitted(engine):
    view = engine.reduce(text_of([*PAD[:199], "launcher: compiler is missing", *PAD[199:]]), command="tsc", exit_code=1)
    assert view.text.splitlines()[:-1] == [
        "step 1 ok",
        "step 2 ok",
        "[lines 3-198 omitted: counting on in equal steps]",
        "step 199 ok",
        "launcher: compiler is missing",
        "step 200 ok",
        "step 201 ok",
        "[lines 203-400 omitted: counting on in equal steps]",
        "step 400 ok",
    ]


def test_a_log_whose_head_is_a_merge_loses_no_commit(engine, repository):
    commits = 'for n in $(seq 58); do git commit -q --allow-empty -m "Change number $n."; done'
    side = "git checkout -qb side HEAD~3 && git commit -q --allow-empty -m 'On the side' && git checkout -q main"
    run(f"{commits} && {side} && git merge -q --no-ff -m 'Join the side' side", repository)
    output, view = view_of(engine, "git log", repository)
    assert view.receipt.profile == "git-log"
    assert view.text.startswith(output[: output.index("Join the side")])
    hashes = re.findall(r"(?m)^commit (\w{40})", output)
    assert len(hashes) == 60
    assert all(prefix in view.text for prefix in hashes)
    assert all(f"Change number {number}." in view.text for number in range(1, 59))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("count", [900, 9000])
def test_json_is_whole_or_parses_and_says_what_it_lacks(engine, count, indent):
    hosts = [f"h{number}" for number in range(1, count + 1)]
    view = engine.reduce(json.dumps({"count": count, "hosts": hosts}, indent=indent), command="./hosts", exit_code=0)
    shown = json.loads(view.text.splitlines()[1] if view.shortened else view.text)
    assert shown["count"] == count
    if count == 900:
        assert shown["hosts"] == hosts
    else:
        *first, gap, last = shown["hosts"]
        assert (first, gap, last) == (hosts[: len(first)], f"[items {len(first) + 1}-8999 of 9000 omitted]", "h9000")
        assert 10_000 < len(view.text) <= 12_000
        assert view.capsule_id in view.text


def test_each_retry_of_a_failing_run_gives_status_count_causes_and_a_working_call(engine, workspace, capsule):
    tests = [f"def test_{n}():\n    raise KeyError('cause {n}.')\n" for n in range(30)]
    (workspace / "test_many.py").write_text(text_of([f"def test_noisy():\n    print({text_of(PAD)!r})", *tests]))
    output, described = run("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -s -p no:cacheprovider", workspace)
    views = [engine.reduce(output, **described, reader=Reader("session")) for _ in range(3)]
    assert all(f"KeyError: 'cause {n}.'" in views[0].text for n in range(30))
    assert "step 200 ok" not in views[0].text
    assert all("30 failed, 1 passed" in view.text for view in views)
    for call in {re.search(r"\[exit 1; capsule (expand \w+)\]", view.text)[1] for view in views}:
        assert "step 3 ok" in capsule(*shlex.split(call)).stdout


@pytest.mark.parametrize(
    "piece",
    [" ", "a", "=", "_ ", "1", ".", "a:1", "/", "(", "'", '"', "at ", "a::", "x - ", "[", "1,", "`a", "| ", "~", "a("],
)
def test_time_is_linear_in_the_length_of_a_line(engine, piece):
    """A pattern that backtracks would take minutes on these lines, and the test would time out."""
    starts = ["", "  at ", "E  ", "ok ", "a.py:1: ", "= ", "_ ", "10:00:00 ", "cc ", "● ", "  1:1  error  ", "1/2 "]
    long_lines = [start + piece * (60_000 // len(piece)) + "!" for start in starts]
    around = ["= test session starts =", *PAD[:40], "= FAILURES =", "E  x", "  ● name", "    message"]
    output = text_of([*around[:2], *long_lines, *around, *(f"  {line}" for line in long_lines)])
    assert len(long_lines) + 10 in omitted(engine.reduce(output, command="./run", exit_code=1, profile="generic"))


LINES = sorted({line for name in CASES for line in recording(name).splitlines()})


@given(st.lists(st.sampled_from(LINES) | st.text(max_size=20), min_size=1, max_size=60), st.sampled_from(NAMES))
def test_any_mixture_of_lines_gives_a_selection_within_the_output(lines, name):
    capture = capture_of(text_of(lines * 3))
    selection = selection_of(capture, name)
    assert {*selection.hidden, *selection.essential} <= set(range(len(capture.lines)))
    assert set(selection.notes) <= set(range(len(capture.lines) + 1))
    assert not set(selection.hidden) & set(selection.essential)


@pytest.mark.parametrize("command", ["cat steps.txt", "grep ok steps.txt", "./run | grep ok", "cat a.py; ./run"])
def test_what_the_agent_read_or_picked_out_is_not_shortened(engine, command):
    assert not omitted(engine.reduce(text_of(PAD), command=command, exit_code=0))
    assert omitted(engine.reduce(text_of(PAD), command="cd x && A=1 uv run ./run | tail -400", exit_code=0))
