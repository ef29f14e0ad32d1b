"""Claude Code's tools, in neutral terms."""

from capsule_core.events import PlanItem, ToolCall
from capsule_core.plugin import ToolKind
from capsule_plugins.kit.hosts.fields import Fields, tables, text
from capsule_plugins.kit.hosts.tools import todo_items

_KINDS: dict[str, ToolKind] = {
    "Bash": "shell",
    "PowerShell": "shell",
    "Read": "read",
    "Grep": "search",
    "Glob": "list",
    "Edit": "edit",
    "MultiEdit": "edit",
    "NotebookEdit": "edit",
    "Write": "write",
    "TodoWrite": "plan",
    "TaskCreate": "plan",
    "TaskUpdate": "plan",
    "Agent": "agent",
    "Task": "agent",
    "BashOutput": "poll",
    "TaskOutput": "poll",
}
READ_TOOL = "mcp__plugin_capsule_capsule__capsule_read"
_OWN_TOOLS = ("mcp__plugin_capsule_capsule__", "mcp__capsule__")


def tool_call(name: str, arguments: Fields, call_id: str = "", *, task_id: str = "") -> ToolCall:
    """Translate a call. *task_id* is the key that the host gave to a task that the call created."""
    kind: ToolKind = "capsule" if name.startswith(_OWN_TOOLS) else _KINDS.get(name, "other")
    path = ""
    if kind in ("read", "search", "list", "edit", "write"):
        path = text(arguments, "file_path", "notebook_path", "path")
    return ToolCall(
        kind=kind,
        name=name,
        call_id=call_id,
        command=text(arguments, "command") if kind == "shell" else "",
        paths=(path,) if path else (),
        written=_written(arguments) if kind in ("edit", "write") else "",
        plan=_plan(name, arguments, task_id) if kind == "plan" else (),
        arguments=arguments,
    )


def _written(arguments: Fields) -> str:
    changes = tables(arguments.get("edits")) or [arguments]
    return "\n".join([text(change, "new_string", "new_source", "content") for change in changes])


def _plan(name: str, arguments: Fields, task_id: str) -> tuple[PlanItem, ...]:
    if name == "TodoWrite":
        return todo_items(arguments)
    done = arguments.get("status") in ("completed", "deleted")
    return (PlanItem(text(arguments, "subject"), done, str(arguments.get("taskId", task_id))),)
