"""Measure skill routing on model-labelled requests, half of which fit no skill.

    python bench/skills.py [--half tuning|held-out|both] [--catalogue FILE... | --skills FOLDER] [--requests FILE]

It exits with 1 if under 95% of routes are right, or under 70% of the fitting requests get their skill.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from capsule_core import Caller, Engine

HALVES = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2)}


def rows(file):
    lines = [line for line in file.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
    return [[part.strip() for part in line.split("|")] for line in lines]


def install(home, catalogues):
    """Give half of the skills to each host."""
    for number, (name, description) in enumerate(row for file in catalogues for row in rows(file)):
        folder = home / (".agents", ".claude")[number % 2] / "skills" / name
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {json.dumps(description)}\n---\n")


def measure(half, options, engine, caller):
    routes = right = fitting = 0
    roots = [str(options.skills.absolute())] if options.skills else []
    asked = rows(options.requests)[HALVES[half]]
    for request, label in asked:
        answer = engine.call("skills", {"query": request, "roots": roots, "limit": 2}, caller=caller).data
        chosen = answer["skill"]["name"] if answer["skill"] else "none"
        fitting += label != "none"
        routes += chosen != "none"
        right += chosen != "none" and chosen in label.split(", ")
        if options.misses and chosen not in label.split(", "):
            print(f"  {request} | {label} -> {chosen}", [tuple(each.values()) for each in answer["candidates"]])
    print(
        f"{half}: {len(asked)} requests; {right}/{routes} routes right ({right / max(routes, 1):.1%}); "
        f"{right}/{fitting} fitting requests routed right ({right / max(fitting, 1):.1%})"
    )
    return right >= 0.95 * routes and right >= 0.7 * fitting


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--half", choices=[*HALVES, "both"], default="both")
    parser.add_argument("--catalogue", type=Path, nargs="+", default=[Path(__file__).with_name("skills_catalogue.txt")])
    parser.add_argument("--skills", type=Path, help="a folder of other skills")
    parser.add_argument("--requests", type=Path, default=Path(__file__).with_name("skills_requests.txt"))
    parser.add_argument("--misses", action="store_true", help="list the wrong answers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        install(home, options.catalogue)
        engine = Engine(home / "state", environ={"HOME": folder})
        halves = HALVES if options.half == "both" else [options.half]
        met = [measure(half, options, engine, Caller(cwd=home)) for half in halves]
        return not all(met)


if __name__ == "__main__":
    sys.exit(main())
