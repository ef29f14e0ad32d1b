"""Research capsules, as Capsule sees them: one action, their commands, and their part of search and doctor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl
from capsule_core.plugin import StateArea

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from capsule_core import Action, Caller, Engine
    from capsule_core.plugin import Check, Command
    from capsule_plugins.research.executors.base import Executor
    from capsule_plugins.research.executors.queue import Queue
    from capsule_plugins.research.runners.base import Runner


@hookimpl
def capsule_actions() -> Iterable[Action]:
    from capsule_plugins.research.action import ACTION

    return [ACTION]


@hookimpl
def capsule_commands() -> Iterable[Command]:
    from capsule_plugins.research.catalog import commands

    return commands()


@hookimpl
def capsule_search(query: str, limit: int, engine: Engine, caller: Caller) -> str | None:
    from capsule_plugins.research.listing import search_hits

    return search_hits(query, limit, engine, caller)


@hookimpl
def capsule_checks(engine: Engine, caller: Caller, repair: bool) -> Iterable[Check]:
    from capsule_plugins.research.doctor import checks

    return checks(engine, caller, repair)


@hookimpl
def capsule_state_areas() -> list[StateArea]:
    # The copies of the ledgers are no part of it: a purge must not be a way to roll a record back.
    return [
        StateArea(name="the indexes of research capsules", scopes=("index",), files="research/index/*.db", days=90),
        StateArea(name="the cached hashes and downloads of inputs", scopes=("index",), files="research/inputs/**/*"),
    ]


@hookimpl
def capsule_hookspecs() -> object:
    from capsule_plugins.research import hookspecs

    return hookspecs


@hookimpl(trylast=True)
def capsule_research_runner(name: str) -> Runner | None:
    from capsule_plugins.research.runners import claude, codex, pi

    runners: dict[str, Runner] = {"pi": pi.Pi(), "codex": codex.Codex(), "claude": claude.Claude()}
    return runners.get(name)


@hookimpl(trylast=True)
def capsule_research_executor(name: str, root: Path) -> Executor | Queue | None:
    from capsule_plugins.research.executors.builtin import executor_named
    from capsule_plugins.research.settings import load_settings

    return executor_named(name, load_settings(root).executors)
