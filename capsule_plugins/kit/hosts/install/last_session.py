"""Judge an install by the host's last session, since a policy on its server or its command line leaves no file."""

import time
from collections.abc import Iterator

from capsule_core.logs import Request
from capsule_core.plugin import Check
from capsule_plugins.kit.hosts import Host, sessions
from capsule_plugins.kit.hosts.install.plan import RECORD
from capsule_plugins.kit.hosts.other_hooks import AFTER, HARMLESS_FIX, Hook, is_harmless
from capsule_plugins.kit.hosts.settings import HostSettings


def last_session_id(host: Host) -> str:
    """Give the id of the newest session that began today and after the install."""
    since = max((host.own_folder / RECORD).stat().st_mtime, time.time() - sessions.ACTIVE_SECONDS)
    logs, starts = host.logs(), {}
    for log in logs.find(archived=False) if logs else ():
        if logs and log.modified > since and not log.subagent:
            first = next((record.time for record in logs.read(log.path) if isinstance(record, Request)), 0)
            starts[first] = host.session_of(log.path)
    return starts[max(starts)] if starts and max(starts) > since else ""


def check_last_session(host: Host) -> Iterator[Check]:
    """Say whether the hooks ran, and name each other hook of that session to which Capsule gave way."""
    session_id = last_session_id(host)
    yield check_session(host, session_id)
    session = sessions.find(host.engine, session_id)
    harmless = host.engine.settings(HostSettings).harmless_hooks
    for hook in map(Hook._make, session.facts.get("launch_hooks", ()) if session else ()):
        if hook.event in AFTER and not is_harmless(hook, harmless):
            tools = f"of {hook.matcher}" if hook.matcher else "at all"
            finding = f"{hook.source} may mask results or hold up views, so Capsule shortens none {tools}"
            yield Check(f"{host.name} hooks", finding, HARMLESS_FIX)


def check_session(host: Host, session_id: str) -> Check:
    name = f"{host.name} sessions"
    if not session_id:
        return Check(name, "there has been none today, so it is not yet proved that the host runs the hooks")
    if sessions.find(host.engine, session_id):
        return Check(name, "the hooks ran in the last one")
    fix = "Look for a policy or an option that switches hooks off. Then start a session and check again."
    return Check(name, f"no hook reached Capsule in {host.title}'s last session, so nothing was shortened", fix)
