"""Chains of commands, and tests that are run again."""

from capsule_core import Reader
from tests.plugins.profiles.helpers import omitted, view_of
from tests.plugins.profiles.test_python import PYTEST

READER = Reader("session")


def write_sources(folder):
    for name in "ab":
        (folder / f"{name}.py").write_text("".join(f"value_{name}{n} = compute({n}, 'more')\n" for n in range(1, 81)))


def test_each_read_of_a_chain_is_remembered_under_its_own_file(engine, workspace):
    write_sources(workspace)
    view_of(engine, "sed -n 1,30p a.py; sed -n 41,70p b.py", workspace, reader=READER)
    _, view = view_of(engine, "sed -n 50,70p b.py && echo ---- && cat a.py", workspace, reader=READER)
    assert view.text.startswith("[b.py lines 50-70 shown earlier]\n----\n[a.py lines 1-30 shown earlier]\nvalue_a31 ")


def test_a_range_past_the_end_of_a_file_is_not_guessed_at(engine, workspace):
    write_sources(workspace)
    view_of(engine, "sed -n 61,90p a.py; sed -n 1,30p b.py", workspace, reader=READER)
    assert "earlier" not in view_of(engine, "sed -n 1,30p b.py", workspace, reader=READER)[1].text


def test_each_part_is_laid_out_by_its_kind(engine, workspace):
    write_sources(workspace)
    command = "cat a.py; echo == hits; grep -n 'e(7' a.py b.py; echo == run; seq -f 'step %g ok' 300"
    _, view = view_of(engine, command, workspace)
    assert view.text.startswith((workspace / "a.py").read_text() + "== hits\na.py:\n7\tvalue_a7 ")
    assert len(omitted(view)) == 297


def test_a_rerun_says_what_changed_and_still_names_each_failure(engine, workspace):
    def run(failing, options=""):
        tests = (f"def test_{n}():\n    assert {n} not in FAILING\n" for n in range(30))
        (workspace / "test_a.py").write_text(f"FAILING = {failing}\n" + "".join(tests))
        return view_of(engine, f"PYTHONDONTWRITEBYTECODE=1 {PYTEST} -v {options}", workspace, reader=READER)[1].text

    assert "since the last run" not in run([1, 2, 3])
    second = run([3, 4])
    assert "[since the last run: 2 fixed; 1 still failing: test_a.py::test_3; 1 new: test_a.py::test_4]" in second
    assert "FAILED test_a.py::test_3" in second
    assert "since the last run" not in run([3, 4], "-k 'not 4'")
    run([])
    assert "since the last run" not in run([3])
