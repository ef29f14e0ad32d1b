"""Tell cheaply whether files have changed. A listing of 10,000 capsules spends most of its time here."""

import mmap
import operator
import os
import sys
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

_CLOCK_TICK_NS = 20_000_000
_WORTH_A_FORK = 1000
_CHANGED, _UNCHANGED = 1, 2
# Unlike the time of modification, the time of change cannot be set back. Windows has none.
_change_time = operator.attrgetter("st_mtime_ns" if os.name == "nt" else "st_ctime_ns")


class Stamp(NamedTuple):
    paths: bytes = b""
    """Absolute, and joined by NUL, so that a check makes no object but the answers of `stat`."""
    times: int | None = None
    """A hash of their times of change, or `None` if those cannot be trusted."""


def take_stamp(folder: Path, names: Iterable[str], read_at: int) -> Stamp:
    """Stamp files that were read at *read_at*. For one that is absent, the folder where it would appear stands in."""
    watched = {str(_nearest_existing(folder / name)) for name in names}
    paths = os.fsencode("\0".join(sorted(watched)))
    times = _times(paths)
    # A file that changed while it was read, or within the same tick, must be read again next time.
    settled = times and max(times) < read_at - _CLOCK_TICK_NS
    return Stamp(paths, hash(times) if settled else None)


def is_unchanged(paths: bytes, times: int | None) -> bool:
    return times is not None and hash(_times(paths)) == times


def are_unchanged(stamps: Sequence[tuple[bytes, int | None]]) -> list[bool]:
    """A child process works from the far end until the two meet, so a busy processor holds nobody up.

    Threads would queue for the interpreter at each file.
    """
    if sys.platform != "linux" or len(stamps) < _WORTH_A_FORK or threading.active_count() > 1:
        return [is_unchanged(*stamp) for stamp in stamps]
    with mmap.mmap(-1, len(stamps)) as answers:

        def answer(places: Iterable[int]) -> None:
            for place in places:
                if answers[place]:
                    return
                answers[place] = _UNCHANGED if is_unchanged(*stamps[place]) else _CHANGED

        if not (child := os.fork()):
            try:
                answer(reversed(range(len(stamps))))
            finally:
                os._exit(0)
        answer(range(len(stamps)))
        os.waitpid(child, 0)
        return [each == _UNCHANGED for each in answers[:]]


def _times(paths: bytes) -> tuple[int, ...]:
    try:
        return tuple(map(_change_time, map(os.stat, paths.split(b"\0"))))
    except OSError:
        return ()


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.exists(each))  # noqa: PTH110 - it never raises.
