"""The top of the command line: every command by name, and the help that groups them."""

import contextlib
import difflib
import functools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import click
from click.shell_completion import CompletionItem

from capsule_cli import terminal
from capsule_cli.actions import CALLER, action_command
from capsule_cli.expand import add_raw_option
from capsule_core import Action, Engine, __version__
from capsule_core.plugin import Command

_GROUPS = ("Output", "Code", "Knowledge", "Conversation", "Measuring", "Research", "Set-up")
_EVERYDAY = {
    "Set up": ("install", "doctor", "config", "off", "on", "uninstall"),
    "Shorten output, and get it back": ("run", "expand", "explain"),
    "Read and change code": ("read", "outline", "uses", "find", "tests", "edit", "rename", "replace", "undo"),
    "See what it saves": ("gain", "audit"),
    "Free disk space": ("purge",),
}
_MORE = """\b
capsule help COMMAND   the options of one command
capsule help all       every command: notes, search, research capsules and more
"""
_ABOUT = """Show coding agents less tool output, and keep every byte of the original.

\b
  capsule gain --what-if   see what it would have saved you
  capsule install claude   set it up in a coding agent
  capsule run -- pytest    try it on one command
"""


class Root(click.Group):
    """The `capsule` command. It builds a subcommand only when that is asked for."""

    def __init__(
        self, engine: Engine, commands: Iterable[Command], loaded: Mapping[str, Any], *, lists_all: bool = False
    ) -> None:
        super().__init__("capsule", dict(loaded), help=_ABOUT, context_settings={"help_option_names": ["-h", "--help"]})
        click.version_option(__version__, "--version", message="capsule %(version)s")(self)
        self._engine = engine
        self._declared = list(commands)
        self._lists_all = lists_all
        self.epilog = None if lists_all else _MORE

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._by_name())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        if (command := self._by_name().get(cmd_name)) is None:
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
        matching = [each for name, each in sorted(self._by_name().items()) if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(each.name, help=each.summary) for each in matching), *options]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = self._by_name()
        if self._lists_all:
            sections: dict[str, list[str]] = {group: [] for group in _GROUPS}
            for name, command in sorted(commands.items()):
                sections.setdefault(command.group, []).append(name)
        else:
            sections = {title: [name for name in names if name in commands] for title, names in _EVERYDAY.items()}
        width = max((len(name) for names in sections.values() for name in names), default=0)
        for title, names in sections.items():
            if names:
                with formatter.section(click.style(title, bold=True) if terminal.has_colour() else title):
                    formatter.write_dl([(name.ljust(width), commands[name].summary) for name in names])

    def _by_name(self) -> dict[str, Command]:
        """Give the usual command of each name: a plugin's own, else an action's, else one that only claims it."""
        with contextlib.redirect_stdout(sys.stderr):
            actions = self._engine.actions.values()
        commands = [
            *(command for command in self._declared if command.claims and command.summary),
            *(Command(each.name, each.summary, functools.partial(_command_for, each), each.group) for each in actions),
            *(command for command in reversed(self._declared) if not command.claims),
        ]
        return {command.name: command for command in commands}


def _command_for(action: Action) -> click.Command:
    command = action_command(action)
    return add_raw_option(command) if action.name == "expand" else command


def run_group(args: list[str], engine: Engine, commands: list[Command], loaded: Mapping[str, Any]) -> int:
    """Run the command line, and give its exit status."""
    if lists_all := args in (["help", "all"], ["help", "--all"], ["--help", "all"], ["--help", "--all"]):
        args = ["--help"]
    elif args[:1] in ([], ["help"]):
        args = [*args[1:], "--help"]
    try:
        status = Root(engine, commands, loaded, lists_all=lists_all).main(
            args, "capsule", standalone_mode=False, windows_expand_args=False, obj=engine
        )
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    return status if type(status) is int else 0
