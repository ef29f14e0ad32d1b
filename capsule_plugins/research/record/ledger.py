"""ledger.jsonl: entries that each hold the hash of the one before, with a second copy outside the capsule."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from capsule_core import PayloadError, structure
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record.entries import ENTRY_TYPES, Entry
from capsule_plugins.research.record.files import LEDGER, digest

FORMAT = 1


class _Link(NamedTuple):
    entry: Entry
    previous: str
    hash: str


@functools.lru_cache(maxsize=512)  # Each step reads the same lines again, and so does the ledger's copy.
def _read_link(line: str) -> _Link | None:
    try:
        row = json.loads(line)
        if (stated := row.pop("hash")) != digest(row):
            return None
        if (version := row.pop("format")) != FORMAT:
            raise ResearchError(f"{LEDGER} has format {version}. Upgrade Capsule to read it.")
        previous, kind = row.pop("previous"), ENTRY_TYPES[row.pop("event")]
        return _Link(structure(row, kind), previous, stated)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, PayloadError):
        return None


@attrs.frozen
class Chain:
    """The entries of a ledger, as far as they are sound."""

    entries: tuple[Entry, ...] = ()
    lines: tuple[str, ...] = ()
    hashes: tuple[str, ...] = ()
    damage: str | None = None

    @classmethod
    def read(cls, path: Path) -> "Chain":
        if path.is_symlink() or not path.is_file():
            return cls()
        entries, hashes, damage = list[Entry](), list[str](), None
        lines = path.read_text("utf-8-sig", errors="replace").strip().split("\n")
        for number, line in enumerate(lines, 1):
            link = _read_link(line)
            if link is None or link.previous != "".join(hashes[-1:]):
                damage = f"{LEDGER}, line {number}: the entry was edited, or one before it removed"
                break
            entries.append(link.entry)
            hashes.append(link.hash)
        return cls(tuple(entries), tuple(lines[: len(entries)]), tuple(hashes), damage)

    @property
    def head(self) -> str:
        """The hash that vouches for everything so far."""
        return "".join(self.hashes[-1:])

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)

    def continues(self, other: "Chain") -> bool:
        return self.hashes[: len(other.hashes)] == other.hashes

    def extended(self, entries: Sequence[Entry]) -> "Chain":
        chain = self
        for entry in entries:
            row = {"format": FORMAT, "event": type(entry).__name__.lower(), **attrs.asdict(entry)}
            row["previous"] = chain.head
            row["hash"] = digest(row)
            chain = Chain((*chain.entries, entry), (*chain.lines, json.dumps(row)), (*chain.hashes, row["hash"]))
        return chain
