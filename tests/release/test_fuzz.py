"""A short, seeded run of bench/fuzz.py, and what longer runs have found."""

import json
import subprocess
import sys

from tests.release.pages import ROOT


def test_a_seeded_run_finds_nothing(tmp_path):
    command = [sys.executable, ROOT / "bench/fuzz.py", "--cases", "150", "--no-pump", "--keep", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("150 cases, 0 findings")) == (0, 7), done.stdout + done.stderr


def test_half_a_surrogate_pair_in_a_filters_test_is_no_crash(engine):
    rule = {"name": "a", "exclude": "^x", "tests": [{"input": "x\nkept \ud800", "expected": ["kept"]}]}
    engine.state.write("filters.json", json.dumps({"filters": [rule]}).encode())
    assert engine.call("filters", {"operation": "test"}).exit_code == 0


def test_half_a_surrogate_pair_in_a_replacement_is_no_crash(engine):
    step = {"pattern": "a", "replacement": "\ud800"}
    rule = {"name": "a", "replace": [step], "exclude": "^x", "tests": [{"input": "a b", "expected": ["b"]}]}
    engine.state.write("filters.json", json.dumps({"filters": [rule]}).encode())
    assert engine.call("filters", {"operation": "test"}).exit_code == 0
