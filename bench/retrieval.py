"""Measure `project query` on real tasks, and fit its weights.

    python bench/retrieval.py score PROJECTS [--run run.jsonl]    through the action; tokens recounted with o200k
    python bench/retrieval.py fit PROJECTS       the weights, and the score of each project when it is left out
    python bench/retrieval.py margin FOLDER...   real tokens over the budget's bound, on random pieces of files

PROJECTS is the folder that the task set's get_projects.py fills.
"""

import argparse
import contextlib
import json
import random
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import bpe_openai
import numpy as np

from capsule_core import Caller, Engine
from capsule_plugins.kit.ignore import walk
from capsule_plugins.project.index.sources import UnusableFileError, is_minified, read_source
from capsule_plugins.project.project import Project
from capsule_plugins.project.query import ranking
from capsule_plugins.project.query.budget import Budget, upper_bound
from capsule_plugins.project.query.signals import gather
from capsule_plugins.project.query.task import Task

SHARED = Path(__file__).resolve().parents[2] / "shared/bench/retrieval"
RIDGE = 0.3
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


def report(answers, args):
    with tempfile.TemporaryDirectory() as scratch:
        run = args.run or Path(scratch, "run.jsonl")
        run.write_text("".join(f"{json.dumps(answer)}\n" for answer in answers))
        runpy.run_path(str(SHARED / "score.py"))["main"](args.tasks, run)
    weak = sum(answer["weak"] for answer in answers)
    print(f"largest packet {max(answer['tokens'] for answer in answers)} tokens; {weak} called weak")


def score(engine, tasks, args):
    report([ask(engine, args.folders[0], task, args.max_tokens) for task in tasks], args)


def regress(cases):
    """Fit a softmax over each case's candidates by Newton's method. A case is (signals, which are right)."""
    names = list(cases[0][0])
    cases = [(np.column_stack(list(signals.values())), right / right.sum()) for signals, right in cases if right.any()]
    weights = np.zeros(len(names))
    for _ in range(20):
        slope, curvature = RIDGE * weights, RIDGE * np.eye(len(names))
        for signals, right in cases:
            chances = np.exp((scores := signals @ weights) - scores.max())
            chances /= chances.sum()
            centred = signals - chances @ signals
            slope = slope + signals.T @ (chances - right)
            curvature += (centred.T * chances) @ centred
        weights -= 0.5 * np.linalg.solve(curvature, slope)
    return dict(zip(names, weights.round(1).tolist(), strict=True))


def weights_from(examples):
    files = regress([(found.file_signals, right) for found, right, _ in examples])
    chunks = [
        ({"file": ranking.file_scores(found, files)[found.chunk_files], **found.chunk_signals}, right)
        for found, _, right in examples
    ]
    return ranking.Weights(files, regress(chunks))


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
    examples = [(task["project"], example(engine, args.folders[0], task)) for task in tasks]
    print(weights_from([each for _, each in examples]))
    answers = []
    for name in dict.fromkeys(task["project"] for task in tasks):
        others = weights_from([each for project, each in examples if project != name])
        with mock.patch.object(ranking, "WEIGHTS", others):
            answers += [ask(engine, args.folders[0], t, args.max_tokens) for t in tasks if t["project"] == name]
    report(answers, args)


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

    for folder in args.folders:
        texts = list(texts_in(folder))
        for size in (500, 2000, 7000):
            pieces = ["\n".join(part_of(text, size // 3) for text in choose.choices(texts, k=3)) for _ in range(200)]
            ratios = [real_tokens(piece) / upper_bound(budget.cost(piece).tokens) for piece in pieces]
            print(f"{folder.name} {size} characters: median {np.median(ratios):.2f}, largest {max(ratios):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["score", "fit", "margin"])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tasks", type=Path, default=SHARED / "dev.json")
    parser.add_argument("--max-tokens", type=int, default=2000)
    parser.add_argument("--run", type=Path, help="keep the answers in this file")
    parser.add_argument("--state", help="keep the indexes in this folder")
    args = parser.parse_args()
    tasks = json.loads(args.tasks.read_text(encoding="utf-8"))["queries"]
    with tempfile.TemporaryDirectory() as state:
        {"score": score, "fit": fit, "margin": margin}[args.command](Engine(args.state or state), tasks, args)


if __name__ == "__main__":
    main()
