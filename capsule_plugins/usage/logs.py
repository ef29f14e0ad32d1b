"""Find the hosts' logs, and read them within limits."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from capsule_core import Caller, CapsuleError, Engine, PayloadError
from capsule_core.logs import Integrity, LogFile, LogFormat, Record

NONE_FOUND = "No Codex or Claude Code log was found. If they are elsewhere, set CODEX_HOME or CLAUDE_CONFIG_DIR."
_RECORDS_BETWEEN_REPORTS = 4_096


class Log(NamedTuple):
    format: LogFormat
    file: LogFile


def find_logs(engine: Engine, *, archived: bool = True) -> list[Log]:
    """List this user's logs, the newest first."""
    formats = engine.plugins.gather("capsule_log_formats", engine=engine)
    logs = [Log(each, file) for each in formats for file in each.find(archived=archived)]
    return sorted(logs, key=lambda log: (-log.file.modified, str(log.file.path)))


def named_log(path: Path, engine: Engine) -> Log:
    if not path.is_file():
        raise PayloadError(f"{path} is not a file. Give the path of a session's .jsonl log.")
    for each in engine.plugins.gather("capsule_log_formats", engine=engine):
        if each.recognizes(path):
            return Log(each, LogFile(path, path.stat().st_size, path.stat().st_mtime))
    raise PayloadError(f"{path} is no Codex or Claude Code log in UTF-8. Give the file as the host wrote it.")


def within(logs: list[Log], *, max_files: int, max_bytes: int) -> list[Log]:
    """Keep the first logs that fit. None is read in part."""
    kept: list[Log] = []
    for log in logs:
        if len(kept) < max_files and log.file.size <= max_bytes:
            kept.append(log)
            max_bytes -= log.file.size
    return kept


def read_all(
    logs: list[Log], integrity: Integrity, caller: Caller, label: str, *, every: int = _RECORDS_BETWEEN_REPORTS
) -> Iterator[tuple[Log, Iterator[Record]]]:
    """Give each log with its records, reporting progress and stopping if the caller goes."""
    total, done = sum(log.file.size for log in logs), 0

    def stretches(log: Log, done: int) -> Iterator[Iterable[Record]]:
        """Between two reports the records pass through no code of ours, which would cost time for each."""
        before, records = integrity.size, log.format.read(log.file.path, integrity)
        for first in records:
            if caller.cancelled.is_set():
                raise CapsuleError("Cancelled. No log was changed.")
            caller.progress(label, done + min(integrity.size - before, log.file.size - 1), total)
            yield (first,)
            yield itertools.islice(records, every)

    for log in logs:
        yield log, itertools.chain.from_iterable(stretches(log, done))
        done += log.file.size
    caller.progress(label, total, total)
