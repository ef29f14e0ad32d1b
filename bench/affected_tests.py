"""Measure the affected tests of `project impact`, and their order in `capsule tests`, against the truth.

    python bench/affected_tests.py PROJECT:PACKAGE... [--functions 30] [--python PYTHON] [--cache DIR]

PROJECT has a suite that runs by pytest, by `go test`, by AVA, or as one `node` script a file in test/ or tests/.
PACKAGE is its source folder.
In a copy, one randomly chosen function at a time is made to raise, and the whole suite is run.
The truth is the test files and the tests that then fail and did not before.
"""

import argparse
import ast
import contextlib
import functools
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

from capsule_core import Caller, Engine
from capsule_plugins.project.languages.go import GO
from capsule_plugins.project.languages.javascript import JAVASCRIPT, TYPESCRIPT


def python_breaks(file):
    """Give (qualified name, lines before the break, the break) for each function with a body of its own."""
    for node in ast.parse(file.read_bytes()).body:
        is_class = isinstance(node, ast.ClassDef)
        for member in node.body if is_class else [node]:
            if isinstance(member, ast.FunctionDef) and member.body[0].lineno > member.lineno:
                first = member.body[0]
                if not getattr(first, "decorator_list", None) and ast.unparse(first) != "...":
                    name = f"{node.name}.{member.name}" if is_class else member.name
                    yield name, first.lineno - 1, " " * first.col_offset + "raise RuntimeError('broken')"


def brace_breaks(language, statement, file):
    lines = file.read_bytes().split(b"\n")
    for symbol in language.outline(file.read_bytes()).symbols:
        if symbol.kind == "function" and lines[symbol.first - 1].rstrip().endswith(b"{"):
            yield symbol.name, symbol.first, statement


def run(command, folder, environ=None):
    return subprocess.run(
        command, cwd=folder, env=environ, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=600
    )


def run_pytest(python, root):
    """Give (file, test, whether it passed) for each test. A suite that cannot start gives none."""
    environ = {**os.environ, "PYTHONPATH": f"{root}{os.pathsep}{root / 'src'}", "PYTHONDONTWRITEBYTECODE": "1"}
    options = ["-q", "-rA", "--tb=no", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    output = run([python, "-m", "pytest", *options], root, environ).stdout
    for word, file, test in re.findall(r"(?m)^(PASSED|FAILED|ERROR) (\S+\.py)(\S*)", output):
        yield file, test, word == "PASSED"


def run_go(root):
    """A panic ends the whole process, so each file's tests get one of their own."""
    for folder in sorted({file.parent for file in root.rglob("*_test.go")}):
        run(["go", "test", "-vet=off", "-c", "-o", "suite"], folder).check_returncode()
        for file in sorted(folder.glob("*_test.go")):
            if tests := re.findall(r"(?m)^func ((?:Test|Example)\w*)\(", file.read_text()):
                done = run([folder / "suite", f"-test.run=^({'|'.join(tests)})$"], folder)
                yield file.relative_to(root).as_posix(), "", done.returncode == 0


def run_script(root, file):
    """Give (file, test, whether it passed) for one file's tests, by TAP, and for the file as a whole.

    A test that is broken half-way may leave files in its home folder, so each file gets a new one.
    """
    ava = root / "node_modules/.bin/ava"
    command = [ava, "--tap", "--timeout=15s", file] if ava.exists() else ["node", "--test-reporter=tap", file]
    with tempfile.TemporaryDirectory() as home:
        # AVA's TypeScript loader keeps its cache in the temporary folder.
        done = run(command, root, {**os.environ, "HOME": home, **({} if ava.exists() else {"TMPDIR": home})})
    yield file, "", done.returncode == 0
    suites = []
    for indent, word, title in re.findall(r"(?m)^( *)(# Subtest:|ok|not ok) (?:\d+ - )?(.*)", done.stdout):
        suites[len(indent) // 4 :] = [re.sub(r"\\([#\\])", r"\1", title)]
        if word != "# Subtest:":
            yield file, " > ".join(suites), word == "ok"


def run_node(root, files=None):
    if files is None:
        files = [file.relative_to(root).as_posix() for file in sorted(root.glob("test*/*.*[jt]s"))]
    for file in files:
        yield from run_script(root, file)


@contextlib.contextmanager
def inserted(root, statements):
    """Put each (path, lines before, statement) into its file for the time of the block."""
    originals = {path: (root / path).read_bytes() for path, _, _ in statements}
    for path, line, statement in sorted(statements, reverse=True):
        lines = (root / path).read_bytes().split(b"\n")
        (root / path).write_bytes(b"\n".join([*lines[:line], statement.encode(), *lines[line:]]))
    yield
    for path, original in originals.items():
        (root / path).write_bytes(original)


def scripts_reaching(root, files, breaks):
    """Give, for each break, the test files that run its function. No other can fail but by chance."""
    log, reaching = root / "reached.log", [[] for _ in breaks]
    note = 'process.getBuiltinModule("fs").appendFileSync({}, "{} ");'
    notes = [(path, line, note.format(json.dumps(str(log)), n)) for n, (path, _, line, _) in enumerate(breaks)]
    with inserted(root, notes):
        for file in sorted(files):
            log.write_text("")
            list(run_script(root, file))
            for number in set(log.read_text().split()):
                reaching[int(number)].append(file)
    return reaching


def kind_of(project, python):
    """Give the suffix of the sources, the way to break them, and the way to run the suite."""
    if (project / "go.mod").exists():
        return ".go", functools.partial(brace_breaks, GO, 'panic("broken")'), run_go
    if (project / "package.json").exists():
        suffix, language = (".ts", TYPESCRIPT) if any(project.glob("test*/*.ts")) else (".js", JAVASCRIPT)
        return suffix, functools.partial(brace_breaks, language, 'throw new Error("broken");'), run_node
    return ".py", python_breaks, functools.partial(run_pytest, python)


def find_truth(project, package, count, python):
    suffix, breaks_of, run_suite = kind_of(project, python)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(project, Path(scratch, project.name), symlinks=True))
        before = set(run_suite(root)) or sys.exit(f"No test ran in {project}")
        files = {file for file, _, _ in before}
        paths = [file.relative_to(root).as_posix() for file in sorted((root / package).rglob(f"*{suffix}"))]
        candidates = [(path, *each) for path in paths if "test" not in path for each in breaks_of(root / path)]
        breaks, cases = random.Random(0).sample(candidates, min(count, len(candidates))), []
        reaching = scripts_reaching(root, files, breaks) if run_suite is run_node else None
        for n, (path, name, line, statement) in enumerate(breaks):
            with inserted(root, [(path, line, statement)]):
                after = set(run_node(root, reaching[n]) if reaching else run_suite(root))
            failed = {(file, test) for file, test, passed in after - before if not passed}
            broken = {file for file, _ in failed} if after or reaching else files
            # A file that cannot be loaded any more reports none of its tests.
            ran = {(file, test) for file, test, _ in after}
            failed |= {(file, test) for file, test, passed in before if file in broken and (file, test) not in ran}
            cases.append({"target": f"{path}:{name}", "broken": sorted(broken), "failed": sorted(failed)})
            print(f"{project.name}: {n + 1} of {len(breaks)}", end="\r", file=sys.stderr)
    return {"test_files": sorted(files), "cases": cases}


def has_failed(test, case):
    """Say whether a listed test is among the failures. What a runner fills into a title matches anything."""
    parts = re.split(r"\$\{.*?\}|\$\w+|%[sdijop]", test["name"])
    pattern = re.compile(f"(::)?{'.*'.join(map(re.escape, parts))}(\\[.*)?")
    return any(file == test["path"] and pattern.fullmatch(name) for file, name in case["failed"])


def report(project, truth):
    suite, cases = set(truth["test_files"]), [case for case in truth["cases"] if case["broken"]]
    with tempfile.TemporaryDirectory() as state:
        engine, caller = Engine(state), Caller(cwd=project)
        results = [engine.call("tests", {"targets": [case["target"]]}, caller=caller) for case in cases]
        impacts = [
            engine.call("project", {"operation": "impact", "target": case["target"]}, caller=caller).data
            for case in cases
        ]
        tokens = statistics.median(engine.count_tokens(result.text) for result in results)
    answers = [(result.data, case) for result, case in zip(results, cases, strict=True)]
    needed = statistics.mean(len(case["broken"]) / len(suite) for case in cases)
    print(f"{project.name}: {len(suite)} test files; {len(cases)} of {len(truth['cases'])} breaks fail a test;")
    print(f"  on average {needed:.0%} of the test files fail; the median answer has {tokens:.0f} tokens")
    for label, keys in (("likely", ["tests"]), ("likely and possible", ["tests", "possible_tests"])):
        chosen = [{path for key in keys for path in answer[key]} & suite for answer in impacts]
        found = [len(picked & set(case["broken"])) for picked, case in zip(chosen, cases, strict=True)]
        recall = statistics.mean(n / len(case["broken"]) for n, case in zip(found, cases, strict=True))
        share = statistics.mean(len(picked) / len(suite) for picked in chosen)
        caught = sum(map(bool, found))
        print(f"  {label}: recall {recall:.2f}, selected {share:.0%}, break caught {caught}/{len(cases)}")
    for count in (1, 3):
        files = sum(any(path in case["broken"] for path in answer["files"][:count]) for answer, case in answers)
        tests = sum(any(has_failed(test, case) for test in answer["tests"][:count]) for answer, case in answers)
        print(f"  a failure in the first {count}: files {files}/{len(cases)}, tests {tests}/{len(cases)}")
    listed = sum(any(has_failed(test, case) for test in answer["tests"]) for answer, case in answers)
    print(f"  a failure among the listed tests: {listed}/{len(cases)}")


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
