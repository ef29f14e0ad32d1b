"""Give a host the diff of an edit through Capsule, to show to the person. The model is sent none of it."""

import contextlib
import re

from capsule_core import Caller, CapsuleError, Engine, Result
from capsule_plugins.kit.hosts.fields import Fields, table, text

_PREVIEWED = ("edit", "replace", "rename", "undo")
"""The actions whose preview has the hunks in its data."""


def planned(arguments: Fields, engine: Engine, caller: Caller) -> Result | None:
    """Give the diff that a call of the tool `capsule` would make, if it is an edit that can be made."""
    name, given = text(arguments, "action").strip().lower(), arguments.get("payload")
    payload = {"text": given} if name == "edit" and isinstance(given, str) else table(given)
    if (name, text(payload, "operation").lower()) == ("file", "edit"):
        return _show({**payload, "transaction_id": None}, engine, caller)
    if name in _PREVIEWED and not payload.get("preview"):
        with contextlib.suppress(CapsuleError):
            return engine.call(name, {**payload, "preview": True}, caller=caller)
    return None


def made(output: str, engine: Engine, caller: Caller) -> Result | None:
    """Give the diff of the edit or undo that *output* reports, if it reports one."""
    found = re.findall(r"(?m)^(?:transaction_id|(?:un|re)do: capsule undo) (tx_[0-9a-f]{12})$", output)
    # An edit whose tests are written first has two.
    if not (shown := [diff for each in found[:2] if (diff := _show({"transaction_id": each}, engine, caller))]):
        return None
    files = [file for diff in shown for file in diff.data.get("files", [])]
    return Result("\n".join(diff.text for diff in shown), data={"files": files})


def _show(payload: Fields, engine: Engine, caller: Caller) -> Result | None:
    with contextlib.suppress(CapsuleError):
        return engine.call("file", {**payload, "operation": "show"}, caller=caller)
    return None
