"""How a filter or a profile says what the model should see."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs

from capsule_core._internal.capture import Capture


class Message(NamedTuple):
    """The lines of a message, by index, and the text in them that says where it applies, such as `a.c:3:9`."""

    lines: Sequence[int]
    place: str
    name: str = ""
    """A further text in which it may differ from the others of its group."""


@attrs.frozen(kw_only=True)
class Selection:
    """A choice among `Capture.lines`, by index. It cannot touch the exit status or leave a gap unmarked."""

    hidden: Mapping[int, str] = attrs.Factory(dict)
    """The lines that are noise, each with a few words on what it is. Neighbours share one marker."""
    essential: Collection[int] = frozenset()
    """The lines that go last if the view must be cut to a size: causes and verdicts."""
    notes: Mapping[int, str | tuple[str, ...]] = attrs.Factory(dict)
    """One note or several, each shown in brackets before the line with that index, or after the last line."""
    reworded: Mapping[int, str] = attrs.Factory(dict)
    """Text to show in place of a line. It has to make plain that it is not the line itself."""
    summary: str | None = None
    """Text to show in place of all lines. It has to make plain that it is a summary."""
    equal: Sequence[Sequence[Message]] = ()
    """Groups of messages that differ only in their places. The first is shown, with the places of the others."""
    factorable: Collection[int] = frozenset()
    """The lines that are not source, so that what they repeat may be said once."""
    failures: Mapping[int, str] = attrs.Factory(dict)
    """The lines that name a failed test, each with that name. They are shown even if the reader has them."""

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
