"""Real runs of pytest, unittest and Python itself."""

import pytest

from capsule_core import HostLimits
from tests.plugins.profiles.helpers import capture_of, text_of, view_of

SUITE = """
import json, warnings
import pytest

def load(key):
    return json.loads("{}")[key.split("-")[0]]

@pytest.mark.parametrize("n", range(60))
def test_passes(n):
    warnings.warn("old_name() is deprecated", DeprecationWarning)

@pytest.mark.parametrize("n", range(12))
def test_one_cause(n):
    if n == 9:
        print("the cart was empty")
    load(f"gold-{n}")

def test_other_cause():
    total = 2 + 2
    assert total == 5
"""
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -p no:cacheprovider"


@pytest.mark.parametrize("options", ["", "-v --color=yes", "-q --tb=short -rA", "-v 2>&1 | tail -n 400"])
def test_pytest_keeps_each_failure_with_what_a_test_printed(engine, workspace, options):
    (workspace / "test_shop.py").write_text(SUITE)
    output, view = view_of(engine, f"{PYTEST} {options}", workspace)
    lines = view.text.splitlines()
    assert view.receipt.profile == "pytest"
    assert len(view.text) < len(output)
    assert "E       KeyError: 'gold'" in lines or "E   KeyError: 'gold'" in lines
    assert lines.count("the cart was empty") == 1
    for fact in ("assert 4 == 5", "test_shop.py:20", "test_shop.py:6", "test_one_cause[11]", "old_name() is dep"):
        assert fact in view.text
    assert "test_passes[30]" not in view.text
    verdict = engine.plugins.hook.capsule_test_outcome(capture=capture_of(output))
    assert verdict == "13 failed, 60 passed, 60 warnings"


def test_pytest_is_shortened_in_a_chain_whose_source_stays_whole(engine, workspace):
    (workspace / "test_shop.py").write_text(SUITE)
    _, view = view_of(engine, f"cat test_shop.py && {PYTEST} -v", workspace)
    assert view.text.startswith(SUITE)
    assert "test_passes[30]" not in view.text


def test_hundreds_of_failures_with_one_cause_do_not_bury_another(engine, workspace):
    many = "import pytest\n@pytest.mark.parametrize('n', range(150))\ndef test_a(n):\n    raise OSError('disk')\n"
    (workspace / "test_many.py").write_text(f"{many}def test_z():\n    raise KeyError('gold')\n")
    output, view = view_of(engine, PYTEST, workspace, max_chars=3_000)
    assert "FAILED test_many.py::test_z - KeyError: 'gold'" in view.text
    assert "151 failed" in view.text
    whole = engine.reduce(output, command=PYTEST, exit_code=1, host=HostLimits("uncut")).text
    assert all(f"test_a[{n}]" in whole for n in range(150))


def test_a_killed_pytest_keeps_its_marks_of_failure(engine):
    progress = [f"tests/test_{n}.py {'.' * 30}{'F' if n == 9 else '.'} [ {n + 10}%]\n" for n in range(30)]
    view = engine.reduce("".join(progress), command="pytest", exit_code=137)
    assert progress[9] in view.text
    assert progress[20] not in view.text


def test_unittest_names_every_test_that_shares_a_cause(engine, workspace):
    passing = "".join(f"    def test_fine_{n}(self): pass\n" for n in range(30))
    broken = "".join(f"    def test_broken_{n}(self): load()\n" for n in range(8))
    odd = "    def test_odd(self): self.assertEqual('a', 'b')\n"
    head = "import unittest\ndef load(): raise OSError('no disk')\nclass Shop(unittest.TestCase):\n"
    (workspace / "test_shop.py").write_text(head + passing + broken + odd)
    output, view = view_of(engine, "python -m unittest -v", workspace)
    assert view.text.count("OSError: no disk") == 1
    assert all(f"ERROR: test_broken_{n} " in view.text for n in range(8))
    assert "AssertionError: 'a' != 'b'" in view.text
    assert "test_fine_15" not in view.text
    verdict = engine.plugins.hook.capsule_test_outcome(capture=capture_of(output))
    assert verdict == "39 tests, FAILED (failures=1, errors=8)"


def test_a_traceback_keeps_own_frames_and_the_innermost(engine, workspace):
    program = "import asyncio, json\nasync def load():\n    json.loads('{x')\nasyncio.run(load())\n"
    (workspace / "load.py").write_text(program)
    output, view = view_of(engine, "python load.py", workspace)
    assert "in run_until_complete" in output
    assert "in run_until_complete" not in view.text
    for fact in ("line 3, in load", "line 4, in <module>", "in raw_decode", "JSONDecodeError: Expecting property"):
        assert fact in view.text


def test_mutual_recursion_is_counted(engine, workspace):
    (workspace / "loop.py").write_text("def even(): odd()\ndef odd(): even()\neven()\n")
    _, view = view_of(engine, "python loop.py", workspace)
    assert " lines above, 49" in view.text
    assert "RecursionError" in view.text
    assert 1 <= view.text.count(", in odd") <= 2


@pytest.mark.parametrize(
    ("output", "verdict"),
    [
        ("= tests finished: 90 passed, 2 expected to fail, in 3.11 seconds =", "90 passed, 2 expected to fail"),
        ("120 checks, 1 failed\nmake: *** [test] Error 1", "120 checks, 1 failed"),
        ("batch 41 failed to load", None),
    ],
)
def test_an_unknown_runners_verdict_is_its_counts_without_the_time(engine, output, verdict):
    assert engine.plugins.hook.capsule_test_outcome(capture=capture_of(output)) == verdict
    assert engine.plugins.hook.capsule_test_outcome(capture=capture_of(output, "cat old.txt")) is None


def test_a_verbose_doctest_keeps_the_example_that_failed(engine, workspace):
    (workspace / "sums.txt").write_text(text_of(f">>> {n} + 100\n{n + 100 + (n == 17)}" for n in range(40)))
    _, view = view_of(engine, "python -m doctest -v sums.txt", workspace)
    assert "Failed example:\n    17 + 100\nExpected:\n    118\nGot:\n    117\n" in view.text
    assert "30 + 100" not in view.text
