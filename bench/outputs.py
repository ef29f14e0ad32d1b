"""Score `capsule pipe` on recordings of real programs: python bench/outputs.py [BENCHMARK_DIR]

Prints each family's figures and the cases that save nothing. Exits 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

DEFAULT_BENCHMARK = Path(__file__).resolve().parents[2] / "shared/bench/outputs"
CASE_NET_TARGET = 0.52


def score(benchmark):
    capsule = Path(sys.executable).parent / "capsule"
    with tempfile.TemporaryDirectory() as state:
        defaults = {name: value for name, value in os.environ.items() if not name.startswith("CAPSULE_")}
        command = [sys.executable, benchmark / "score.py", "--json", benchmark / "dev", "--", capsule, "pipe"]
        return json.loads(subprocess.check_output(command, env=defaults | {"CAPSULE_STATE": state}))


def main():
    benchmark = Path(sys.argv[1]) if sys.argv[1:] else DEFAULT_BENCHMARK
    if not (benchmark / "score.py").exists():
        sys.exit(f"{benchmark} has no score.py. Give the folder of the outputs benchmark as the argument.")
    report = score(benchmark)
    total = report["total"]
    print(f"{'family':10} cases  saving  median  case net  missed  grew")
    for name, row in {**report["families"], "all": total}.items():
        shares = f"{row['saving']:7.1%} {row['median']:7.1%} {row['case_net']:9.1%}"
        print(f"{name:10} {row['cases']:5} {shares} {row['missed']:7} {row['grew']:5}")
    print("unchanged:", ", ".join(case["case"] for case in report["cases"] if not case["changed"]))
    for case in report["cases"]:
        if case["missed"]:
            print(f"missed in {case['case']}: {case['missed']}")
    sys.exit(bool(total["missed"] or total["grew"] or total["case_net"] < CASE_NET_TARGET))


if __name__ == "__main__":
    main()
