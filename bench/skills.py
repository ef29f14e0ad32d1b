"""Measure skill routing on model-labelled requests, half of which fit no skill.

    python bench/skills.py [--misses] [--skills FOLDER --requests FILE]

In data/skills, the letters in the name of a file of requests say among which skills they are routed.
It exits with 1 if, on the held-out set or your own, under 95% of routes are right
or under 70% of the fitting requests get their skill.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from capsule_core import Caller, Engine

DATA = Path(__file__).with_name("data") / "skills"
TUNING, HELD_OUT = ("a", "b", "ab", "c", "d", "cd"), "ac"


def rows(file):
    lines = [line for line in file.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
    return [[part.strip() for part in line.split("|")] for line in lines]


def install(root, letters):
    for letter in letters:
        for name, description in rows(DATA / f"skills-{letter}.txt"):
            (root / name).mkdir(parents=True)
            (root / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {json.dumps(description)}\n---\n")
    return root


def measure(title, skills, requests, engine, *, misses):
    routes = right = fitting = 0
    for request, label in (asked := rows(requests)):
        payload = {"query": request, "roots": [str(skills)], "limit": 2}
        answer = engine.call("skills", payload, caller=Caller(cwd=skills)).data
        chosen = answer["skill"]["name"] if answer["skill"] else "none"
        fitting += label != "none"
        routes += chosen != "none"
        right += chosen != "none" and chosen in label.split(", ")
        if misses and chosen not in label.split(", "):
            print(f"  {request} | {label} -> {chosen}", [tuple(each.values()) for each in answer["candidates"]])
    print(
        f"{title}: {len(asked)} requests; {right}/{routes} routes right ({right / max(routes, 1):.1%}); "
        f"{right}/{fitting} fitting requests routed right ({right / max(fitting, 1):.1%})"
    )
    return right >= 0.95 * routes and right >= 0.7 * fitting


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--skills", type=Path, help="a folder of your own skills")
    parser.add_argument("--requests", type=Path, help="your own lines of `request | skill`, or `request | none`")
    parser.add_argument("--misses", action="store_true", help="list the wrong answers")
    options = parser.parse_args()
    if bool(options.skills) != bool(options.requests):
        parser.error("give both --skills and --requests, or neither")
    with tempfile.TemporaryDirectory() as folder:
        engine = Engine(Path(folder, "state"), environ={"HOME": folder})
        if options.skills:
            return not measure("yours", options.skills.absolute(), options.requests, engine, misses=options.misses)
        for letters in (*TUNING, HELD_OUT):
            title = f"{'held out' if letters == HELD_OUT else 'tuning'} {letters}"
            skills = install(Path(folder, letters), letters)
            met = measure(title, skills, DATA / f"requests-{letters}.txt", engine, misses=options.misses)
        return not met


if __name__ == "__main__":
    sys.exit(main())
