"""What the front ends cost, as ratios taken in one run: `pytest bench/test_run.py -s`."""

import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import bpe_openai
import pytest
from mcp import Client, StdioServerParameters

from capsule_core import recovery_id

CAPSULE = str(Path(sys.executable).with_name("capsule"))
SIX_IMPORTS = [sys.executable, "-c", "import attrs, cattrs, zstandard, platformdirs, portalocker, pluggy"]
# A child's peak memory starts from its parent's, so a small process has to be the parent.
MEASURE = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(status, time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, file=sys.stderr)
"""


@pytest.fixture(autouse=True)
def scratch_state(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CAPSULE_STATE", str(tmp_path / "state"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def measure(argv, data=b""):
    """Give stdout, seconds, CPU seconds and peak bytes."""
    done = subprocess.run([sys.executable, "-IS", "-c", MEASURE, *argv], input=data, capture_output=True, check=True)
    status, *figures = map(float, done.stderr.split()[-4:])
    assert status == 0, done.stderr
    return done.stdout, *figures


def pytest_output(seed):
    """16 KB, and new each time, so that it has to be stored."""
    lines = [f"tests/test_module_{seed}.py::test_case_{number} PASSED [ 50%]" for number in range(320)]
    return "\n".join([*lines, "FAILED tests/test_a.py::test_b - assert 1 == 2", "== 1 failed in 1s ==\n"]).encode()


def test_a_cold_reduction_takes_at_most_1_3_times_the_required_imports(benchmark):
    samples = []

    def one_pair():
        view, *ours = measure(
            [CAPSULE, "pipe", "--command", "pytest -v", "--exit-code", "1"], pytest_output(time.time_ns())
        )
        assert recovery_id(view.decode())
        samples.append((ours, measure(SIX_IMPORTS)[1:]))

    benchmark.pedantic(one_pair, rounds=21, warmup_rounds=2)
    wall, cpu = (statistics.median(ours[at] / floor[at] for ours, floor in samples[2:]) for at in (0, 1))
    benchmark.extra_info.update(wall_ratio=wall, cpu_ratio=cpu)
    print(f"\ncold reduction: {wall:.2f} times the imports ({cpu:.2f} in CPU time)")
    assert wall <= 1.3


@pytest.mark.timeout(900)
def test_a_gigabyte_streams_through_run(benchmark, tmp_path):
    log = tmp_path / "log"
    pick = random.Random(0).randrange
    # The block is far longer than zstd's window, so its repeats compress no better than new lines would.
    lines = (f"{n} INFO worker {n % 17} handled /items/{pick(10**9)} in {pick(900)} ms\n" for n in range(500_000))
    block = "".join(lines).encode()[: 10**9 // 40]
    with log.open("wb") as file:
        file.writelines([block] * 40)
    assert log.stat().st_size == 10**9
    try:
        digest, *floor, _ = measure(["sh", "-c", 'zstd -q -3 -c "$0" > "$0.zst" && sha256sum "$0"', log])
        # Through a script, as `cat` would mark the output as source that was asked for.
        (tmp_path / "tool").write_text(f"cat '{log}'")
        view, wall, cpu, peak = benchmark.pedantic(measure, ([CAPSULE, "run", "--", "sh", tmp_path / "tool"],))
    finally:
        for path in tmp_path.glob("log*"):
            path.unlink()
    benchmark.extra_info.update(wall_ratio=wall / floor[0], cpu_ratio=cpu / floor[1], peak_mb=peak / 1e6)
    print(f"\n1 GB: {wall / floor[0]:.2f} times zstd and sha256sum ({cpu / floor[1]:.2f} in CPU), {peak / 1e6:.0f} MB")
    assert recovery_id(view.decode()) == f"cap_{digest[:16].decode()}"
    assert peak < 150e6 and wall <= 3 * floor[0]


def test_schemas_and_instructions_take_at_most_200_tokens():
    async def offered():
        async with Client(StdioServerParameters(command=CAPSULE, args=["mcp"], env=dict(os.environ))) as client:
            tools = (await client.list_tools()).tools
            return client.instructions, [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]

    instructions, tools = asyncio.run(offered())
    encode = bpe_openai.get_encoding("o200k_base").encode
    counts = len(encode(instructions)), len(encode(json.dumps(tools, separators=(",", ":"))))
    print(f"\ninstructions {counts[0]} + schemas {counts[1]} = {sum(counts)} tokens")
    assert sum(counts) <= 200
