"""The trial's command line."""

import argparse
import json
import shlex
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import bench.trial
from bench.trial import TrialError, player, relay, report
from bench.trial.runs import Run
from bench.trial.tasks import Task


def tasks_in(trial: Path, names: list[str]) -> list[Task]:
    names = names or sorted(path.parent.name for path in trial.glob("tasks/*/task.toml"))
    if not names:
        raise TrialError(f"{trial}/tasks holds no task. --help gives the format.")
    return [Task.load(trial / "tasks" / name) for name in names]


def prepare(trial: Path, names: list[str]) -> None:
    refused = []
    for task in tasks_in(trial, names):
        try:
            print(task.prepare(), flush=True)
        except TrialError as error:
            refused.append(str(error))
    if refused:
        raise TrialError("\n".join(refused))


def program(name: str) -> str:
    if not (found := shutil.which(name)):
        raise TrialError(f"{name} is not a program that can be run. Give its path, or put it on PATH.")
    return str(Path(found).absolute())


def create(trial: Path, options: argparse.Namespace) -> None:
    settings = {"claude": program("claude"), "capsule": options.capsule and program(options.capsule)}
    tasks = [task for task in tasks_in(trial, options.task) if options.set in (None, task.set)]
    if not tasks:
        raise TrialError(f"No task is in the set {options.set}.")
    for task in tasks:
        task.required()
    # Replaced whole, since players of an earlier round may be running it.
    draft, command = (
        trial / "play.draft",
        shlex.join([sys.executable, str(Path(__file__).resolve().parent), str(trial)]),
    )
    draft.write_text(f'#!/bin/sh\nexec {command} play "$@"\n')
    draft.chmod(0o755)
    draft.replace(trial / "play")
    for task in tasks:
        print(Run.create(trial, settings | {"round": options.round, "task": task.name}).name, task.name)


def score(runs: list[Run]) -> None:
    for run in runs:
        verdict = run.state
        if run.state in report.FINISHED:
            failing = report.score(run)["failing"]
            verdict = f"fails {len(failing)}, such as {failing[0]}" if failing else "solved"
        print(run.name, run.settings["task"], run.arm, verdict, flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=bench.trial.__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    add = parser.add_subparsers(dest="command", required=True).add_parser
    add("prepare", help="find each task's required tests").add_argument("tasks", nargs="*")
    creating = add("create", help="make a run for each task, and print their names")
    creating.add_argument("round")
    creating.add_argument("--set")
    creating.add_argument("--task", nargs="+", default=[])
    creating.add_argument("--capsule", help="the `capsule` program that is installed when a run starts")
    add("score", help="run the hidden tests on finished runs").add_argument("rounds", nargs="+")
    reporting = add("report", help="score, list the runs, and compare the arms")
    reporting.add_argument("rounds", nargs="+")
    reporting.add_argument("--json", action="store_true", help="only each finished run's figures, one a line")
    reading = add("transcript", help="show a run's calls and results")
    reading.add_argument("run")
    reading.add_argument("--width", type=int, default=600, help="characters of each value and result")
    add("serve").add_argument("run")
    return parser.parse_args()


def main() -> None:
    if sys.argv[2:3] == ["play"]:  # Not through argparse, whose help would tell the player too much.
        print(player.play(Path(sys.argv[1]), sys.argv[3:]))
        return
    options = parse_options()
    trial = options.folder.resolve()
    match options.command:
        case "prepare":
            prepare(trial, options.tasks)
        case "create":
            create(trial, options)
        case "serve":
            relay.serve(Run.named(trial, options.run))
        case "score":
            score(Run.of_rounds(trial, options.rounds))
        case "report" if options.json:
            runs = Run.of_rounds(trial, options.rounds)
            print(*(json.dumps(report.measure(run)) for run in runs if run.state in report.FINISHED), sep="\n")
        case "report":
            print(*report.report(Run.of_rounds(trial, options.rounds)), sep="\n")
        case "transcript":
            print(*report.transcript(Run.named(trial, options.run), options.width), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except TrialError as error:
        sys.exit(str(error))
