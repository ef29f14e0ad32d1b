"""The `doctor` check: does the server start, and does it expand an id that was made outside it?"""

import asyncio
import os
import sys
from pathlib import Path

from capsule_core import CapsuleError, Engine
from capsule_core.plugin import CacheSettings, Check
from capsule_mcp.sdk import WAY_OUT, sdk_problem
from capsule_mcp.settings import McpSettings

_SECONDS = 60


def check_server(engine: Engine) -> Check:
    if problem := sdk_problem():
        return Check("mcp", problem, WAY_OUT)
    secret = os.urandom(12).hex()
    try:
        if engine.settings(CacheSettings).backend == "memory":
            return Check("mcp", "not tried: ids in the memory store expand only in the process that made them")
        commands = "on" if engine.settings(McpSettings).execute else "off"
        capsule_id = engine.store.put(secret.encode(), kind="probe")
    except (CapsuleError, OSError):
        return Check("mcp", "not tried, as no id can be made here", "Mend the settings or the store first.")
    try:
        reply = asyncio.run(_expand_through_server(capsule_id, engine))
    except Exception:
        fix = "Run `capsule mcp` to see its error, and reinstall Capsule if a package is missing."
        return Check("mcp", "the server does not start, or gives no answer", fix)
    finally:
        engine.store.delete(capsule_id)
    if secret not in reply:
        fix = "Give the server and the shell the same CAPSULE_STATE."
        return Check("mcp", f"the server cannot expand an id made here: {reply[:300]}", fix)
    return Check("mcp", f"the server starts, and expands an id made here; running commands is {commands}")


async def _expand_through_server(capsule_id: str, engine: Engine) -> str:
    from mcp import Client, StdioServerParameters
    from mcp.client.stdio import stdio_client

    # No model is sent this expansion, so it stays out of the accounts.
    env = {**os.environ, "CAPSULE_STATE": str(engine.state.path), "CAPSULE_ACCOUNTS_RECORD": "0"}
    server = StdioServerParameters(command=sys.executable, args=["-P", "-m", "capsule_cli", "mcp"], env=env)
    with Path(os.devnull).open("w") as nowhere:
        async with asyncio.timeout(_SECONDS), Client(stdio_client(server, errlog=nowhere)) as client:
            result = await client.call_tool("capsule_read", {"action": "expand", "payload": {"capsule_id": capsule_id}})
    return " ".join(block.text for block in result.content if block.type == "text")
