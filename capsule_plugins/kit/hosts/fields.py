"""Read a host's JSON, in which any field may be missing or of another type."""

from collections.abc import Mapping
from typing import Any

Fields = Mapping[str, Any]


def text(fields: Fields, *names: str) -> str:
    """Give the first of the named fields that holds text."""
    for name in names:
        if (value := fields.get(name)) and isinstance(value, str):
            return value
    return ""


def table(value: object) -> Fields:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Fields]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of_blocks(blocks: object) -> str | None:
    """Join MCP content blocks. `None` if one of them is not text, since a view would drop it."""
    if not isinstance(blocks, list) or any(table(block).get("type") != "text" for block in blocks):
        return None
    return "\n".join(text(block, "text") for block in blocks)


def wrapped_text(structured: object) -> str:
    """Give the text of a tool that returns nothing else, which the Python SDK wraps as structured content."""
    return text(table(structured), "result") if len(table(structured)) == 1 else ""
