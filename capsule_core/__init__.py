"""Show a model less of a tool's output, and keep every byte of the original.

    engine = Engine()
    view = engine.reduce(output, command="pytest", exit_code=1)
    original = engine.expand(view.capsule_id)

The public API is the names below and the modules beside this file.
"""

import importlib
from typing import TYPE_CHECKING

from capsule_core._internal.actions.declaration import Action, Caller, Check, Command, Effect, Result
from capsule_core._internal.areas import StateArea
from capsule_core._internal.capture import Capture, Reader, ToolKind
from capsule_core._internal.engine import Engine
from capsule_core._internal.errors import (
    CapsuleError,
    DamagedCapsuleError,
    PayloadError,
    SettingsError,
    StoreError,
    UnknownCapsuleError,
)
from capsule_core._internal.options import option
from capsule_core._internal.patterns import compile_pattern
from capsule_core._internal.projects import project_of
from capsule_core._internal.selection import Profile, Selection
from capsule_core._internal.settings import CacheSettings, OutputSettings, SettingsSection, variables_of
from capsule_core._internal.shell import Invocation, parse_command
from capsule_core._internal.state import State, replace_file, transaction
from capsule_core._internal.store.base import Origin, Store, Usage, parse_id
from capsule_core._internal.text import terminal_lines
from capsule_core._internal.version import __version__ as __version__
from capsule_core._internal.view import (
    Gap,
    HostLimits,
    Receipt,
    View,
    ViewLimit,
    recovery_id,
    recovery_line,
)
from capsule_core.hookspecs import hookimpl, hookspec

if TYPE_CHECKING:
    from capsule_core._internal.redaction import redact
    from capsule_core._internal.store.in_memory import MemoryStore
    from capsule_core._internal.validation import structure

__all__ = [
    "Action",
    "CacheSettings",
    "Caller",
    "CapsuleError",
    "Capture",
    "Check",
    "Command",
    "DamagedCapsuleError",
    "Effect",
    "Engine",
    "Gap",
    "HostLimits",
    "Invocation",
    "MemoryStore",
    "Origin",
    "OutputSettings",
    "PayloadError",
    "Profile",
    "Reader",
    "Receipt",
    "Result",
    "Selection",
    "SettingsError",
    "SettingsSection",
    "State",
    "StateArea",
    "Store",
    "StoreError",
    "ToolKind",
    "UnknownCapsuleError",
    "Usage",
    "View",
    "ViewLimit",
    "compile_pattern",
    "hookimpl",
    "hookspec",
    "option",
    "parse_command",
    "parse_id",
    "project_of",
    "recovery_id",
    "recovery_line",
    "redact",
    "replace_file",
    "structure",
    "terminal_lines",
    "transaction",
    "variables_of",
]

# A cold hook needs none of these, and would pay for importing them.
_ON_DEMAND = {"MemoryStore": "store.in_memory", "redact": "redaction", "structure": "validation"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _ON_DEMAND:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"capsule_core._internal.{_ON_DEMAND[name]}"), name)
