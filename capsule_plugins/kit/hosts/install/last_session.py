"""Judge an install by the host's last session, since a policy on its server or its command line leaves no file."""

import time

from capsule_core.logs import Request
from capsule_core.plugin import Check
from capsule_plugins.kit.hosts import Host, sessions
from capsule_plugins.kit.hosts.install.plan import RECORD

_UUID_CHARS = 36


def last_session_id(host: Host) -> str:
    """Give the id, which ends its log's name, of the newest session that began today and after the install."""
    since = max((host.own_folder / RECORD).stat().st_mtime, time.time() - sessions.ACTIVE_SECONDS)
    logs, starts = host.logs(), {}
    for log in logs.find(archived=False) if logs else ():
        if logs and log.modified > since and not log.subagent:
            first = next((record.time for record in logs.read(log.path) if isinstance(record, Request)), 0)
            starts[first] = log.path.stem[-_UUID_CHARS:]
    return starts[max(starts)] if starts and max(starts) > since else ""


def check_session(host: Host, session_id: str) -> Check:
    name = f"{host.name} sessions"
    if not session_id:
        return Check(name, "there has been none today, so it is not yet proved that the host runs the hooks")
    if sessions.find(host.engine, session_id):
        return Check(name, "the hooks ran in the last one")
    fix = "Look for a policy or an option that switches hooks off. Then start a session and check again."
    return Check(name, f"no hook reached Capsule in {host.title}'s last session, so nothing was shortened", fix)
