"""Measure `project impact`'s affected tests against the truth.

    python bench/affected_tests.py PROJECT:PACKAGE... [--functions 30] [--python PYTHON] [--cache DIR]

PROJECT is an unpacked source distribution whose pytest suite runs, and PACKAGE its source folder.
In a copy, one randomly chosen function at a time is made to raise, and the whole suite is run.
The truth is the test files that then fail and did not before.
"""

import argparse
import ast
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path


def functions_of(root, package):
    """Give (path, qualified name, first statement) of each function and method with a body of its own."""
    for file in sorted((root / package).rglob("*.py")):
        path = file.relative_to(root).as_posix()
        if "test" in path:
            continue
        for node in ast.parse(file.read_bytes()).body:
            is_class = isinstance(node, ast.ClassDef)
            for member in node.body if is_class else [node]:
                if isinstance(member, ast.FunctionDef) and member.body[0].lineno > member.lineno:
                    first = member.body[0]
                    if not getattr(first, "decorator_list", None) and ast.unparse(first) != "...":
                        yield path, f"{node.name}.{member.name}" if is_class else member.name, first


def run_suite(root, python):
    """Give the test files that ran and the tests that failed. None stands for a suite that could not start."""
    environ = {**os.environ, "PYTHONPATH": f"{root}{os.pathsep}{root / 'src'}", "PYTHONDONTWRITEBYTECODE": "1"}
    options = ["-q", "-rA", "--tb=no", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    done = subprocess.run(
        [python, "-m", "pytest", *options], cwd=root, env=environ, capture_output=True, text=True, timeout=600
    )
    outcomes = re.findall(r"(?m)^(PASSED|FAILED|ERROR) (\S+\.py)(\S*)", done.stdout)
    if not outcomes:
        return None
    return {file for _, file, _ in outcomes}, {(file, test) for word, file, test in outcomes if word != "PASSED"}


def find_truth(project, package, count, python):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(project, Path(scratch, project.name)))
        files, failing = run_suite(root, python) or sys.exit(f"pytest ran no test in {project}")
        candidates = list(functions_of(root, package))
        cases = []
        for path, name, first in random.Random(0).sample(candidates, min(count, len(candidates))):
            original = (root / path).read_bytes()
            lines = original.split(b"\n")
            lines.insert(first.lineno - 1, b" " * first.col_offset + b"raise RuntimeError('broken')")
            (root / path).write_bytes(b"\n".join(lines))
            outcome = run_suite(root, python)
            (root / path).write_bytes(original)
            broken = files if outcome is None else {file for file, _ in outcome[1] - failing}
            cases.append({"target": f"{path}:{name}", "broken": sorted(broken)})
    return {"test_files": sorted(files), "cases": cases}


def report(project, truth):
    from capsule_core import Caller, Engine

    suite, cases = set(truth["test_files"]), [case for case in truth["cases"] if case["broken"]]
    with tempfile.TemporaryDirectory() as state:
        engine, caller = Engine(state), Caller(cwd=project)
        answers = [
            engine.call("project", {"operation": "impact", "target": case["target"]}, caller=caller).data
            for case in cases
        ]
    needed = statistics.mean(len(case["broken"]) / len(suite) for case in cases)
    print(f"{project.name}: {len(suite)} test files; {len(cases)} of {len(truth['cases'])} breaks fail a test;")
    print(f"  on average {needed:.0%} of the test files fail")
    for label, keys in (("likely", ["tests"]), ("likely and possible", ["tests", "possible_tests"])):
        chosen = [{path for key in keys for path in answer[key]} & suite for answer in answers]
        found = [len(picked & set(case["broken"])) for picked, case in zip(chosen, cases, strict=True)]
        recall = statistics.mean(n / len(case["broken"]) for n, case in zip(found, cases, strict=True))
        share = statistics.mean(len(picked) / len(suite) for picked in chosen)
        caught = sum(map(bool, found))
        print(f"  {label}: recall {recall:.2f}, selected {share:.0%}, break caught {caught}/{len(cases)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("projects", nargs="+", metavar="PROJECT:PACKAGE")
    parser.add_argument("--functions", type=int, default=30)
    parser.add_argument("--python", default=sys.executable, help="has pytest and the suites' dependencies")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the truth between runs")
    args = parser.parse_args()
    for folder, _, package in (each.rpartition(":") for each in args.projects):
        project = Path(folder).resolve()
        kept = args.cache and args.cache / f"{project.name}-{args.functions}.json"
        if kept and kept.exists():
            truth = json.loads(kept.read_text())
        else:
            truth = find_truth(project, package, args.functions, args.python)
            if kept:
                kept.write_text(json.dumps(truth))
        report(project, truth)


if __name__ == "__main__":
    main()
