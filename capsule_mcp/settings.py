"""What a user can change about the server."""

from typing import ClassVar

import attrs

from capsule_core import option


@attrs.frozen(kw_only=True)
class McpSettings:
    """The MCP server."""

    section: ClassVar[str] = "mcp"
    execute: bool = option(
        "Let the `capsule` tool run commands, which it does outside the host's sandbox.", default=True, harmless=[False]
    )
