"""Reader memory in the engine's terms: readers, names and text, rather than fingerprints and hashes."""

from collections.abc import Callable, Iterable

from capsule_core._internal.capture import Reader
from capsule_core._internal.memory.base import UNNAMED, UNNUMBERED, Memory, Seen, hash_lines
from capsule_core._internal.state import State

# Another process may have stamped a delivery a moment ago, by a clock that is slightly ahead.
_CLOCK_SLACK_SECONDS = 60


class Readers:
    """Hashes with the state's key, and dates with the *clock*, whatever goes into a *memory*."""

    def __init__(self, memory: Memory, state: State, clock: Callable[[], float]) -> None:
        self.memory, self._state, self._clock = memory, state, clock

    def recall(self, reader: Reader, *, minutes: float) -> Seen:
        """Give what *reader* was sent in the last *minutes*, and still has."""
        now, seen = self._clock(), self.memory.recall(self._state.fingerprint(*reader))
        return seen.between(now - minutes * 60, now + _CLOCK_SLACK_SECONDS)

    def remember(self, reader: Reader, lines: Iterable[str], *, name: str = "", written_to: Iterable[str] = ()) -> None:
        """Note that *reader* has these lines, which have no numbers. It may have written them to some files."""
        files = [("\n", file, UNNUMBERED) for file in written_to]
        hashed = hash_lines(self._state.key, [*files, *((line, "", 0) for line in lines)])
        self.memory.add(self._state.fingerprint(*reader), hashed.delivery(self.delivery_id(name), self._clock()))

    def has_line(self, reader: Reader, line: str, *, minutes: float) -> bool:
        """Say whether *reader* was sent this line in the last *minutes*, and still has it."""
        (hashed,) = hash_lines(self._state.key, [(line, "", 0)]).hashes
        return self.recall(reader, minutes=minutes).place_of(hashed) is not None

    def forget(self, reader: Reader, names: Iterable[str] | None) -> None:
        """Forget all, or the named deliveries. Those with no name may have gone with them, so they go too."""
        ids = None if names is None else {UNNAMED, *map(self.delivery_id, names)}
        self.memory.forget(self._state.fingerprint(*reader), ids, time=self._clock())

    def delivery_id(self, name: str) -> int:
        """Give the id of the delivery with this name."""
        return int(self._state.fingerprint("delivery", name)[:16], 16) if name else UNNAMED
