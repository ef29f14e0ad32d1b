import json

import pytest

from capsule_core import Gap, HostLimits, Reader
from capsule_plugins.usage import database
from capsule_plugins.usage.explain import explain
from tests.cli.support import at_terminal

SOURCE = "".join(f"def function_{n}(value):\n    return value * {n * 7919}\n" for n in range(120))
NUMBERED = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(SOURCE.splitlines(), 1))
HITS = "".join(f"src/app/deep/part_{n // 9}.py:{n * 3}:    total = compute({n})\n" for n in range(1, 90))
DIFF = "diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n@@ -0,0 +1,240 @@\n+" + "\n+".join(SOURCE.splitlines())
READ = {"tool": "read", "path": "app.py", "reader": Reader("one")}
WARNINGS = "".join(f"a.c:{n}:1: warning: unused variable 'v{n}' [-Wunused-variable]\n" for n in range(1, 90))
KINDS = {
    "layout of a read": (None, NUMBERED, READ),
    "layout of a search": (None, HITS, {"command": "rg -n compute"}),
    "changed file": (SOURCE.replace("function_60(", "old("), SOURCE, {"command": "cat a.py", "reader": Reader("one")}),
    "repeated command": (SOURCE, SOURCE + "done\n", {"command": "./report", "reader": Reader("one")}),
    "changed read": (NUMBERED.replace("function_60(", "old("), NUMBERED, READ),
    "ends of a read": (NUMBERED[: NUMBERED.index("   101")], NUMBERED, {**READ, "host": HostLimits(ends_only=True)}),
    "errors first": (None, WARNINGS + "a.c:99:1: error: expected ';'\n", {"command": "gcc a.c", "exit_code": 1}),
    "summary": (None, DIFF, {"command": "git diff", "profile": "diff"}),
    "reworded": (None, json.dumps({"hosts": [f"h{n}" for n in range(9000)]}), {"command": "curl x"}),
    "hard cap": (None, "".join(f"{n * n:x}" for n in range(90_000)), {"command": "dump"}),
}


@pytest.mark.parametrize(("earlier", "output", "how"), KINDS.values(), ids=KINDS)
def test_each_kind_of_view_is_drawn_as_it_was_sent(engine, earlier, output, how):
    if earlier:
        engine.reduce(earlier, **how)
    view = engine.reduce(output, **how)
    assert ("shown earlier" in view.text) == bool(earlier)
    found = explain(view.capsule_id, engine, full=False)
    assert [pair.view for pair in found.pairs if pair.view] == [line for line in view.text.splitlines() if line]
    assert (found.gaps, found.note) == (list(view.receipt.gaps), "")


def test_gaps_beyond_those_on_record_are_counted_too(engine):
    rule = {"name": "quiet", "match_command": "^noisy", "strip_lines_matching": ["^chatter"]}
    engine.state.write("filters.json", json.dumps({"version": 1, "filters": [rule]}).encode())
    view = engine.reduce("".join("chatter and more chatter\n" * 9 + f"fact {n}\n" for n in range(250)), command="noisy")
    assert len(view.receipt.gaps) > database.MOST_GAPS
    assert explain(view.capsule_id, engine, full=False).gaps == list(view.receipt.gaps)


def test_the_view_of_an_excerpt_is_not_passed_off_as_one_of_the_whole(engine):
    capsule_id = engine.store.put(SOURCE.encode() * 2)
    assert engine.reduce(NUMBERED, tool="read", stored_as=capsule_id).capsule_id == capsule_id
    found = explain(capsule_id, engine, full=False)
    assert "excerpt" in found.note and not found.pairs


def test_only_a_person_gets_colour(engine):
    capsule_id = engine.reduce(SOURCE, max_chars=300).capsule_id
    assert "\x1b[" in at_terminal("explain", capsule_id)[1]
    assert "\x1b[" not in at_terminal("explain", capsule_id, env={"CLAUDECODE": "1"})[1]


def test_each_gap_stands_beside_its_marker_and_rule(engine, capsule, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    tests = "".join(f"tests/test_a.py::test_{number} PASSED [ 50%]\n" for number in range(80))
    output = f"{tests}tests/test_a.py::test_last FAILED [100%]\n==== 1 failed, 80 passed in 1.00s ====\n"
    view = engine.reduce(output, command="pytest -v", exit_code=1)
    result = json.loads(capsule("explain", view.capsule_id, "--json").stdout)
    assert [Gap(**gap) for gap in result["gaps"]] == list(view.receipt.gaps) != []
    columns = [line.split("│") for line in result["text"].split("\n") if "│" in line][1:]
    assert [right.strip() for _, right in columns if right] == view.text.splitlines()
    assert any("test_0 PASSED" in left and "omitted" in right for left, right in columns)
    assert any("1 failed" in left and "1 failed" in right for left, right in columns)
    assert "test_40 " not in result["text"] and "test_40 " in capsule("explain", view.capsule_id, "--full").stdout


def test_a_view_that_was_cut_to_a_size_is_drawn_with_the_same_gaps(engine, capsule):
    view = engine.reduce("".join(f"{n * 7919:x} \x07{'ab' * (n % 9)}\n" for n in range(500)), max_chars=300)
    text = capsule("explain", view.capsule_id).stdout
    assert "\x07" not in text
    assert all(f"[lines {gap.first}-{gap.last} omitted" in text for gap in view.receipt.gaps) and view.receipt.gaps


def test_an_original_with_no_view_says_how_to_see_it(engine, capsule):
    done = capsule("explain", engine.store.put(b"whole"))
    assert done.returncode == 1 and "capsule expand" in done.stderr
