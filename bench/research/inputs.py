"""Time whole commands on a capsule whose input is 100,000 files, and on one whose input is a 10 GB file.

    python bench/research/inputs.py [--files 100000] [--gigabytes 10]

The large file is sparse, so its time is that of hashing and not of a disk. Everything is deleted afterwards.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLAN = """hypothesis = "The input is there."
results_contract = {{ x = "Its size, with noise." }}
checks = [{{ id = "there", kind = "expr", expr = "results.x > 1" }}]
inputs = {{ data = "{path}" }}
"""
CODE = """import json, os, random
noise = random.Random(os.environ["CAPSULE_SEED"]).random()
json.dump({"x": os.stat(os.environ["CAPSULE_INPUT_DATA"]).st_size + noise}, open("results/results.json", "w"))
"""


def timed(root, *args):
    began, before = time.perf_counter(), os.times()
    done = subprocess.run([Path(sys.executable).with_name("capsule"), *args], cwd=root, capture_output=True, text=True)
    wall, after = time.perf_counter() - began, os.times()
    assert done.returncode == 0, done.stdout + done.stderr
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return wall, cpu, done.stdout


def measure(root, data):
    root.mkdir()
    timed(root, "new", "Input")
    capsule = root / "capsules/0001-input"
    (capsule / "prereg.toml").write_text(PLAN.format(path=data.as_posix()))
    (capsule / "run.py").write_text(CODE)
    for args in (["freeze", "1"], ["run", "1"], ["verify", "1", "--no-judge"], ["list"], ["list"]):
        wall, cpu, said = timed(root, *args)
        print(f"  {args[0]:7}{wall:6.1f} s, {cpu:5.1f} s of CPU", flush=True)
    assert said.split()[1:] == ["verified", "Input"], said
    print(f"  the capsule takes {sum(file.stat().st_size for file in capsule.rglob('*') if file.is_file()):,} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--gigabytes", type=float, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["CAPSULE_STATE"] = str(scratch / "state")
        for number in range(options.files):
            (folder := scratch / f"images/{number % 100}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.png").write_bytes(number.to_bytes(4) * 256)
        print(f"{options.files:,} files of 1 KiB")
        measure(scratch / "many", scratch / "images")
        with (scratch / "large.bin").open("wb") as file:
            file.truncate(int(options.gigabytes * 10**9))
        print(f"One file of {options.gigabytes:g} GB")
        measure(scratch / "large", scratch / "large.bin")


if __name__ == "__main__":
    main()
