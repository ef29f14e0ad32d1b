"""The top of the command line: every command by name, and the help that groups them."""

import contextlib
import difflib
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import click
from click.shell_completion import CompletionItem

from capsule_cli import terminal
from capsule_cli.expand import add_raw_option
from capsule_cli.generate import CALLER, action_command
from capsule_core import Command, Engine, __version__

_GROUPS = ("Output", "Code", "Knowledge", "Conversation", "Measuring", "Research", "Set-up")
_ABOUT = """Show coding agents less tool output, and keep every byte of the original.

\b
  capsule install codex|claude   set it up in a coding agent
  capsule run -- pytest          try it on one command
  capsule expand ID              get back what a view left out
"""


class Root(click.Group):
    """Builds a command only when it is asked for."""

    def __init__(self, engine: Engine, commands: Iterable[Command], loaded: Mapping[str, Any]) -> None:
        super().__init__("capsule", dict(loaded), help=_ABOUT, context_settings={"help_option_names": ["-h", "--help"]})
        click.version_option(__version__, "--version", message="capsule %(version)s")(self)
        self._engine = engine
        self._declared = list(commands)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({command.name for command in self._listed()})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        named = (command for command in self._listed() if command.name == cmd_name)
        if (command := min(named, key=lambda each: bool(each.claims), default=None)) is None:
            return None
        loaded = command.load()
        return loaded if isinstance(loaded, click.Command) else click.Command(cmd_name, help=command.summary)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and args[0] not in self.commands and not args[0].startswith("-"):
            names = self.list_commands(ctx)
            if args[0] not in names:
                close = difflib.get_close_matches(args[0].lower(), names, n=1)
                hint = f"Did you mean {close[0]}?" if close else "To run a program: capsule run -- PROGRAM"
                ctx.fail(f"There is no command {args[0]!r}. {hint}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        ctx.color = terminal.has_colour()
        ctx.with_resource(terminal.interrupted_by_signals())
        ctx.meta[CALLER] = ctx.with_resource(terminal.caller(self._engine))
        return super().invoke(ctx)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        summaries = {command.name: command.summary for command in reversed(self._listed())}
        names = [name for name in sorted(summaries) if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=summaries[name]) for name in names), *options]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        listed = sorted(self._listed(), key=lambda command: command.name)
        width = max(len(command.name) for command in listed)
        for group in dict.fromkeys([*_GROUPS, *(command.group for command in listed)]):
            if rows := [(each.name.ljust(width), each.summary) for each in listed if each.group == group]:
                with formatter.section(click.style(group, bold=True) if terminal.has_colour() else group):
                    formatter.write_dl(rows)

    def _listed(self) -> list[Command]:
        """Hand-made commands take the place of actions. One with no summary is only a quicker way to another."""
        by_hand = [command for command in self._declared if command.summary]
        taken = {command.name for command in by_hand if not command.claims}
        with contextlib.redirect_stdout(sys.stderr):
            actions = [action for action in self._engine.actions.values() if action.name not in taken]
        return [*(Command(each.name, each.summary, self._loader(each.name), each.group) for each in actions), *by_hand]

    def _loader(self, name: str) -> Any:
        def load() -> click.Command:
            command = action_command(self._engine.actions[name])
            return add_raw_option(command) if name == "expand" else command

        return load


def run_group(args: list[str], engine: Engine, commands: list[Command], loaded: Mapping[str, Any]) -> int:
    """Run the command line, and give its exit status."""
    if args[:1] in ([], ["help"]):
        args = [*args[1:], "--help"]
    try:
        status = Root(engine, commands, loaded).main(
            args, "capsule", standalone_mode=False, windows_expand_args=False, obj=engine
        )
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    return status if type(status) is int else 0
