"""Say how a test run's failures differ from those of the reader's last run of the same tests."""

import itertools

import attrs

from capsule_core._internal.capture import Capture, is_source
from capsule_core._internal.memory.base import HashedLines, Seen, hash_lines
from capsule_core._internal.patterns import pattern
from capsule_core._internal.selection import Selection

_COUNT = pattern(r"\b(\d{1,6}) (?:failed|failing|errors?)\b|\b(?:failures|errors)=(\d{1,6})")
# After these, a test that is not listed may not have run.
_CUT_SHORT = pattern(r"(?i)interrupted|stopping after|\[(?:build|setup) failed\]|failed to run|^panic:|bail out")
_STOPPING_OPTIONS = ("-x", "-f", "--exitfirst", "--maxfail", "--bail", "--failfast", "-failfast", "--fail-fast")
_ENDING_LINES = 12
_MOST_FAILURES = 500
_MOST_NAMES = 10


class Rerun:
    """One output's failures, which go into reader memory as the numbered lines of a file of their own."""

    def __init__(self, capture: Capture, key: bytes) -> None:
        self._capture, self._key = capture, key
        self._names: list[str] = []
        # What comes before the tests in a chain is often the edit that is being tried.
        self._runner = next((each for each in reversed(capture.invocations) if is_source(each)), None)

    def compare(self, selection: Selection, seen: Seen | None) -> Selection:
        """Take the failures from a selection, and add a note on what has changed."""
        names = list(dict.fromkeys(filter(None, selection.failures.values())))
        if not names or seen is None or not self._is_complete(names):
            return selection
        self._names = names
        hashes, addresses = self.lines()
        if not hashes:
            return selection
        places = map(seen.place_of, range(addresses[0], addresses[0] + _MOST_FAILURES))
        earlier = (hashes[-1] if place is None else seen.hashes[place] for place in places)
        if not (before := set(itertools.takewhile(hashes[-1].__ne__, earlier))):
            return selection
        old = [name for name, hashed in zip(names, hashes, strict=False) if hashed in before]
        new = [name for name in names if name not in old]
        parts = [
            f"since the last run: {len(before) - len(old)} fixed",
            _listed("still failing", old),
            _listed("new", new),
        ]
        end = len(self._capture.lines)
        note = "; ".join(filter(None, parts))
        return attrs.evolve(selection, notes={**selection.notes, end: (*selection.notes_at(end), note)})

    def lines(self) -> HashedLines:
        """Give what to remember. A run whose failures are not known makes the reader's last ones void."""
        if self._runner is None or "other" not in self._capture.kinds:
            return HashedLines()
        file = "\0".join(["failures", str(self._capture.cwd), self._runner.program, *self._runner.args])
        return hash_lines(self._key, [(f"\0{name}", file, at) for at, name in enumerate([*self._names, ""], 1)])

    def _is_complete(self, names: list[str]) -> bool:
        """Say whether these are all the failures of all the tests. A pipe may have dropped some."""
        capture, args = self._capture, self._runner.args if self._runner else ()
        if len(names) >= _MOST_FAILURES or any(arg.partition("=")[0] in _STOPPING_OPTIONS for arg in args):
            return False
        if any(_CUT_SHORT.search(line[:200]) for line in capture.lines):
            return False
        counts = (sum(int(a or b) for a, b in _COUNT.findall(line)) for line in capture.lines[-_ENDING_LINES:])
        return not any(each.piped for each in capture.invocations) or len(names) in counts


def _listed(what: str, names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"{len(names)} {what}: {', '.join(names[:_MOST_NAMES])}{more}" if names else ""
