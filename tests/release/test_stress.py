"""The quick version of bench/stress.py."""

import subprocess
import sys

import pytest

from tests.release.pages import ROOT


@pytest.mark.parametrize("scenario", ["crowd", "kills", "full-disk", "damage", "plugins", "server", "large-store"])
def test_the_scenario_keeps_every_promise(scenario):
    done = subprocess.run(
        [sys.executable, ROOT / "bench/stress.py", "--quick", scenario], capture_output=True, text=True
    )
    if done.stdout.startswith("skip"):
        pytest.skip(done.stdout)
    assert done.returncode == 0 and done.stdout.startswith(f"ok   {scenario}"), done.stdout + done.stderr
