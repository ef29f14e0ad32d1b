import re
import subprocess
from pathlib import Path

TUTORIAL = Path(__file__).parents[3] / "docs/research-tutorial.md"


def test_the_tutorial_runs_as_printed_and_ends_in_a_report_with_a_figure(workspace, need):
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    done = subprocess.run([need("bash"), "-e"], input=script, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0001 verified: 3 of 3 checks passed" in done.stdout
    assert "every number is in the results or the plan" in done.stdout
    assert re.findall(r"^0001  (.*?)  ", done.stdout, re.MULTILINE) == ["stale (was verified)", "verified"]
    assert 'src="data:image/svg+xml;base64,' in (workspace / "report.html").read_text()
