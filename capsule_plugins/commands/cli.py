"""The options of `capsule run` and `capsule pipe`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import click

from capsule_plugins.commands import stdio
from capsule_plugins.commands.run import ViewOptions, check_profile


def _view_options(command: Callable[..., None]) -> Callable[..., None]:
    docs = {field.name: field.metadata["doc"] for field in attrs.fields(ViewOptions)}
    for option in (
        click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
        click.option("--max-chars", type=click.IntRange(min=100), metavar="N", help=docs["max_chars"]),
        click.option("--profile", default="auto", help=docs["profile"]),
        click.option("--query", default="", help=docs["query"]),
    ):
        command = option(command)
    return command


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND [ARGS]...", nargs=-1, required=True)
@click.option("--cwd", type=click.Path(exists=True, file_okay=False, path_type=Path), help="The folder to run in.")
@click.option("--timeout-ms", type=click.IntRange(min=1), metavar="N", help="When to stop it, with status 124.")
@_view_options
@click.pass_context
def run(ctx: click.Context, /, words: tuple[str, ...], cwd: Path | None, **options: Any) -> None:
    """Run a command, print its output shortened, and exit with its status.

    It gets your input and variables. One word with shell syntax in it is run by the shell.
    """
    check_profile(options["profile"], ctx.obj)
    ctx.exit(stdio.run_command(words, ctx.obj, cwd=cwd and cwd.absolute(), **options))


@click.command()
@click.option("--command", default="", help="The command that printed it.")
@click.option("--exit-code", type=int, metavar="N", help="That command's status.")
@_view_options
@click.pass_context
def pipe(ctx: click.Context, /, **options: Any) -> None:
    """Shorten the output that comes on stdin."""
    check_profile(options["profile"], ctx.obj)
    stdio.pipe_input(ctx.obj, **options)
