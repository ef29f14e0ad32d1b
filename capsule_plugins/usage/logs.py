"""Find the hosts' logs, and read them within limits."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from capsule_core import Caller, CapsuleError, Engine, PayloadError
from capsule_core.logs import Integrity, LogFile, LogFormat, Record, ToolResult
from capsule_plugins.kit.hosts import hosts_of
from capsule_plugins.usage.database import is_in_project

_RECORDS_BETWEEN_REPORTS = 4_096


class Log(NamedTuple):
    """One log, and the format that reads it."""

    format: LogFormat
    file: LogFile

    def folder(self) -> str:
        """Give the folder of the conversation's first tool call, or nothing."""
        records = self.format.read(self.file.path)
        return next((each.cwd for each in records if isinstance(each, ToolResult) and each.cwd), "")


def none_found(engine: Engine) -> str:
    """Say that there is no log, and where Capsule looked."""
    folders = " or ".join(str(host.config_folder) for host in hosts_of(engine) if host.logs())
    return f"No log was found under {folders}. If you moved an agent's folder, set the variable that names it."


def find_logs(engine: Engine, caller: Caller, *, archived: bool = True) -> list[Log]:
    """List the logs that *caller* may read, the newest first."""
    formats = engine.plugins.gather("capsule_log_formats", engine=engine)
    logs = [Log(each, file) for each in formats for file in each.find(archived=archived)]
    if caller.project:
        is_own = functools.cache(lambda folder: is_in_project(folder, caller.project))
        logs = [log for log in logs if is_own(log.folder())]
    return sorted(logs, key=lambda log: (-log.file.modified, str(log.file.path)))


def named_log(path: Path, engine: Engine, caller: Caller) -> Log:
    """Give the log at *path*. Raises `PayloadError` if it is no log, or one that *caller* may not read."""
    if not path.is_file():
        raise PayloadError(f"{path} is not a file. Give the path of a session's .jsonl log.")
    for each in engine.plugins.gather("capsule_log_formats", engine=engine):
        if each.recognizes(path):
            log = Log(each, LogFile(path, path.stat().st_size, path.stat().st_mtime))
            if caller.project and not is_in_project(log.folder(), caller.project):
                raise PayloadError(f"{path} is no log of this project. A person can run `capsule audit` on it.")
            return log
    raise PayloadError(f"{path} is no known host's log in UTF-8. Give the file as the host wrote it.")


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

    def batches(log: Log, done: int) -> Iterator[Iterable[Record]]:
        """Give the records in batches, so that reporting progress costs no time for each record."""
        before, records = integrity.size, log.format.read(log.file.path, integrity)
        for first in records:
            if caller.cancelled.is_set():
                raise CapsuleError("Cancelled. No log was changed.")
            caller.progress(label, done + min(integrity.size - before, log.file.size - 1), total)
            yield (first,)
            yield itertools.islice(records, every)

    for log in logs:
        yield log, itertools.chain.from_iterable(batches(log, done))
        done += log.file.size
    caller.progress(label, total, total)
