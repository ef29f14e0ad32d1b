"""Time `list` and `search` on a workspace of verified capsules, as whole commands.

    python bench/research/scale.py [--capsules 10000] [--keep FOLDER]

One capsule really runs, with a figure and a report. The others are copies under their own ids and titles.
"""

import argparse
import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attrs

from capsule_plugins.research.record.ledger import Chain

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.plugins.research.cli_driver import SVG, Driver, check, experiment, plan

WORDS = [f"{a}{b}" for a in ("gradient", "noise", "batch", "prior", "decay") for b in ("", *"bcdfghjklmnpq")]


def build(root, count):
    lab, rng = Driver(root), random.Random(0)
    figure = f"open('results/figures/x.svg', 'w').write({SVG!r})"
    lab.decided(plan(more=check("artifact", "results/figures/x.svg", "figure")), experiment(before=figure))
    opened, frozen, *rest = Chain.read(lab.path / "ledger.jsonl").entries
    for number in range(2, count + 1):
        name, path = f"{number:04}", root / f"capsules/topic-{number % 100}/{number:04}-trial"
        shutil.copytree(lab.path, path, ignore=shutil.ignore_patterns("code-*", ".git*"))
        title = " ".join(rng.sample(WORDS, 5))
        manifest = lab.read("capsule.toml").replace('"0001"', f'"{name}"').replace('"Trial"', f'"{title}"')
        (path / "capsule.toml").write_text(manifest)
        (path / "REPORT.md").write_text(" ".join(rng.choices(WORDS, k=100)))
        entries = [attrs.evolve(opened, id=name), attrs.evolve(frozen, title=title), *rest]
        (path / "ledger.jsonl").write_text(Chain().extended(entries).text)


def timed(root, *args):
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([Path(sys.executable).with_name("capsule"), *args], cwd=root, capture_output=True, check=True)
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout.decode()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--capsules", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="Build the workspace here, or use the one that is here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).resolve() / "lab"
        os.environ["CAPSULE_STATE"] = str(root.with_name("state"))
        if not root.exists():
            root.mkdir(parents=True)
            build(root, options.capsules)
            print("reindex: {:.1f} s, {:.1f} s of CPU".format(*timed(root, "reindex")))
        labels = [row["label"] for row in json.loads(timed(root, "list", "--json")[2])["capsules"]]
        assert labels == ["verified"] * options.capsules
        slowest = 0.0
        for args in (["list"], ["search", "gradient noise"], ["search", "-n", "20", "gradient noise"], ["show", "7"]):
            walls, cpus, outputs = zip(*(timed(root, *args) for _ in range(5)), strict=True)
            assert "verified" in outputs[0]
            slowest = max(slowest, statistics.median(walls))
            print(f"{' '.join(args):30} {statistics.median(walls):.2f} s, {statistics.median(cpus):.2f} s of CPU")
    return int(slowest >= 1)


if __name__ == "__main__":
    raise SystemExit(main())
