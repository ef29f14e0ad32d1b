import json
import re

import pytest

from capsule_core import HostLimits, Reader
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


def explained(capsule, capsule_id, *options):
    return json.loads(capsule("explain", capsule_id, "--json", *options).stdout)


def lines_marked(mark, text):
    return {int(number): line for number, line in re.findall(rf"(?m)^ *(\d+) {mark} (.*)", text)}


@pytest.mark.parametrize(("earlier", "output", "how"), KINDS.values(), ids=KINDS)
def test_exactly_the_lines_that_a_view_left_out_are_marked(engine, capsule, earlier, output, how):
    if earlier:
        engine.reduce(earlier, **how)
    view = engine.reduce(output, **how)
    assert ("shown earlier" in view.text) == bool(earlier)
    found, lines = explained(capsule, view.capsule_id, "--full"), output.expandtabs(4).splitlines()
    left_out = {number for gap in view.receipt.gaps for number in range(gap.first, gap.last + 1)}
    assert lines_marked("-", found["text"]) == {n: lines[n - 1] for n in left_out if lines[n - 1]}
    assert sum(found["hidden_by_rule"].values()) == len(left_out)
    assert ("No whole line was left out" in found["text"]) == (not left_out)


def test_every_gap_is_on_record_even_after_its_rule_has_gone(engine, capsule):
    rule = {"name": "quiet", "match_command": "^noisy", "strip_lines_matching": ["^chatter"]}
    engine.state.write("filters.json", json.dumps({"version": 1, "filters": [rule]}).encode())
    view = engine.reduce("".join("chatter and more chatter\n" * 9 + f"fact {n}\n" for n in range(250)), command="noisy")
    (engine.state.path / "filters.json").unlink()
    found = explained(capsule, view.capsule_id)
    assert len(found["gaps"]) == len(view.receipt.gaps) > 200 and not found["note"]
    assert list(lines_marked(" ", found["text"]).values()) == re.findall(r"(?m)^fact \d+", view.text)


def test_the_view_of_an_excerpt_is_not_passed_off_as_one_of_the_whole(engine, capsule):
    capsule_id = engine.store.put(SOURCE.encode() * 2)
    assert engine.reduce(NUMBERED, tool="read", stored_as=capsule_id, max_chars=500).capsule_id == capsule_id
    found = explained(capsule, capsule_id)
    assert "excerpt" in found["note"] and "function_" not in found["text"]


def test_only_a_person_gets_colour(engine):
    capsule_id = engine.reduce(SOURCE, max_chars=300).capsule_id
    assert "\x1b[" in at_terminal("explain", capsule_id)[1]
    assert "\x1b[" not in at_terminal("explain", capsule_id, env={"CLAUDECODE": "1"})[1]


def test_a_long_gap_stands_under_its_rule_and_is_abridged(engine, capsule):
    tests = "".join(f"tests/test_a.py::test_{number} PASSED [ 50%]\n" for number in range(80))
    output = f"{tests}tests/test_a.py::test_last FAILED [100%]\n==== 1 failed, 80 passed in 1.00s ====\n"
    view = engine.reduce(output, command="pytest -v", exit_code=1)
    assert capsule("explain", view.capsule_id).stdout.splitlines()[-8:] == [
        f"   > left out: {view.receipt.gaps[0].rule}",
        " 1 - tests/test_a.py::test_0 PASSED [ 50%]",
        " 2 - tests/test_a.py::test_1 PASSED [ 50%]",
        "   - … 76 more",
        "79 - tests/test_a.py::test_78 PASSED [ 50%]",
        "80 - tests/test_a.py::test_79 PASSED [ 50%]",
        "81   tests/test_a.py::test_last FAILED [100%]",
        "82   ==== 1 failed, 80 passed in 1.00s ====",
    ]


def test_an_original_cannot_drive_the_terminal(engine, capsule):
    view = engine.reduce("".join(f"{n * 7919:x} \x07\x9b{'ab' * (n % 9)}\n" for n in range(500)), max_chars=300)
    text = capsule("explain", view.capsule_id).stdout
    assert "1eef" in text and not {"\x07", "\x9b"} & set(text)


def test_an_original_with_no_view_says_how_to_see_it(engine, capsule):
    done = capsule("explain", engine.store.put(b"whole"))
    assert done.returncode == 1 and "capsule expand" in done.stderr
