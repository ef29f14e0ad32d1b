"""Decide which files of a capsule may leave this machine, in any kind of export."""

from typing import NamedTuple

from capsule_core import Engine
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.ignored import ignored_files
from capsule_plugins.research.record.inputs import place_in_capsule, split_folder

BUNDLE_REPORT, BUNDLE_NOTES = "EXPORT.md", "EXPORT.json"
SUFFIXES = {"bundle": "zip", "markdown": "md", "html": "html"}


class Contents(NamedTuple):
    """A capsule's files, by their paths within it."""

    shared: list[str]
    withheld: dict[str, str]
    """The reason for each file that is left out."""


def select_contents(engine: Engine, capsule: Capsule, *, transcripts: bool) -> Contents:
    """Sort a capsule's files into shared and withheld. Caches, `.env` and earlier exports are in neither."""
    folder = capsule.path
    exports = {BUNDLE_REPORT, BUNDLE_NOTES, *(f"{folder.name}.{suffix}" for suffix in SUFFIXES.values())}
    data = {place for each in split_folder(capsule)[1].values() if (place := place_in_capsule(each.path))}
    names = [
        name
        for name in files.walk(folder, links=True, skip=data)
        if name not in exports and (transcripts or not _is_transcript(name))
    ]
    withheld = {name: "linked in from outside" for name in names if files.is_linked(folder, name)}
    data_files = [name for name in data if (folder / name).is_file()]
    withheld = ignored_files(capsule, [*names, *data_files], leaving=True) | withheld
    withheld |= dict.fromkeys(data, "an input, which is recorded by its hash")
    for name in names:
        if name in withheld:
            continue
        if name != name.encode(errors="replace").decode():
            withheld[name] = "its name is not UTF-8"
        elif files.is_secret(engine, folder / name):
            withheld[name] = "it may hold a secret"
    # The user's own files come before Capsule's copies of them.
    order = sorted(withheld, key=lambda name: (name.startswith("runs/"), name))
    return Contents([name for name in names if name not in withheld], {name: withheld[name] for name in order})


def _is_transcript(name: str) -> bool:
    return name.startswith("runs/") and name.endswith("/events.jsonl")
