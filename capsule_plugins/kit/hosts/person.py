"""What a person sees of Capsule inside a host: the status line, and the answer of the `/capsule` command."""

from pathlib import Path

from capsule_core import Caller, CapsuleError, Engine
from capsule_plugins.kit.hosts.settings import HostSettings


def status_line(engine: Engine, session_id: str, cwd: Path, cache_expires: float | None = None) -> str:
    """Give the line for a conversation, or nothing if there is none to show."""
    if not engine.settings(HostSettings).status_line or "saving" not in engine.actions:
        return ""
    payload = {"session": session_id, "line": True, "cache_expires": cache_expires}
    return engine.call("saving", payload, caller=Caller(cwd=cwd)).text


def command(words: str, engine: Engine, session_id: str, cwd: Path) -> str:
    """Carry out the command with these *words* after it, and give its answer. Only a person may be the source."""
    match words.lower().split():
        case ["off" | "on" as word]:
            engine.enabled = word == "on"
            return (
                "Capsule is on." if engine.enabled else "Capsule is off in every conversation, until you switch it on."
            )
        case []:
            try:
                return engine.call("saving", {"session": session_id}, caller=Caller(cwd=cwd)).text
            except CapsuleError as error:
                return str(error)
    return "Give no word for the saving and the latest views, or give `off` or `on`."
