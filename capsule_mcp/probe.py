"""The `doctor` check: does the server start, and does it expand an id that was made outside it?"""

import contextlib
import json
import os
import subprocess
import sys
import threading
from typing import Any

from capsule_core import CacheSettings, CapsuleError, Check, Engine, __version__
from capsule_mcp.settings import McpSettings

_SECONDS = 60
_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "capsule-doctor", "version": __version__},
}


def check_server(engine: Engine) -> Check:
    secret = os.urandom(12).hex()
    try:
        if engine.settings(CacheSettings).backend == "memory":
            return Check("mcp", "not tried: ids in the memory store expand only in the process that made them")
        commands = "on" if engine.settings(McpSettings).execute else "off"
        capsule_id = engine.store.put(secret.encode(), kind="probe")
    except (CapsuleError, OSError):
        return Check("mcp", "not tried, as no id can be made here", "Mend the settings or the store first.")
    try:
        reply = _expand_through_server(capsule_id, engine)
    except (OSError, ValueError) as error:
        fix = "Run `capsule mcp` to see its error, and reinstall Capsule if a package is missing."
        return Check("mcp", f"the server does not start: {error}", fix)
    finally:
        engine.store.delete(capsule_id)
    if secret not in reply:
        fix = "Give the server and the shell the same CAPSULE_STATE."
        return Check("mcp", f"the server cannot expand an id made here: {reply[:300]}", fix)
    return Check("mcp", f"the server starts, and expands an id made here; running commands is {commands}")


def _expand_through_server(capsule_id: str, engine: Engine) -> str:
    """Speak the protocol by hand: the SDK's client would take as long to import as the whole check takes."""
    # No model is sent this expansion, so it stays out of the accounts.
    env = {**os.environ, "CAPSULE_STATE": str(engine.state.path), "CAPSULE_ACCOUNTS_RECORD": "0"}
    call = {"name": "capsule_read", "arguments": {"action": "expand", "payload": {"capsule_id": capsule_id}}}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "capsule_cli", "mcp"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=env,
        bufsize=0,
    ) as server:
        watchdog = threading.Timer(_SECONDS, server.kill)
        watchdog.start()
        try:
            _exchange(server, id=1, method="initialize", params=_HELLO)
            _exchange(server, method="notifications/initialized")
            return _exchange(server, id=2, method="tools/call", params=call)
        finally:
            watchdog.cancel()


def _exchange(server: "subprocess.Popen[bytes]", **message: Any) -> str:
    assert server.stdin and server.stdout
    with contextlib.suppress(BrokenPipeError):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    if "id" not in message:
        return ""
    if not (line := server.stdout.readline()):
        raise OSError(f"it ended with status {server.wait()}")
    reply = json.loads(line)
    return json.dumps(reply.get("result") or reply.get("error"))
