"""Group the tests that did not pass by their cause, so that the first of each can stand for the others."""

from collections.abc import Hashable, Mapping, Sequence

from capsule_core.rules import Draft
from capsule_plugins._support.wording import counted
from capsule_plugins.profiles.lines import listed

_FEW_SKIPS = 10
_MOST_NAMES = 30
_MOST_PLACES = 12


def hide_repeated_skips(draft: Draft, reasons: Mapping[int, str]) -> None:
    """Of more than a few skipped tests, hide all but the first with each reason."""
    if len(reasons) > _FEW_SKIPS:
        firsts = {reason: index for index, reason in reversed(list(reasons.items()))}
        draft.hide(reasons.keys() - firsts.values(), "skipped tests")


class Repeats:
    """The causes seen so far, each known by the index at which its first failure ends."""

    def __init__(self, draft: Draft, *, named_elsewhere: bool = False) -> None:
        self.shown_places: set[str] = set()
        self._draft = draft
        self._named_elsewhere = named_elsewhere
        self._ends: dict[Hashable, int] = {}
        self._names: dict[int, list[str]] = {}
        self._places: dict[int, list[str]] = {}

    @property
    def causes(self) -> int:
        return len(self._ends)

    def first_of(self, cause: Hashable, end: int) -> int | None:
        """Give the earlier failure with this cause. If there is none, the one that ends at *end* becomes it."""
        first = self._ends.setdefault(cause, end)
        return None if first == end else first

    def add(self, first: int, name: str, places: Sequence[str]) -> None:
        """Record a further test with the cause *first*, and those of its places that are new."""
        self._names.setdefault(first, []).append(name)
        new = [place for place in dict.fromkeys(places) if place not in self.shown_places]
        self._places.setdefault(first, []).extend(new)
        self.shown_places.update(new)

    def write_notes(self) -> None:
        """Say after each first failure which other tests have its cause."""
        for first, names in self._names.items():
            note = f"same error in {counted(len(names), 'more test')}"
            if not self._named_elsewhere or len(names) <= 3:
                note += f": {listed(names, _MOST_NAMES, '; ')}"
            if places := self._places[first]:
                note += f"; also at {listed(places, _MOST_PLACES)}"
            self._draft.note(first, note)
