"""The `pipe` action: shorten text that was captured elsewhere."""

import attrs

from capsule_core import Action, Caller, Engine, Result, option
from capsule_plugins.commands.run import ViewOptions, check_profile, show


@attrs.frozen(kw_only=True)
class Pipe(ViewOptions):
    """Shorten output that you already have."""

    content: str = option("The output.", positional=True, example="2 passed")
    command: str = option("The command that printed it.", default="")
    exit_code: int | None = option("That command's status.", default=None)


def pipe(payload: Pipe, engine: Engine, caller: Caller) -> Result:
    """Give the view of the payload's content."""
    check_profile(payload.profile, engine)
    content = payload.content.encode(errors="surrogatepass")
    result = show(
        content, payload, engine, caller, command=payload.command, cwd=caller.cwd, exit_code=payload.exit_code
    )
    return attrs.evolve(result, exit_code=0)


ACTION = Action("pipe", Pipe, pipe, group="Output")
