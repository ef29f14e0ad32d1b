"""Read and extend ledger.jsonl, whose entries each name the hash of the one before.

After a git merge two entries can follow the same one. The next entry then names both ends.
"""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from capsule_core import PayloadError
from capsule_core.plugin import structure
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record.entries import ENTRY_TYPES, Entry
from capsule_plugins.research.record.files import LEDGER, digest

FORMAT = 2
_READABLE_FORMATS = (1, 2)
_CONFLICT_MARKERS = ("<<<<<<<", "=======", ">>>>>>>", "|||||||")


class _Link(NamedTuple):
    entry: Entry
    previous: list[str]
    hash: str


@functools.lru_cache(maxsize=512)  # Each step reads the same lines again, and so does the ledger's copy.
def _read_link(line: str) -> _Link | None:
    try:
        row = json.loads(line)
        if (stated := row.pop("hash")) != digest(row):
            return None
        if (version := row.pop("format")) not in _READABLE_FORMATS:
            raise ResearchError(f"{LEDGER} has format {version}. Upgrade Capsule to read it.")
        previous, kind = row.pop("previous").split(), ENTRY_TYPES[row.pop("event")]
        return _Link(structure(row, kind), previous, stated)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, PayloadError):
        return None


@attrs.frozen
class Chain:
    """The entries of a ledger, as far as they are sound."""

    entries: tuple[Entry, ...] = ()
    lines: tuple[str, ...] = ()
    hashes: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    """The hashes that no entry follows: one, or more straight after a merge."""
    damage: str | None = None

    @classmethod
    def read(cls, path: Path) -> "Chain":
        if path.is_symlink() or not path.is_file():
            return cls()
        return cls.parse(path.read_text("utf-8-sig", errors="replace"))

    @classmethod
    def parse(cls, text: str) -> "Chain":
        links, lines, damage = dict[str, _Link](), list[str](), None
        for number, line in enumerate(text.strip().split("\n"), 1):
            # Both sides of a conflict are true history, so both are read, as a union merge would leave them.
            if line.startswith(_CONFLICT_MARKERS):
                continue
            link = _read_link(line)
            if link and link.hash in links:
                continue
            if link is None or bool(link.previous) != bool(links) or not links.keys() >= set(link.previous):
                damage = f"{LEDGER}, line {number}: the entry was edited, or one before it removed"
                break
            links[link.hash] = link
            lines.append(line.rstrip("\r"))
        followed = {each for link in links.values() for each in link.previous}
        ends = tuple(each for each in links if each not in followed)
        return cls(tuple(link.entry for link in links.values()), tuple(lines), tuple(links), ends, damage)

    @property
    def root(self) -> str:
        """The hash of the first entry, which tells one capsule from another whatever their ids."""
        return self.hashes[0] if self.hashes else ""

    @property
    def head(self) -> str:
        """The hash of the last entry, which vouches for all that it follows."""
        return self.hashes[-1] if self.hashes else ""

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)

    def contains(self, other: "Chain") -> bool:
        """Whether it has every entry of *other*."""
        return set(self.hashes) >= set(other.hashes)

    def extended(self, entries: Sequence[Entry]) -> "Chain":
        """Give the chain with *entries* added at its end."""
        chain = self
        for entry in entries:
            row = {"format": FORMAT, "event": type(entry).__name__.lower(), **attrs.asdict(entry)}
            row["previous"] = " ".join(chain.ends)
            row["hash"] = found = digest(row)
            chain = Chain((*chain.entries, entry), (*chain.lines, json.dumps(row)), (*chain.hashes, found), (found,))
        return chain
