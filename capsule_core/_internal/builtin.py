"""The core's defaults, as a plugin like any other. Each gives way to another plugin's answer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core._internal import tokens
from capsule_core._internal.areas import StateArea
from capsule_core._internal.memory import disk
from capsule_core._internal.settings import CacheSettings, OutputSettings
from capsule_core._internal.state import ERROR_LOG
from capsule_core.hookspecs import hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterable

    from capsule_core import Action, Caller, Capture, Engine, Selection
    from capsule_core.plugin import Check, SettingsSection, Store

# The estimate can be off, and a view that only just wins is not worth a change of layout.
_LEAST_TOKENS_SAVED = 5
_LEAST_SHARE_SAVED = 0.003


@hookimpl(trylast=True)
def capsule_store(backend: str, engine: Engine) -> Store | None:
    if backend == "files":
        from capsule_core._internal.store.files import FileStore

        return FileStore(engine.state)
    if backend == "memory":
        from capsule_core._internal.store.in_memory import MemoryStore

        return MemoryStore()
    return None


@hookimpl(trylast=True)
def capsule_count_tokens(text: str) -> int:
    return tokens.estimate(text)


@hookimpl(trylast=True)
def capsule_gate(view_tokens: int, baseline_tokens: int) -> bool:
    return baseline_tokens - view_tokens >= _LEAST_TOKENS_SAVED + _LEAST_SHARE_SAVED * baseline_tokens


@hookimpl(tryfirst=True)
def capsule_filter(capture: Capture, engine: Engine) -> tuple[str, Selection] | None:
    # Most users have no filters, and should not pay for loading what reads them.
    from capsule_core._internal import trust

    if not any(
        path.exists() for path in (engine.state.path / "filters.json", engine.state.path / trust.RECORD, trust.MANAGED)
    ):
        return None
    from capsule_core._internal.filters import files

    return files.select(capture, engine)


@hookimpl
def capsule_settings() -> Iterable[type[SettingsSection]]:
    from capsule_core._internal.history.settings import HistorySettings, PriceSettings

    return [OutputSettings, CacheSettings, HistorySettings, PriceSettings]


@hookimpl
def capsule_state_areas() -> Iterable[StateArea]:
    return [
        StateArea(name="what readers have seen", scopes=("hooks",), files=f"{disk.FOLDER}/*", days=1),
        StateArea(name="the counts of folds", scopes=("hooks",), files="history/*", days=365),
        StateArea(name="the cache of rule files", scopes=(), files="rules-*.json", days=30),
        StateArea(name="the error log", scopes=("hooks",), files=ERROR_LOG),
    ]


@hookimpl
def capsule_actions() -> Iterable[Action]:
    from capsule_core._internal.actions import discover, doctor, expand, purge, trust
    from capsule_core._internal.filters import action
    from capsule_core._internal.history import lookup

    return [expand.ACTION, lookup.ACTION, discover.ACTION, action.ACTION, trust.ACTION, doctor.ACTION, purge.ACTION]


@hookimpl
def capsule_checks(engine: Engine, caller: Caller, repair: bool) -> Iterable[Check]:
    from capsule_core._internal.actions import doctor

    return doctor.check_core(engine, caller, repair)
