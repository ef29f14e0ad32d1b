"""What a plugin needs beyond the names in `capsule_core` itself."""

import importlib
from typing import TYPE_CHECKING

from capsule_core._internal.actions.declaration import Check, Command
from capsule_core._internal.areas import StateArea
from capsule_core._internal.capture import ToolKind
from capsule_core._internal.errors import DamagedCapsuleError, NeverStoredError, SettingsError, StoreError
from capsule_core._internal.memory.base import Delivery, Memory, Seen
from capsule_core._internal.patterns import compile_pattern
from capsule_core._internal.projects import checkout_of
from capsule_core._internal.settings import CacheSettings, OutputSettings, SettingsSection, variables_of
from capsule_core._internal.shell import Invocation, parse_command
from capsule_core._internal.state import State, replace_file, transaction
from capsule_core._internal.store.base import Origin, Store, Usage, parse_id
from capsule_core._internal.text import terminal_lines
from capsule_core._internal.view import Gap, Receipt, ViewLimit, recovery_line
from capsule_core.hookspecs import hookspec

if TYPE_CHECKING:
    from capsule_core._internal.memory.in_memory import ProcessMemory
    from capsule_core._internal.redaction import redact
    from capsule_core._internal.validation import structure

__all__ = [
    "CacheSettings",
    "Check",
    "Command",
    "DamagedCapsuleError",
    "Delivery",
    "Gap",
    "Invocation",
    "Memory",
    "NeverStoredError",
    "Origin",
    "OutputSettings",
    "ProcessMemory",
    "Receipt",
    "Seen",
    "SettingsError",
    "SettingsSection",
    "State",
    "StateArea",
    "Store",
    "StoreError",
    "ToolKind",
    "Usage",
    "ViewLimit",
    "checkout_of",
    "compile_pattern",
    "hookspec",
    "parse_command",
    "parse_id",
    "recovery_line",
    "redact",
    "replace_file",
    "structure",
    "terminal_lines",
    "transaction",
    "variables_of",
]

# A cold hook needs none of these, and would pay for importing them.
_ON_DEMAND = {
    "ProcessMemory": "memory.in_memory",
    "redact": "redaction",
    "structure": "validation",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _ON_DEMAND:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"capsule_core._internal.{_ON_DEMAND[name]}"), name)
