"""Stamps, which tell cheaply whether the files behind an entry of the index have changed."""

import marshal
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from capsule_plugins.research.record import change_times

_CLOCK_TICK_NS = 20_000_000
_WORTH_A_HELPER = 2000


class Stamp(NamedTuple):
    names: bytes = b""
    times: int | None = None
    """A hash of their times of change, or `None` if those cannot be trusted."""


def take_stamp(folder: Path, names: Iterable[str], read_at: int) -> Stamp:
    """Stamp files that were read at *read_at*. For one that is absent, the folder where it would appear stands in."""
    watched = os.fsencode("\0".join(sorted({_nearest_existing(folder, name) for name in names})))
    times = change_times.change_times(os.fsencode(folder), watched)
    # A file that changed while it was read, or within the same tick, must be read again next time.
    settled = times and max(times) < read_at - _CLOCK_TICK_NS
    return Stamp(watched, hash(times) if settled else None)


def unchanged(root: bytes, stamps: list[tuple[bytes, bytes, int | None]]) -> bytes:
    """Give 1 for each stamp that still holds. A second process takes half of a long list.

    Threads would queue for the interpreter at each file.
    """
    if len(stamps) < _WORTH_A_HELPER:
        return change_times.unchanged(root, stamps)
    half = len(stamps) // 2
    with tempfile.TemporaryFile() as theirs:
        theirs.write(marshal.dumps((root, stamps[half:])))
        theirs.seek(0)
        command = [sys.executable, "-I", "-S", change_times.__file__]
        with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE) as helper:
            answers = change_times.unchanged(root, stamps[:half]) + helper.communicate()[0]
    return answers + change_times.unchanged(root, stamps[len(answers) :])


def _nearest_existing(folder: Path, name: str) -> str:
    while name and not os.path.exists(f"{folder}/{name}"):  # noqa: PTH110 - it never raises.
        name = name.rpartition("/")[0]
    return name or "."
