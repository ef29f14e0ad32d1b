"""Measure `project query` on real tasks, and fit its weights.

    python bench/retrieval.py score PROJECTS [--run run.jsonl]    through the action; tokens recounted with o200k
    python bench/retrieval.py fit PROJECTS       the weights, and the score of each project when it is left out
    python bench/retrieval.py compare RUN RUN    the mean of each figure in two runs, and of its change
    python bench/retrieval.py margin FOLDER...   real tokens over the budget's count, on random pieces of files

PROJECTS is the folder that get_projects.py and retrieval_tasks.py fill. --tasks takes several sets.
"""

import argparse
import contextlib
import json
import random
import runpy
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import bpe_openai
import numpy as np
from scipy.optimize import minimize

from capsule_core import Caller, Engine
from capsule_plugins.kit.ignore import walk
from capsule_plugins.project.index.sources import UnusableFileError, is_minified, read_source
from capsule_plugins.project.project import Project
from capsule_plugins.project.query import ranking
from capsule_plugins.project.query.budget import Budget
from capsule_plugins.project.query.signals import gather
from capsule_plugins.project.query.task import Task

SHARED = Path(__file__).resolve().parents[2] / "shared/bench/retrieval"
RIDGE = 1
O200K = bpe_openai.get_encoding("o200k_base")


def real_tokens(text):
    return len(O200K.encode(text, disallowed_special=()))


def ask(engine, projects, task, budget):
    """Run one task, and check that the packet is within its budget and holds the lines that it claims."""
    root = (projects / task["project"]).resolve()
    result = engine.call("project", {"root": str(root), "query": task["query"], "max_tokens": budget})
    if (tokens := real_tokens(result.text)) > budget:
        sys.exit(f"{task['id']}: {tokens} tokens, over the budget")
    for path, first, last in result.data["spans"]:
        lines = (root / path).read_text(encoding="utf-8-sig", errors="replace").split("\n")[first - 1 : last]
        if len(lines) != last - first + 1 or "\n{}\n".format("\n".join(lines)) not in result.text:
            sys.exit(f"{task['id']}: {path}:{first}-{last} is not in the packet")
    return {"id": task["id"], "tokens": tokens, **{key: result.data[key] for key in ("files", "spans", "weak")}}


def figures(tasks, answers):
    """Give, for each column, the score of every task that it applies to."""
    scorer, by_id = runpy.run_path(str(SHARED / "score.py"))["score"], {answer["id"]: answer for answer in answers}
    rows = [scorer(task, by_id.get(task["id"], {})) for task in tasks]
    return {name: np.array([row[name] for row in rows if name in row]) for name in ("R@5", "MRR", "Edit", "Whole")}


def interval(values):
    return f"{values.mean():.3f} ±{1.96 * values.std(ddof=1) / len(values) ** 0.5:.3f}"


def report(tasks, answers, args):
    with tempfile.TemporaryDirectory() as scratch:
        run, joined = args.run or Path(scratch, "run.jsonl"), Path(scratch, "tasks.json")
        run.write_text("".join(f"{json.dumps(answer)}\n" for answer in answers))
        joined.write_text(json.dumps({"queries": tasks}))
        runpy.run_path(str(SHARED / "score.py"))["main"](joined, run)
    print(", ".join(f"{name} {interval(values)}" for name, values in figures(tasks, answers).items()))
    weak = sum(answer["weak"] for answer in answers)
    print(f"largest packet {max(answer['tokens'] for answer in answers)} tokens; {weak} called weak")


def score(engine, tasks, args):
    report(tasks, [ask(engine, args.paths[0], task, args.max_tokens) for task in tasks], args)


def compare(engine, tasks, args):
    before, after = (figures(tasks, map(json.loads, run.read_text().splitlines())) for run in args.paths)
    for name, old in before.items():
        print(f"{name}, n={len(old)}: {interval(old)} to {interval(after[name])}, by {interval(after[name] - old)}")


def regress(cases, shares):
    """Fit a softmax over each case's candidates. A case is (signals, which are right), and counts by its share."""
    names = list(cases[0][0])
    kept = [(*case, share) for case, share in zip(cases, shares, strict=True) if case[1].any()]
    signals = np.concatenate([np.column_stack(list(each.values())) for each, _, _ in kept])
    wanted = np.concatenate([share * right / right.sum() for _, right, share in kept])
    sizes = np.array([len(right) for _, right, _ in kept])
    starts = sizes.cumsum() - sizes
    row_shares = np.add.reduceat(wanted, starts).repeat(sizes)

    def loss(weights):
        logs = (scores := signals @ weights) - np.logaddexp.reduceat(scores, starts).repeat(sizes)
        slope = signals.T @ (row_shares * np.exp(logs) - wanted)
        return RIDGE / 2 * weights @ weights - wanted @ logs, RIDGE * weights + slope

    weights = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return dict(zip(names, weights.round(1).tolist(), strict=True))


def weights_from(examples):
    """Fit on (project, candidates, right files, right chunks). Each project counts the same."""
    sizes = Counter(project for project, *_ in examples)
    shares = [len(examples) / len(sizes) / sizes[project] for project, *_ in examples]
    files = regress([(found.file_signals, right) for _, found, right, _ in examples], shares)
    chunks = [
        ({"file": ranking.file_scores(found, files)[found.chunk_files], **found.chunk_signals}, right)
        for _, found, _, right in examples
    ]
    return ranking.Weights(files, regress(chunks, shares))


def example(engine, projects, task):
    project = Project((projects / task["project"]).resolve(), engine, Caller())
    project.refresh()
    found, index = gather(project, Task(task["query"])), project.index
    edited = [(symbol["file"], line) for symbol in task["gold_symbols"] for line in symbol["edited_lines"]]
    right_chunks = [
        any(path == index.paths[file] and first <= line <= last for path, line in edited)
        for file, first, last, _ in index.chunks[found.chunks].tolist()
    ]
    return found, np.array([index.paths[file] in task["gold_files"] for file in found.files]), np.array(right_chunks)


def fit(engine, tasks, args):
    examples = [(task["project"], *example(engine, args.paths[0], task)) for task in tasks]
    print(weights_from(examples), flush=True)
    answers = []
    for name in dict.fromkeys(task["project"] for task in tasks):
        others = weights_from([each for each in examples if each[0] != name])
        with mock.patch.object(ranking, "WEIGHTS", others):
            answers += [ask(engine, args.paths[0], t, args.max_tokens) for t in tasks if t["project"] == name]
    report(tasks, answers, args)


def texts_in(folder):
    for path, status in walk(folder):
        with contextlib.suppress(UnusableFileError):
            if status.st_size > 3000 and not is_minified(path, text := read_source(folder, path).text):
                yield text.decode(errors="replace")


def margin(engine, tasks, args):
    choose, budget = random.Random(0), Budget(10**9, 10**9, engine.count_tokens)

    def part_of(text, size):
        start = choose.randrange(max(len(text) - size, 1))
        return text[start : start + size]

    for folder in args.paths:
        texts = list(texts_in(folder))
        for size in (500, 2000, 7000):
            pieces = ["\n".join(part_of(text, size // 3) for text in choose.choices(texts, k=3)) for _ in range(200)]
            ratios = [real_tokens(piece) / budget.cost(piece).tokens for piece in pieces]
            print(f"{folder.name} {size} characters: median {np.median(ratios):.2f}, largest {max(ratios):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = {each.__name__: each for each in (score, fit, compare, margin)}
    parser.add_argument("command", choices=commands)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--tasks", type=Path, nargs="+", default=[SHARED / "dev.json"])
    parser.add_argument("--max-tokens", type=int, default=2000)
    parser.add_argument("--run", type=Path, help="keep the answers in this file")
    parser.add_argument("--state", help="keep the indexes in this folder")
    args = parser.parse_args()
    if len(args.paths) != {"compare": 2, "margin": len(args.paths)}.get(args.command, 1):
        parser.error(f"{args.command} takes other paths; see --help")
    tasks = [task for path in args.tasks for task in json.loads(path.read_text(encoding="utf-8"))["queries"]]
    with tempfile.TemporaryDirectory() as state:
        commands[args.command](Engine(args.state or state), tasks, args)


if __name__ == "__main__":
    main()
