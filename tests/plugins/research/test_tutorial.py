import re
import subprocess
from pathlib import Path

import pytest

from tests.plugins.research.cli_driver import git

TUTORIAL = Path(__file__).parents[3] / "docs/research/tutorial.md"


def test_the_tutorial_runs_as_printed_and_ends_in_a_report_with_a_figure(workspace, need):
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    done = subprocess.run([need("bash"), "-e"], input=script, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0001 verified: 3 of 3 checks passed" in done.stdout
    assert "every number is in the results or the plan" in done.stdout
    assert re.findall(r"^0001  (.*?)  ", done.stdout, re.MULTILINE) == ["stale (was verified)", "verified"]
    assert 'src="data:image/svg+xml;base64,' in (workspace / "report.html").read_text()


def test_the_worked_example_takes_a_sweep_to_its_verdict_and_a_clone_reproduces_it(workspace, need, monkeypatch):
    pytest.importorskip("distributed")
    pytest.importorskip("sklearn")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "t")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "t@t")
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.with_name("example.md").read_text(), re.DOTALL))
    done = subprocess.run([need("bash"), "-e"], input=script, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "the deciding run of 6 cells on dask" in done.stdout
    assert done.stdout.count("0001 verified: 3 of 3 checks passed") == 2
    assert done.stdout.count("not present here, so not compared with the record: input tumours") == 1
    assert "0001 reproduced: 12 values within tolerance" in done.stdout
    assert "scikit-learn" in next(workspace.glob("colleague/capsules/*/ledger.jsonl")).read_text()
    assert (workspace / "accuracy.svg").read_text().count("<circle") == 6
    assert len(list(workspace.glob("lab/capsules/*/runs/*/files/cells/*/model.joblib"))) == 6
    assert not re.search(r"\.csv|\.joblib", git(workspace / "colleague", "ls-files"))
    assert git(workspace / "colleague", "status", "--short", "--ignored") == ""
