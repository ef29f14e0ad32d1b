"""What running commands side by side costs, as a ratio taken in one run: `pytest bench/test_batch.py -s`."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from capsule_core import Caller, Engine

ROUNDS = 7


@pytest.mark.parametrize("cold", [False, True], ids=["warm", "cold"])
@pytest.mark.parametrize("lines", [0, 100])
def test_eight_one_second_commands_take_under_one_and_a_half_times_one(tmp_path, lines, cold):
    """The one is a plain `run`. The eight are stored and indexed too, and no round repeats an earlier output."""
    engine, caller = Engine(tmp_path / "state"), Caller(cwd=tmp_path)

    def seconds(action, payload):
        began = time.perf_counter()
        if cold:
            argv = [Path(sys.executable).with_name("capsule"), "call", action, json.dumps(payload)]
            environment = {**os.environ, "CAPSULE_STATE": str(engine.state.path)}
            subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, check=True)
        else:
            assert engine.call(action, payload, caller=caller).exit_code == 0
        return time.perf_counter() - began

    ratios, cpu = [], []
    for turn in range(ROUNDS):
        commands = [f"sleep 1; seq -f 'round {turn} part {part} row %g' {lines}" for part in range(9)]
        one, cpu_before = seconds("run", {"command": commands.pop()}), time.process_time()
        ratios.append(seconds("batch", {"commands": commands, "concurrency": 8}) / one)
        cpu.append(time.process_time() - cpu_before)
    print(f"\n{lines} lines each, {cold=}: median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}")
    if not cold:
        print(f"Capsule's own CPU time in a batch: median {statistics.median(cpu):.2f} s")
    assert statistics.median(ratios) < 1.5
