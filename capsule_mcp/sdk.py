"""Whether the installed MCP SDK can run the server. The library also installs beside packages that need an old one."""

from importlib import metadata

WAY_OUT = "Run `pip install 'mcp>=2'`, or if another package forbids that, install the server in its own environment."


def sdk_problem() -> str:
    """Say why the server cannot run on this SDK, if it cannot."""
    version = metadata.version("mcp")
    return f"the server needs mcp 2, and this environment has mcp {version}" if version.startswith("1.") else ""
