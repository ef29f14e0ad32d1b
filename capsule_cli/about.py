"""Commands that describe the installation: `plugins` and `completion`."""

import importlib.metadata
from typing import Any

import click
from click.shell_completion import get_completion_class

from capsule_cli.terminal import json_option, report
from capsule_core import Engine


@click.command()
@json_option
@click.pass_context
def plugins(ctx: click.Context, as_json: bool) -> None:
    """List the plugins and what each adds. Exits 1 if one could not be loaded."""
    engine: Engine = ctx.obj
    points = importlib.metadata.entry_points(group="capsule")
    packages = {point.name: f"{point.dist.name} {point.dist.version}" for point in points if point.dist}
    found: list[dict[str, Any]] = [
        {"name": name, "package": packages.get(name, "built in"), "hooks": _hooks_of(plugin)}
        for name, plugin in engine.plugins.loaded().items()
    ]
    found += [
        {"name": name, "package": packages.get(name, ""), "error": error}
        for name, error in engine.plugins.failures.items()
    ]
    text = "\n".join(
        f"{each['name']} ({each['package']}): "
        + (f"NOT LOADED: {each['error']}" if "error" in each else ", ".join(each["hooks"]))
        for each in found
    )
    report(text, as_json, plugins=found)
    ctx.exit(1 if engine.plugins.failures else 0)


def _hooks_of(plugin: object) -> list[str]:
    marked = (name for name in dir(plugin) if hasattr(getattr(plugin, name, None), "capsule_impl"))
    return [name.removeprefix("capsule_") for name in marked]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands in a shell.

    \b
    bash:  eval "$(capsule completion bash)"
    zsh:   eval "$(capsule completion zsh)", after compinit
    fish:  capsule completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ctx.find_root().command, {}, "capsule", "_CAPSULE_COMPLETE").source())
