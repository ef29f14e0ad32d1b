"""The whole extension contract.

A plugin is a module with `@hookimpl` functions, named in the entry-point group `capsule`.
It is imported by every cold hook, so it should import its own heavy modules inside those functions.
An implementation takes only the arguments that it needs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from pathlib import Path

    from capsule_core import Action, Caller, Capture, Engine, Profile, Selection
    from capsule_core.budget import Budget, Situation
    from capsule_core.events import Event, Reply
    from capsule_core.logs import LogFormat
    from capsule_core.plugin import Check, Command, Receipt, SettingsSection, StateArea, Store, ViewLimit
    from capsule_core.rules import Rule

hookspec = pluggy.HookspecMarker("capsule")
hookimpl = pluggy.HookimplMarker("capsule")


class McpClient(NamedTuple):
    """What one kind of client needs of the server."""

    prefix: str
    """The start of its name. Empty for the host that has started this server, whatever name it gives."""
    capabilities: tuple[str, ...] = ()
    """Experimental capabilities to declare."""
    lists_hook_tool: bool = False
    defers_tools: bool = False
    """Its model sees a tool's description only after a search."""
    shell_word: str = "capsule"
    """The word that starts Capsule in its agent's shell."""
    standing_tokens: int | None = None
    """What an install adds to each of its conversations, if that is more than the server's own words."""


# Output


@hookspec(firstresult=True)
def capsule_store(backend: str, engine: Engine) -> Store | None:
    """Give the store that the setting `cache.backend` names, or `None` if the name is not yours."""


@hookspec
def capsule_unclaimed_ids(project: Path, engine: Engine) -> Iterable[str] | None:
    """List the capsules that, by your own records, release 1.0.0 stored for *project*.

    That release did not note a capsule's project. This is asked before an id is refused as another project's.
    """


@hookspec(firstresult=True)
def capsule_last_id(engine: Engine) -> str | None:
    """Give the id of the latest view, for which the command line takes the word `last`."""


@hookspec(firstresult=True)
def capsule_count_tokens(text: str) -> int | None:
    """Estimate the tokens in *text*. The first answer wins. It is called for every result, so be quick."""


@hookspec(firstresult=True)
def capsule_gate(view_tokens: int, baseline_tokens: int, capture: Capture) -> bool | None:
    """Say whether a view saves enough to be sent. Only views smaller than the baseline are put to it."""


@hookspec(firstresult=True)
def capsule_filter(capture: Capture, engine: Engine) -> tuple[str, Selection] | None:
    """Apply a user's own rule, and give its name with its selection. Filters go before all profiles."""


@hookspec
def capsule_profiles(engine: Engine) -> Iterable[Profile] | None:
    """List profiles. Called once for each engine.

    A profile only chooses lines. Storing, markers and the status are the engine's work,
    and an error in a profile costs nothing but the saving.
    """


@hookspec
def capsule_rules(engine: Engine) -> Iterable[Rule] | None:
    """List rules, which omit or collapse lines. Called once for each engine.

    The rules and profiles of all plugins work on one output together, in order of priority.
    """


@hookspec
def capsule_view_limit(capture: Capture, engine: Engine) -> ViewLimit | None:
    """Ask for this result in full, or for a smaller view. In full wins; of sizes, the smallest."""


@hookspec
def capsule_receipt(receipt: Receipt, engine: Engine) -> None:
    """Take note of something that a model was sent. A sandboxed wrapper's receipts come late."""


@hookspec(firstresult=True)
def capsule_test_outcome(capture: Capture) -> str | None:
    """Give the verdict line of a test run, such as `2 failed, 31 passed`, or `None` for other output."""


# Conversations


@hookspec
def capsule_event(event: Event, engine: Engine) -> Reply | None:
    """Follow a conversation. All replies are joined, and charged as overhead. An error is logged and skipped."""


@hookspec
def capsule_budget(situation: Situation, engine: Engine) -> Budget | None:
    """Contribute limits for the task that a prompt starts or continues. The tightest of each limit wins."""


@hookspec
def capsule_hosts(engine: Engine) -> Iterable[Any] | None:
    """List hosts, as `Host` objects of the plugin kit. The hooks below are answered from them."""


@hookspec
def capsule_log_formats(engine: Engine) -> Iterable[LogFormat] | None:
    """List the formats in which hosts log their conversations."""


@hookspec(firstresult=True)
def capsule_host_call(
    arguments: dict[str, Any],
    meta: dict[str, Any],
    engine: Engine,
    afterwards: list[Callable[[], None]],
) -> str | None:
    """Answer a host's hook that was sent to the running server.

    What is appended to *afterwards* runs once the answer has been sent, and never if it came too late.
    """


@hookspec(firstresult=True)
def capsule_host_caller(meta: dict[str, Any], client: str, engine: Engine, preapproved: bool) -> Caller | None:
    """Say who is behind a tool call that reached the server, from the request's metadata and the client's name."""


@hookspec
def capsule_mcp_clients(engine: Engine) -> Iterable[McpClient] | None:
    """List the clients that need more of the server than the protocol gives."""


@hookspec(firstresult=True)
def capsule_shell_project(engine: Engine) -> Path | None:
    """Give the project of the agent in whose shell this command runs, or `None` for a person's terminal."""


@hookspec(firstresult=True)
def capsule_read_denied(path: Path, caller: Caller) -> str | None:
    """Name a rule of your own that forbids a pre-approved call to read *path*."""


# Actions and commands


@hookspec
def capsule_actions() -> Iterable[Action] | None:
    """List actions. Called once for each engine, when an action is first needed."""


@hookspec
def capsule_commands() -> Iterable[Command] | None:
    """List CLI commands that need more than an action's payload gives them."""


@hookspec
def capsule_search(query: str, limit: int, engine: Engine, caller: Caller) -> str | None:
    """Give further hits for the `search` action, under a heading, from records that it does not index."""


@hookspec
def capsule_syntax_errors(path: str, source: bytes, engine: Engine) -> list[int] | None:
    """List the lines, from 1, at which the UTF-8 *source* of the file *path* does not parse.

    Called for both versions of an edited file, and only a rise in their number is reported.
    Return `None` for a language that you do not know.
    """


# Upkeep


@hookspec
def capsule_hookspecs() -> object | None:
    """Give the module of your own hookspecs, so that `doctor` can tell an implementation of one from a misspelling."""


@hookspec
def capsule_settings() -> Iterable[type[SettingsSection]] | None:
    """List settings sections, so that `doctor` checks them and the installer forwards their variables."""


@hookspec
def capsule_state_areas() -> Iterable[StateArea] | None:
    """List what you keep in the state folder, so that it is purged, expired and checked."""


@hookspec
def capsule_checks(engine: Engine, caller: Caller, repair: bool) -> Iterable[Check] | None:
    """Give findings for `doctor`. With *repair*, first mend what can be mended without loss."""


@hookspec
def capsule_purge(scope: str, engine: Engine) -> str | None:
    """Delete your state in *scope*, and say in a few words what went. `all` calls this for every scope.

    For state that is no `StateArea`. Called only when a person purges.
    """


@hookspec
def capsule_maintain(engine: Engine) -> None:
    """Drop expired state that is no `StateArea`. Called about hourly, under a lock that one process holds."""
