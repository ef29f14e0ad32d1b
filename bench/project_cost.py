"""Measure the CPU time and memory of `project`, against one `rg -n QuerySet`.

    python bench/project_cost.py DJANGO [--copies 10] [--rounds 3]

Each round is a fresh process with an empty state folder, on a copy of the tree.
ripgrep runs between the measurements, so that a busy machine slows both alike.
The cold figure includes the imports and the first query; the others are medians of queries in that process.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUERIES = [
    "QuerySet.ordered is incorrect for GROUP BY queries on models with Meta.ordering",
    "debug error view does not respect __suppress_context__",
    "shell command crashes when passing python code with functions\n\nNames defined at the top are not found.",
    "temporal subtraction should work without ExpressionWrapper",
    "password reset token stays valid after the email address changes",
]


def cpu():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(work):
    start = cpu()
    work()
    return cpu() - start


def one_round(root, state):
    searches = []

    def search():
        command = ["rg", "-n", "QuerySet", root]
        searches.append(timed(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True)))

    def ask(text):
        search()
        return timed(lambda: engine.call("project", {"root": root, "query": text}))

    search()
    start = cpu()
    from capsule_core import Engine

    engine = Engine(state)
    cold = cpu() - start + ask(QUERIES[0])
    warm, edited = [ask(text) for text in QUERIES], []
    file = min(Path(root).glob("**/db/models/query.py"))
    for number, text in enumerate(QUERIES):
        with file.open("a") as stream:
            stream.write(f"\n\ndef added_{number}():\n    return {number}\n")
        edited.append(ask(text))
    figures = {"rg": searches, "cold": [cold], "warm": warm, "edited": edited}
    return {name: statistics.median(values) for name, values in figures.items()} | {
        "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
        "disk MB": sum(each.stat().st_size for each in Path(state, "projects").iterdir()) / 1e6,
    }


def measure(django, copies, rounds):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "tree")
        for number in range(copies):
            shutil.copytree(django, root / f"copy{number}" if copies > 1 else root)
        time.sleep(2)  # Files that have only just been written are hashed on every call.
        results = [
            json.loads(subprocess.check_output([sys.executable, __file__, root, "--state", f"{scratch}/{number}"]))
            for number in range(rounds)
        ]
    median = {name: statistics.median(result[name] for result in results) for name in results[0]}
    print(f"{copies} x {django.name}:", "rg {rg:.2f} s, peak {MB:.0f} MB, disk {disk MB:.0f} MB".format_map(median))
    for name in ("cold", "warm", "edited"):
        ratio = statistics.median(result[name] / result["rg"] for result in results)
        print(f"  {name}: {median[name]:.2f} s, {ratio:.1f} x rg", flush=True)
    return median


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("django", type=Path)
    parser.add_argument("--copies", type=int, default=10, help="the size of the large tree; 1 leaves it out")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--state", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.state:
        print(json.dumps(one_round(os.fspath(args.django), args.state)))
        return
    small = measure(args.django, 1, args.rounds)
    if args.copies > 1:
        large = measure(args.django, args.copies, 1)
        print("growth:", ", ".join(f"{name} {large[name] / small[name]:.1f} x" for name in ("cold", "warm", "edited")))


if __name__ == "__main__":
    main()
