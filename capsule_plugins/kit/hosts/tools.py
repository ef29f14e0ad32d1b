"""Translate a host's tool calls by a table."""

from collections.abc import Mapping
from typing import NamedTuple

from capsule_core.events import PlanItem, ToolCall
from capsule_core.plugin import ToolKind
from capsule_plugins.kit.hosts.fields import Fields, tables, text


def todo_items(arguments: Fields) -> tuple[PlanItem, ...]:
    """Give the plan in a call's list `todos`."""
    todos = tables(arguments.get("todos"))
    return tuple(PlanItem(text(todo, "content"), todo.get("status") == "completed") for todo in todos)


class Tools(NamedTuple):
    """The names of a host's tools and of their arguments."""

    kinds: Mapping[str, ToolKind]
    own_prefix: str
    """How the names of Capsule's MCP tools begin."""
    path: tuple[str, ...]
    written: tuple[str, ...]
    """The arguments that hold an edit's or a write's new text, also inside a list `edits`."""

    def call(self, name: str, arguments: Fields, call_id: str = "", *, first_line: object = None) -> ToolCall:
        """Translate a call. Give *first_line*, as the model sent it, if the host reads without line numbers."""
        kind: ToolKind = "capsule" if name.startswith(self.own_prefix) else self.kinds.get(name, "other")
        path = text(arguments, *self.path) if kind in ("read", "search", "list", "edit", "write") else ""
        changes = (tables(arguments.get("edits")) or [arguments]) if kind in ("edit", "write") else []
        is_bare = kind == "read" and first_line is not None
        return ToolCall(
            kind=kind,
            name=name,
            call_id=call_id,
            command=text(arguments, "command") if kind == "shell" else "",
            paths=(path,) if path else (),
            first_line=max(int(str(first_line)), 1) if is_bare and str(first_line).isdecimal() else int(is_bare),
            written="\n".join([text(change, *self.written) for change in changes]),
            plan=todo_items(arguments) if kind == "plan" else (),
            arguments=arguments,
        )
