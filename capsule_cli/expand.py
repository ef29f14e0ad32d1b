"""`capsule expand ID --raw`: the stored bytes, which no text result could carry."""

import sys
from typing import Any

import click
from click.core import ParameterSource

from capsule_cli import terminal
from capsule_cli.actions import CALLER
from capsule_core import Engine
from capsule_core.plugin import parse_id

# No host gives its model more of one command's output than this.
_DELIVERED_BYTES = 40_000


def add_raw_option(command: click.Command) -> click.Command:
    """Add `--raw`, and the id `last`, to the command that was made from the `expand` action."""
    call_action: Any = command.callback

    @click.pass_context
    def call(ctx: click.Context, /, raw: bool, **values: Any) -> None:
        for name in [name for name in values if name.startswith("capsule_id")]:
            if str(values[name]).strip().lower() == "last":
                values[name] = _last_id(ctx.obj, ctx)
        if not raw:
            return call_action(**values)  # type: ignore[no-any-return]
        given = [name for name in values if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE]
        if len(given) != 1 or not given[0].startswith("capsule_id"):
            ctx.fail("--raw gives the whole original, so it takes an id and no other option.")
        return _write(parse_id(values[given[0]]), ctx.obj, ctx)

    command.params.append(click.Option(["--raw"], is_flag=True, help="Write all of the stored bytes, exactly."))
    command.callback = call
    return command


def _last_id(engine: Engine, ctx: click.Context) -> str:
    project = ctx.meta[CALLER].project
    if not (last := engine.plugins.hook.capsule_last_id(engine=engine.within(project) if project else engine)):
        ctx.fail("The accounts hold no view yet, so `last` names none. Give an id.")
    return str(last)


def _write(capsule_id: str, engine: Engine, ctx: click.Context) -> None:
    if project := ctx.meta[CALLER].project:
        engine = engine.within(project)
    for index, chunk in enumerate(engine.chunks(capsule_id)):
        if index == 0 and terminal.in_agent_shell():
            start = chunk[:_DELIVERED_BYTES].decode(errors="replace")
            engine.charge(start, reason="raw", kind="expansion", cwd=ctx.meta[CALLER].cwd, capsule_id=capsule_id)
        sys.stdout.buffer.write(chunk)
