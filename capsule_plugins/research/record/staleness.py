"""Compare what a capsule holds now with what its deciding run was given: code, inputs and imported files."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from capsule_plugins.research.record import files, inputs
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.ignored import ignored_now
from capsule_plugins.research.record.seed_use import source_files


class Drift(NamedTuple):
    """The differences. Only `changes` ends a verdict."""

    changes: str = ""
    absent: tuple[str, ...] = ()
    """Data that is not on this machine, and that neither git nor a bundle would have brought."""


def drift(capsule: Capsule) -> Drift:
    """Compare with the deciding run. A file that is new since then had no part in it, and is not looked at."""
    deciding = capsule.history.deciding
    if not (deciding and deciding.end):
        return Drift()
    expected, absent = expected_code(capsule, deciding)
    changes = [files.differences(capsule.path, expected, files.hash_files(capsule.path, expected))]
    if capsule.workspace:
        for name, given in deciding.start.inputs.items():
            if not given.path:
                continue
            found = inputs.hash_at(inputs.location(capsule, given.path), capsule.workspace.engine.state.path)
            if found is None:
                absent.append(f"input {name}")
            elif found.sha256 != given.sha256:
                changes.append(f"input {name} changed")
        for imported in (each for each in deciding.end.imported if each.in_workspace):
            now = files.hash_file(capsule.workspace.root / imported.path)
            if now is None:
                absent.append(imported.path)
            elif now != imported.sha256:
                changes.append(f"{imported.path}, which it imported, changed")
    return Drift(", ".join(filter(None, changes)), tuple(absent))


def expected_code(capsule: Capsule, attempt: Attempt) -> tuple[files.Hashes, list[str]]:
    """Give the files of a run's code that must be as they were, and those that are rightly absent.

    Notes, papers and figures are free to change, unless the run opened them.
    """
    start, write_ups = attempt.start, unread_documents(capsule, attempt)
    code = {name: found for name, found in start.code.items() if name not in write_ups}
    missing = {name for name in code if not (capsule.path / name).exists()}
    if start.uncopied is None:
        kept = capsule.run_folder(attempt.code_folder)
        absent = {name for name in missing if not (name.endswith(".py") or (kept / name).exists())}
    else:
        absent = missing & set(start.uncopied)
    absent |= missing & capsule.withheld
    absent |= ignored_now(capsule, missing - absent)
    return {name: found for name, found in code.items() if name not in absent}, sorted(absent)


def unread_documents(capsule: Capsule, attempt: Attempt) -> set[str]:
    """Give the notes, papers and figures that lay beside a run's code and had no part in it.

    Where no reads were recorded, one that the code names, or whose folder it names, is taken as read.
    """
    documents = {name for name in attempt.start.code if files.is_document(name)}
    if attempt.end and attempt.end.documents_read is not None:
        return documents - set(attempt.end.documents_read)
    if not documents:
        return set()
    kept = capsule.run_folder(attempt.code_folder)
    sources = source_files(kept, (name for name in attempt.start.code.keys() - documents if (kept / name).is_file()))
    text = b"\n".join(path.read_bytes() for path in sources)
    named = {os.fsdecode(word) for word in re.findall(rb"""["' =](?:\./)?([^"'/\s]+)(?=["'/]|$)""", text, re.MULTILINE)}
    return {name for name in documents if name.partition("/")[0] not in named}


def watched_paths(capsule: Capsule, attempt: Attempt) -> list[Path]:
    """List the files and folders outside the code that `drift` looks at."""
    paths = []
    for given in attempt.start.inputs.values():
        if given.path:
            top = inputs.location(capsule, given.path)
            paths += [top, *(top / name for name in files.walk(top, links=True, folders_too=True))]
    if capsule.workspace and attempt.end:
        paths += [capsule.workspace.root / each.path for each in attempt.end.imported if each.in_workspace]
    return paths
