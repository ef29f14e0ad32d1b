"""Show a model less of a tool's output, and keep every byte of the original.

    engine = Engine()
    view = engine.reduce(output, command="pytest", exit_code=1)
    original = engine.expand(view.capsule_id)

The public API is the names below and the modules beside this file. Plugins find most of the rest in `plugin`.
"""

from typing import TYPE_CHECKING

from capsule_core import plugin
from capsule_core._internal.actions.declaration import Action, Caller, Effect, Result
from capsule_core._internal.capture import Capture, Reader
from capsule_core._internal.engine import Engine
from capsule_core._internal.errors import CapsuleError, PayloadError, UnknownCapsuleError
from capsule_core._internal.options import option
from capsule_core._internal.projects import project_of
from capsule_core._internal.selection import Profile, Selection
from capsule_core._internal.version import __version__ as __version__
from capsule_core._internal.view import HostLimits, View, recovery_id
from capsule_core.hookspecs import hookimpl

__all__ = [
    "Action",
    "Caller",
    "CapsuleError",
    "Capture",
    "Effect",
    "Engine",
    "HostLimits",
    "MemoryStore",
    "PayloadError",
    "Profile",
    "Reader",
    "Result",
    "Selection",
    "UnknownCapsuleError",
    "View",
    "hookimpl",
    "option",
    "project_of",
    "recovery_id",
]

if TYPE_CHECKING:
    from capsule_core._internal.store.in_memory import MemoryStore
else:

    def __getattr__(name: str) -> object:
        """Give `MemoryStore`, which a cold hook need not import, and the names of `plugin`, which 1.x keeps here."""
        if name == "MemoryStore":
            from capsule_core._internal.store.in_memory import MemoryStore

            return MemoryStore
        if name not in plugin.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(plugin, name)
