"""What a reader would ask about, hidden among lines that are rightly omitted."""

import json
import random

import pytest

from tests.plugins.profiles.helpers import omitted, text_of, view_of
from tests.plugins.profiles.test_python import PYTEST

TREES = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "pine", "rowan", "teak", "willow", "yew"]
NAMES = [f"{first}_{second}" for first in TREES for second in TREES]


def shortened(engine, lines, command="./run", exit_code=0):
    view = engine.reduce(text_of(lines), command=command, exit_code=exit_code)
    assert len(omitted(view)) > len(lines) // 2
    return view.text


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("[       OK ] Suite.{} (2 ms)", "[       OK ] Suite.big (926 ms)"),
        ("    ✔ {}", "    ✔ exports (794ms)"),
        ("--- PASS: Test{} (0.40s)", "--- PASS: TestBig (12.01s)"),
        ("ok 1 - {}\n  ---\n  duration_ms: 0.3\n  ...", "ok 1 - big\n  ---\n  duration_ms: 1500.2\n  ..."),
        ("[ OK ] {}", "[ OK ] gateway (certificate expires in 3 days)"),
        ("[ OK ] {}", "[ OK ] disk warning: 97% full"),
        ("ok 1 - {}", "ok 1 - upload # SKIP no bucket is set, so there is nowhere that this could upload to"),
    ],
)
def test_a_pass_that_was_slow_skipped_or_has_a_remark_stays(engine, usual, odd):
    lines = [usual.format(name) for name in NAMES]
    lines[70] = odd
    assert odd in shortened(engine, [*lines, "169 passed"])


def test_steps_without_a_total_keep_the_first_and_the_last(engine):
    steps = [f"  Applying shop.{name}... OK" for name in NAMES]
    assert [line for line in shortened(engine, steps).splitlines() if "OK" in line] == [steps[0], steps[-1]]


def test_pytest_keeps_each_reason_for_a_skip_and_a_test_for_each_warning(engine, workspace):
    (workspace / "test_a.py").write_text(
        "import pytest, warnings\n"
        "@pytest.mark.parametrize('n', range(60))\n"
        "def test_a(n): pytest.skip('could not load ' + ('oak' if n == 30 else 'elm'))\n"
        "def test_old(): warnings.warn('use new()')\n"
    )
    _, view = view_of(engine, f"{PYTEST} -v", workspace)
    assert (view.text.count("could not load elm"), view.text.count("could not load oak")) == (59, 1)
    assert "test_a.py::test_old\n" in view.text


def test_each_kind_of_warning_is_quoted_as_it_was_printed(engine):
    lines = [f"a.c:{n}:9: warning: unused variable ‘{name}’ [-Wunused-variable]" for n, name in enumerate(NAMES)]
    lines[70] = "a.c:70:4: warning: function returns address of local variable [-Wreturn-local-addr]"
    lines[-1] = lines[-1].replace("a.c", "last.c")
    text = shortened(engine, lines)
    assert lines[0] in text
    assert lines[70] in text
    assert "last.c:168:9 (for ‘yew_yew’)" in text


def test_a_flood_under_one_code_hides_neither_another_wording_nor_a_note_on_another_line(engine):
    lines = [f'a.py:{n}: error: Class cannot subclass "{name}"  [misc]' for n, name in enumerate(NAMES)]
    odd = ['a.py:500: note: Revealed type is "int"', "a.py:501: error: Signature is incompatible  [misc]"]
    assert set(odd) <= set(shortened(engine, [*lines, *odd], exit_code=1).splitlines())


def test_source_that_a_script_printed_stays_whole(engine):
    block = [f"    total += weigh({tree!r}, the_basket)" for tree in TREES]
    source = [*block, *(f"{name} = {name[::-1]}(1, {name.upper()})" for name in NAMES), *block]
    assert not omitted(engine.reduce(text_of(source), command="python show.py", exit_code=0))


def test_every_installed_version_stays_if_the_command_names_no_package(engine):
    steps = [f"{verb} {name} (1.2-3) ..." for verb in ("Unpacking", "Setting up") for name in NAMES]
    view = engine.reduce(text_of(steps), command="./bootstrap", exit_code=0)
    assert text_of(steps[len(NAMES) :]) in view.text
    assert "Unpacking" not in view.text


def test_a_series_keeps_its_best_result(engine):
    assert "batch=96 rate=1000/s" in shortened(engine, [f"batch={n} rate={1000 - abs(n - 96)}/s" for n in range(400)])


@pytest.mark.parametrize("stamp", ["2026-03-02 {}", "10.0.0.1 [02/Mar/2026:{} +0000]"])
def test_a_log_keeps_both_sides_of_a_silence(engine, stamp):
    seconds = [*range(200), *range(1500, 1700)]
    lines = [stamp.format(f"10:{n // 60:02}:{n % 60:02}") + " INFO heartbeat" for n in seconds]
    assert text_of(lines[199:201]) in shortened(engine, lines)


def test_json_keeps_an_odd_value_inside_a_list_and_a_null_among_unique_values(engine):
    chance = random.Random(3)
    pods = [{"owner": "".join(chance.choices("wxyz", k=12)), "parts": [{"state": "up"}]} for _ in range(600)]
    pods[41]["parts"][0]["state"] = "looping"
    pods[212]["owner"] = None
    shown = json.loads(
        engine.reduce(json.dumps(pods, indent=1), command="./pods", max_chars=2_000).text.splitlines()[1]
    )
    assert pods[41] in shown
    assert pods[212] in shown
    assert len(shown) < 50


def test_a_trace_that_lies_wholly_in_an_installed_program_keeps_the_frames_near_the_error(engine):
    frames = [f'  File "/env/site-packages/tool/{name}.py", line 3, in {name}' for name in NAMES[:30]]
    text = shortened(engine, ["Traceback (most recent call last):", *frames, "KeyError: 'x'"], exit_code=1)
    assert text_of(frames[-5:]) in text


def test_a_counter_that_skips_is_shown_on_both_sides(engine):
    lines = [f"committed batch {n} of 400" for n in range(400) if n != 213]
    assert text_of(lines[212:214]) in shortened(engine, lines)


def test_a_pass_that_printed_something_stays_with_it(engine):
    lines = [f"  ✔ {name}" for name in NAMES]
    lines.insert(70, "sum() is old, use total()")
    assert text_of(lines[70:72]) in shortened(engine, [*lines, "  169 passing"])


def test_a_document_inside_a_json_string_stays_whole(engine):
    log = "\n".join(f"cc -c part{n}.c -o part{n}.o" for n in range(700))
    assert json.dumps(log) in engine.reduce(json.dumps({"log": log}), command="./job").text
