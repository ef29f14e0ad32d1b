"""`/rewind` takes results out of the conversation, and no hook says so. Only the log shows it, as a branch."""

from pathlib import Path

from capsule_plugins.kit.hosts.fields import text
from capsule_plugins.kit.hosts.logs import last_rows

_MOST_BYTES = 4 * 2**20


def keeps_earlier_results(log: Path, prompt_id: str) -> bool:
    """Whether the turn of *prompt_id* descends from the last turn that had a tool's result. In doubt it does not."""
    latest = "" if log.stat().st_size <= _MOST_BYTES else "before the rows that were read"
    latest_above: dict[str, str] = {}
    for row in last_rows(log, _MOST_BYTES):
        inherited = latest_above.get(text(row, "parentUuid"), "")
        if row.get("promptId") == prompt_id:
            return inherited == latest
        if "toolUseResult" in row and not row.get("isSidechain"):
            inherited = latest = text(row, "promptId")
        if uuid := text(row, "uuid"):
            latest_above[uuid] = inherited
    return False
