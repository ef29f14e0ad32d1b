"""A capsule's inputs: data that a run is given in place, by hash, and that is never copied."""

import os
from collections.abc import Mapping
from pathlib import Path

import attrs

from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.executors import worker
from capsule_plugins.research.plan.prereg import Input
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import HashedInput

CACHE = "research/inputs"
"""The folder, in Capsule's state, of cached hashes and downloads."""
_BULK_FILES, _BULK_BYTES = 20_000, 2**30


def location(capsule: Capsule, declared: str) -> Path:
    """Give the place on this machine that a declared path names."""
    return Path(os.path.normpath(capsule.path.resolve() / os.path.expanduser(declared.replace("\\", "/"))))  # noqa: PTH111


def place_in_capsule(declared: str) -> str | None:
    """Give the path within the capsule's folder that a declared path names, if it lies there."""
    name = Path(os.path.normpath(declared.replace("\\", "/")))
    outside = not name.parts or name.anchor or name.parts[0] == ".." or declared.startswith("~")
    return None if outside else name.as_posix()


def declared_inputs(capsule: Capsule) -> dict[str, Input]:
    """Give the inputs of the plan in force, or of the draft if that can be read."""
    try:
        prereg = capsule.prereg()
    except ResearchError:
        return {}
    return prereg.inputs if prereg else {}


def split_folder(capsule: Capsule) -> tuple[list[str], dict[str, Input]]:
    """Sort what a run is given into files of code and inputs.

    A file or folder that is too large to copy for each run is an input even if the plan does not declare it.
    """
    inputs = dict(declared_inputs(capsule))
    skipped = {place for each in inputs.values() if (place := place_in_capsule(each.path))}
    code = []
    for entry in files.code_entries(capsule.path):
        if entry in skipped:
            continue
        names, size = [], 0
        inner = files.walk(capsule.path / entry, links=True, skip={each.removeprefix(f"{entry}/") for each in skipped})
        for name in [entry] if (capsule.path / entry).is_file() else (f"{entry}/{each}" for each in inner):
            names.append(name)
            size += (capsule.path / name).stat().st_size
            if len(names) > _BULK_FILES or size > _BULK_BYTES:
                inputs[f"./{entry}"] = Input(path=f"./{entry}")
                break
        else:
            code += names
    return code, inputs


def hash_code(capsule: Capsule) -> files.Hashes:
    """Hash the code as a run that started now would find it."""
    return files.hash_files(capsule.path, split_folder(capsule)[0])


def hash_at(path: Path, state: Path) -> HashedInput | None:
    """Hash the file or folder at *path*, if it is there. An empty folder, such as an idle mount point, is not."""
    if not (path.is_file() or path.is_dir()):
        return None
    found = HashedInput(**worker.hash_input(path, state / CACHE))
    return found if found.files else None


def resolve(
    capsule: Capsule, inputs: Mapping[str, Input], pinned: files.Hashes, given: Mapping[str, Path], state: Path
) -> dict[str, tuple[HashedInput, Path | None]]:
    """Hash each input and give its place, or raise if it is missing or changed. *given* holds other places.

    One whose hash is known need not be on this machine: the executor's may have it, or can fetch it.
    """
    if unknown := sorted(given.keys() - inputs.keys()):
        raise ResearchError(f"There is no input {unknown[0]}. The inputs are: {', '.join(inputs) or 'none'}.")
    resolved: dict[str, tuple[HashedInput, Path | None]] = {}
    for name, declared in inputs.items():
        path = given.get(name) or (location(capsule, declared.path) if declared.path else None)
        found, expected = hash_at(path, state) if path else None, pinned.get(name) or declared.sha256
        if found is None and (name in given or not expected):
            raise ResearchError(f"Input {name} is not present here, at {path}. {way_to_supply(name)}")
        if found and expected and found.sha256 != expected:
            raise ResearchError(
                f"Input {name} at {path} has changed: its SHA-256 is {found.sha256[:12]}, and {expected[:12]} was "
                f"fixed. Nothing was done. {way_to_supply(name)}"
            )
        hashed = attrs.evolve(found or HashedInput(sha256=expected), path=declared.path, url=declared.url)
        resolved[name] = (hashed, path)
    return resolved


def way_to_supply(name: str) -> str:
    return f"Put the data there, or say where it is with --input {name}=PATH."
