"""Decide which files of a capsule may leave this machine, in any kind of export."""

from typing import NamedTuple

from capsule_core import Engine
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.reports.ignored import ignored_files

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
    names = [
        name
        for name in files.walk(folder, links=True, limit=None)
        if name not in exports and (transcripts or not _is_transcript(name))
    ]
    withheld = {name: "linked in from outside" for name in names if files.is_linked(folder, name)}
    withheld = ignored_files(capsule, names) | withheld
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
