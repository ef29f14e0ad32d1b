"""Small recordings of real programs, each with a planted fault. The facts are model-labelled."""

import random
from pathlib import Path

import pytest

from capsule_core.plugin import terminal_lines
from tests.plugins.profiles.helpers import capture_of, omitted, selection_of, text_of

# Name: the profile if it is shortened, the verdict, a piece of noise if it has any, and the facts.
CASES = {
    "cargo-backtrace": ("test", "6 failed, 24 passed", "panic_fmt", ["on a `None` value", "src/lib.rs:1:40"]),
    "ctest": ("test", "1 tests failed out of 60", "t_hotel", ["t_kilo", "checksum differs at byte 12"]),
    "go-panic": ("test", "1 packages failed", "TestAlpha_Golf", ["TestKilo", "index out of range [5]", "x.go:3"]),
    "go-table": ("test", "1 packages failed", "TestPrice/golf", ["TestPrice/kilo", "x_test.go:4: got 4, want 5"]),
    "jest": ("test", "7 failed, 30 passed, 37 total", "has golf", ["x.trimm is not", "trims foxtrot", "Received: 4"]),
    "meson": ("test", None, "hotel", ["kilo", "exit status 1"]),
    "minitest": ("test", "100 runs, 97 assertions, 1 failures, 3 errors, 0 skips", "test_golf", ["Actual: 4", "sizee"]),
    "mocha": ("test", "13 failed, 80 passed", "handles golf", ["expected 3 got 2", "db is closed", "cart.js:3"]),
    "node-spec": ("test", "1 failed, 99 passed", "price of golf", ["price of kilo", "4 !== 5", "t.test.js:2"]),
    "node-tap": ("test", "1 failed, 19 passed", "price of golf", ["price of kilo", "4 !== 5", "# fail 1"]),
    "prove": ("test", "FAIL", "size of golf", ["size of kilo", "got: '4'", "t/b.t line 2"]),
    "tape": ("test", "1 failed, 59 passed", "golf", ["price of kilo", "actual:   4"]),
    "vitest": ("test", "1 failed, 30 passed", "has golf", ["expected 4 to be 5", "a.test.js:3"]),
    "rspec": (None, "74 examples, 2 failures, 1 pending", None, ["got: 81", "spec.rb:75", "handles IDN"]),
    "googletest": ("test", "7 failed, 60 passed", "Str.fold_", ["Str.Big (926", "t.cc:49", "no device", "Small/19"]),
    "phpunit": ("test", None, "Fold parse", ["'vat' => 21", "CartTest.php:63", "Division by zero", "Redis"]),
    "autoconf": ("build", None, "limits.h", ["sys/event.h... no", "without encryption", "libyaml9 is required"]),
    "eslint": ("diagnostic", None, None, ["f4.js\n", "'totl' is not defined", "no-var", "eqeqeq"]),
    "gxx": ("diagnostic", None, "is not derived from ‘const std::move", ["a.cpp:5", "a.cpp:6", "‘operator<’"]),
    "javac": (
        "diagnostic",
        None,
        "S3.java:2: warning",
        ["method count()", "S8.java:4", "S5.java:5: error", "10 errors"],
    ),
    "maven-compile": (
        "diagnostic",
        None,
        "maven-resources-plugin",
        ["method count()", "S5.java:[5,19]", "BUILD FAILURE"],
    ),
    "ruff": ("diagnostic", None, "--> m2.py", ["Undefined name `totl`", "m3.py:13", "F841", "Found 26 errors"]),
    "rustc": ("diagnostic", None, "if (true)", ["expected `u32`, found `&str`", "expected `bool`, found integer"]),
    "shellcheck": (None, None, None, ["SC2086", "SC2164", "In b.sh line 23"]),
    "tsc-pretty": (
        "diagnostic",
        None,
        "f3.ts:1:14 - error",
        ["Cannot find name 'prise'", "f9.ts:1", "Found 13 errors"],
    ),
    "yamllint": ("diagnostic", None, None, ["c.yml\n", 'duplication of key "kilo"', "truthy"]),
    "surefire": (
        "test",
        "Tests run: 128, Failures: 1, Errors: 9, Skipped: 0",
        "Running shop.OrderTest",
        ["expected:<120> but was:<119>", "BasketTest.java:7", "Rates.java:4", "encode(shop.TariffTest)"],
    ),
    "gradle": ("test", "128 tests, 10 failed", "OrderTest", ["but was:<119>", "Rates.java:4", "TariffTest > encode"]),
    "robot": ("test", "60 tests, 59 passed, 1 failed", "Merge Order", ["Filter Coupon", "41 != 42"]),
    "doctest-cpp": (None, None, None, ["sort_order", "rounds half", "41 == 42", "no such"]),
    "clang": ("diagnostic", None, "ostream:108", ["main.cpp:8", "main.cpp:10", "main.cpp:11", "4 errors generated"]),
    "dotnet-build": (
        "diagnostic",
        None,
        "Wallet.cs(2,16): warning",
        ["'totl' does not exist", "CS0029", "32 Warning(s)"],
    ),
    "ant": ("diagnostic", None, "P3.java:2: warning", ["[javac] /home/user/app/src/P7.java:3: error", "method g()"]),
    "biome": (
        "diagnostic",
        None,
        "1 │ export function parse",
        ["noDebugger", "coupon.js:13", "variable spare is unused"],
    ),
    "oxlint": ("diagnostic", None, "[order.js:10:7", ["no-debugger", "coupon.js:13", "'spare' is declared"]),
    "composer": ("deps", None, "Locking shop/ship-order", ["shop/ship-order (2.6.0)", "40 installs"]),
    "sass": ("generic", None, None, ["Undefined variable", "$brand-colr", "main.scss 3:", "math.div"]),
    "valgrind": (None, None, None, ["Invalid write", "a.c:34", "ship_basket", "lost: 386 bytes"]),
    "dotnet-trace": ("trace", None, "Enumerable.", ["string '1O'", "Program.cs:line 4", "batch 7 rejected"]),
    "go-deadlock": ("trace", None, "goroutine 30 ", ["all goroutines are asleep", "main.go:3", "main.go:4"]),
    "java": ("trace", None, "ReferencePipeline", ["no rate for uk", "A.java:3", "A.java:5", "priced order 60"]),
}
every_case = pytest.mark.parametrize("name", CASES)


def recording(name):
    return (Path(__file__).parent / "recordings" / f"{name}.txt").read_text(encoding="utf-8")


@every_case
def test_content_alone_picks_the_profile_which_keeps_the_facts_and_drops_the_noise(engine, name):
    profile, _, noise, facts = CASES[name]
    view = engine.reduce(recording(name), command="make check", exit_code=1)
    assert (view.receipt.profile if view.shortened else None) == profile
    assert [fact for fact in facts if fact not in view.text] == []
    if noise:
        assert noise in text_of(terminal_lines(recording(name)))
        assert noise not in view.text


@every_case
def test_every_line_is_shown_verbatim_or_lies_in_a_marked_gap(engine, name):
    view = engine.reduce(recording(name), command="make check", exit_code=1)
    shown, gaps = {*view.text.split("\n"), *terminal_lines(view.text)}, omitted(view)
    lines = enumerate(terminal_lines(recording(name)), 1)
    assert [line for number, line in lines if number not in gaps and line not in shown] == []


@every_case
def test_windows_line_ends_give_the_same_view(engine, name):
    views = [
        engine.reduce(recording(name).replace("\n", end), command="make check", exit_code=1) for end in ("\n", "\r\n")
    ]
    assert len({view.body for view in views}) == 1


@every_case
def test_the_verdict_holds_the_counts(engine, name):
    assert engine.plugins.hook.capsule_test_outcome(capture=capture_of(recording(name))) == CASES[name][1]


@every_case
def test_a_recording_that_is_read_as_a_file_stays_whole(engine, name):
    assert not omitted(engine.reduce(recording(name), command="cat expected.txt", exit_code=0))


@every_case
def test_a_line_that_no_rule_knows_is_shown_wherever_it_stands(name):
    lines = recording(name).splitlines()
    for place in random.Random(name).sample(range(len(lines)), 20):
        output = text_of([*lines[:place], "the moon is in the wrong quarter", *lines[place:]])
        for asked in ("auto", "generic"):
            assert place not in selection_of(capture_of(output), asked).hidden


@every_case
def test_no_cue_keeps_a_rule_from_lines_that_it_would_hide_on_request(name):
    capture = capture_of(recording(name))
    unasked, asked = selection_of(capture).hidden, selection_of(capture, "generic").hidden
    # Unasked, the rules stop once only a few lines are open.
    assert len(asked.keys() - unasked.keys()) <= 1
