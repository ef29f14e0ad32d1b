"""Running commands, and shortening what they print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl
from capsule_core.plugin import Command, StateArea
from capsule_plugins.commands import JOB_DAYS

if TYPE_CHECKING:
    import click

    from capsule_core import Action, Engine


@hookimpl
def capsule_actions() -> list[Action]:
    from capsule_plugins.commands import batch, flow, pipe, run
    from capsule_plugins.commands.execute import action as execute

    return [run.ACTION, pipe.ACTION, batch.ACTION, flow.ACTION, execute.ACTION]


@hookimpl
def capsule_state_areas() -> list[StateArea]:
    return [
        StateArea(
            name="the background jobs", scopes=("jobs",), files="jobs/job_*", days=JOB_DAYS, purge_project=_purge_jobs
        )
    ]


def _purge_jobs(engine: Engine) -> bool:
    from capsule_plugins.commands.execute import jobs

    return jobs.purge_project(engine)


@hookimpl
def capsule_commands() -> list[Command]:
    return [
        Command("run", "Run a command and print its output shortened.", _load_run, "Output"),
        Command("pipe", "Shorten the output that comes on stdin.", _load_pipe, "Output"),
        # The usual forms do without click, which is slow to import.
        Command("run", "", lambda: _run_plainly, claims=_is_plain_run),
        Command("pipe", "", lambda: _pipe_plainly, claims=_is_plain_pipe),
    ]


def _load_run() -> click.Command:
    from capsule_plugins.commands import cli

    return cli.run


def _load_pipe() -> click.Command:
    from capsule_plugins.commands import cli

    return cli.pipe


def _run_plainly(args: list[str], engine: Engine) -> int:
    from capsule_plugins.commands import stdio

    return stdio.run_command(args[1:], engine)


def _pipe_plainly(args: list[str], engine: Engine) -> int:
    from capsule_plugins.commands import stdio

    given = dict(zip(args[::2], args[1::2], strict=True))
    exit_code = int(given["--exit-code"]) if "--exit-code" in given else None
    return stdio.pipe_input(engine, command=given.get("--command", ""), exit_code=exit_code)


def _is_plain_run(args: list[str], engine: Engine) -> bool:
    return len(args) > 1 and args[0] == "--"


def _is_plain_pipe(args: list[str], engine: Engine) -> bool:
    return len(args) % 2 == 0 and all(
        name == "--command" or (name == "--exit-code" and value.isdecimal() and len(value) < 12)
        for name, value in zip(args[::2], args[1::2], strict=True)
    )
