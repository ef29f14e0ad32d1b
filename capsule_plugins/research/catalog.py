"""The research commands by name. Every command line loads this, so it imports nothing heavy."""

import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from capsule_core import CapsuleError, Engine
from capsule_core.plugin import Command

SUMMARIES = {
    "new": "Start a research capsule.",
    "design": "Have an agent write the pre-registration, or take it from a file.",
    "freeze": "Fix the predictions and checks.",
    "unfreeze": "Reopen a frozen plan, on the record.",
    "implement": "Have an agent write run.py, blind to the predictions.",
    "run": "Run an experiment: run ID, or run --all.",
    "log": "Show the log of a research run, also while it is going.",
    "collect": "Fetch runs that were submitted to Slurm or Dask.",
    "cancel": "End a submitted run, and keep what it wrote.",
    "verify": "Hold the deciding run against the plan.",
    "compare": "Put the results of research capsules side by side.",
    "reproduce": "Run a research capsule or bundle again, and compare.",
    "restore": "Put back the files that the ledger recorded.",
    "list": "List research capsules.",
    "tree": "Show research capsules by folder.",
    "show": "Show one research capsule in full.",
    "search": "",
    "export": "Write a research capsule as a zip, Markdown or HTML.",
    "check": "Audit an exported bundle, offline.",
    "open": "Open a research capsule in your editor.",
    "tui": "Browse and drive research capsules in the terminal.",
    "init": "Make a folder a research workspace.",
    "mkdir": "Make a folder for research capsules.",
    "mv": "Move a research capsule to another folder.",
    "renumber": "Give a research capsule another id, as after a merge.",
    "rm": "Delete a research capsule, leaving a trace.",
    "scaffold": "Write AGENTS.md, .pi/settings.json and pixi.toml.",
    "settings": "Show or start the settings of research capsules.",
    "reindex": "Rebuild the index of research capsules from their files.",
    "version": "Print Capsule's version.",
}
_RUN_SWITCHES = ("--all", "--pilot", "--no-pixi", "--detach", "--follow", "--quiet", "-q", "--json", "--help", "-h")
_RUN_VALUES = ("--on", "--timeout", "--seed", "--jobs", "-j", "--folder", "-f", "--input")


def commands() -> list[Command]:
    claims = {"run": _names_a_capsule, "search": _has_short_limit}
    return [
        Command(name, summary, _loader(name), "Set-up" if name == "version" else "Research", claims.get(name))
        for name, summary in SUMMARIES.items()
    ]


def _loader(name: str) -> Callable[[], Any]:
    return lambda: importlib.import_module("capsule_plugins.research.cli").COMMANDS[name]


def _has_short_limit(args: list[str], engine: Engine) -> bool:
    return any(re.fullmatch(r"-n\d*", arg) for arg in args)


def _names_a_capsule(args: list[str], engine: Engine) -> bool:
    """Tell `run ID` and `run --all` from the running of a program, which `--` always means."""
    if "--" in args:
        return False
    rest, words = iter(args), []
    for arg in rest:
        if arg in _RUN_VALUES:
            next(rest, None)
        elif arg not in _RUN_SWITCHES and arg.partition("=")[0] not in _RUN_VALUES:
            words.append(arg)
    if not words:
        return any(arg in ("--all", "--pilot", "--on") for arg in args)
    if re.fullmatch(r"\d+|\d{4,}-[a-z0-9-]+/?", words[0]):
        return True
    if len(words) > 1:
        return False
    from capsule_plugins.research.record.workspace import Workspace

    try:
        return bool(Workspace.find(Path.cwd(), engine).locate(words[0]))
    except CapsuleError:
        return False
