"""How a filter or a profile says what the model should see."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import attrs

from capsule_core._internal.capture import Capture


@attrs.frozen(kw_only=True)
class Selection:
    """A choice among `Capture.lines`, by index. It cannot touch the exit status or leave a gap unmarked."""

    hidden: Mapping[int, str] = attrs.Factory(dict)
    """The lines to leave out, each with a few words on what it is. Neighbours share one marker."""
    essential: Collection[int] = frozenset()
    """The lines that go last if the view must be cut to a size: causes and verdicts."""
    notes: Mapping[int, str | tuple[str, ...]] = attrs.Factory(dict)
    """One note or several, each shown in brackets before the line with that index, or after the last line."""
    reworded: Mapping[int, str] = attrs.Factory(dict)
    """Text to show in place of a line. It has to make plain that it is not the line itself."""
    summary: str | None = None
    """Text to show in place of all lines. It has to make plain that it is a summary."""

    @classmethod
    def hiding(cls, indexes: Iterable[int], *, label: str) -> "Selection":
        """Leave out these lines, which are all the same kind of thing."""
        return cls(hidden=dict.fromkeys(indexes, label))

    def notes_at(self, index: int) -> tuple[str, ...]:
        """Give the notes that stand before a line."""
        notes = self.notes.get(index, ())
        return (notes,) if isinstance(notes, str) else notes


class Profile(NamedTuple):
    """A function that judges an output as a whole. To omit single lines, a `capsule_core.rules.Rule` is simpler."""

    name: str
    select: Callable[[Capture], Selection | None]
    """Gives `None` for output that it does not recognise, and an empty `Selection` to have it left whole."""
    priority: int = 0
    """Higher goes first. Later profiles and rules work on the lines that the selection says nothing about."""
    on_request: Callable[[Capture], Selection | None] | None = None
    """Used in place of `select` when a caller asks for this profile by name."""
    final: bool = False
    """Whether a selection ends the choice, so that no later profile or rule runs."""
