"""`capsule mcp` and `capsule call`."""

import contextlib
import json
import sys
import threading

import click

from capsule_core import Engine
from capsule_mcp.tools import Call, answer


@click.command()
@click.pass_obj
def mcp(engine: Engine) -> None:
    """Serve Capsule's tools over stdio, until stdin closes."""
    import asyncio

    from capsule_mcp.sdk import WAY_OUT, sdk_problem

    if problem := sdk_problem():
        raise click.ClickException(f"Nothing was started: {problem}. {WAY_OUT}")
    from capsule_mcp.server import CapsuleServer

    asyncio.run(CapsuleServer(engine).serve())


@click.command()
@click.argument("action")
@click.argument("payload", metavar="[JSON]", required=False)
@click.option("--read-only", is_flag=True, help="Call capsule_read, and not capsule.")
@click.pass_context
def call(ctx: click.Context, action: str, payload: str | None, read_only: bool) -> None:
    """Print what the MCP tool would return for a call, and exit 1 if that is an error.

    JSON is the payload, or - to read it from stdin. ACTION may also be a whole call, as errors suggest them.
    """
    if payload == "-":
        try:
            payload = sys.stdin.buffer.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise click.ClickException("The payload on stdin is not UTF-8. Save it as UTF-8.") from None
    arguments = {"action": action, "payload": payload}
    if action.startswith("{") and payload is None:
        try:
            arguments = json.loads(action)
        except ValueError as error:
            raise click.ClickException(f"The call is not valid JSON: {error}.") from None
    request = Call("capsule_read" if read_only else "capsule", arguments, {}, "")
    with contextlib.redirect_stdout(sys.stderr):
        result = answer(request, ctx.obj, threading.Event())
    click.echo(result.text.encode(errors="replace"), nl=not result.text.endswith("\n"))
    ctx.exit(int(result.is_error))
