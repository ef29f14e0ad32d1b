"""The selection that the folds build together."""

from collections.abc import Iterable, Iterator

from capsule_core import Capture, Selection
from capsule_core.rules import pattern
from capsule_plugins.profiles.wording import is_rule, is_tally, is_trouble

# Any gap may tempt the reader into a turn to expand it, which costs more than a few lines do.
_WORTHWHILE_CHARS = 500
# What valgrind, Ant, npm and BuildKit put before each line. The folds read past it; the view keeps it.
_MARGIN = pattern(r"^(?:==\d+==| {2,8}\[(?:javac?|junit|exec)\]|npm (?:error|ERR!)|#\d+ \d+\.\d+)(?: |$)")
_SAMPLED_LINES = 10


def is_whole(capture: Capture) -> bool:
    """False for the sample that stands for a giant output: totals taken from it would be untrue."""
    return not capture.lines or capture.numbers[-1] == len(capture.lines)


class Draft:
    """Each line is open until a fold hides or keeps it, and the first fold to do so decides."""

    def __init__(self, capture: Capture, text: str) -> None:
        self.capture = capture
        self.lines = capture.lines
        self.text = text
        if any(map(_MARGIN.match, self.lines[:: len(self.lines) // _SAMPLED_LINES + 1])):
            self.lines = [_MARGIN.sub("", line) for line in self.lines]
            self.text = "\n".join(self.lines) + "\n"
        self.hidden: dict[int, str] = {}
        self.kept: set[int] = set()
        self.essential: set[int] = set()
        self.notes: dict[int, str] = {}
        if "\n@@ -" in text:
            self._keep_patches()

    def is_open(self, index: int) -> bool:
        return index not in self.hidden and index not in self.kept

    def open_lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank and that no fold has decided on."""
        hidden, kept = self.hidden, self.kept
        return ((i, line) for i, line in enumerate(self.lines) if line and i not in hidden and i not in kept)

    def open_text(self) -> str:
        return "".join([f"\n{line}" for _, line in self.open_lines()]) + "\n"

    def hide(self, indexes: Iterable[int], label: str) -> None:
        for index in indexes:
            if index not in self.kept:
                self.hidden.setdefault(index, label)

    def keep(self, indexes: Iterable[int], *, essential: bool = False) -> None:
        shown = [index for index in indexes if index not in self.hidden]
        self.kept.update(shown)
        if essential:
            self.essential.update(shown)

    def note(self, index: int, text: str) -> None:
        """Show a summary before the line with this index."""
        self.notes[index] = f"{self.notes[index]}]\n[{text}" if index in self.notes else text

    def selection(self) -> Selection:
        lines, printed, hidden = self.lines, self.capture.lines, dict(self.hidden)
        self.keep((i for i, line in self.open_lines() if is_trouble(printed[i]) or is_tally(line)), essential=True)
        if sum(len(lines[index]) for index in hidden) < _WORTHWHILE_CHARS:
            return Selection(essential=self.essential)
        if self.notes and not is_whole(self.capture):
            self.note(len(lines), "the counts above cover only a sample of this output")
        # A blank line or a rule between two gaps would cost a second marker.
        for index in sorted(self.hidden):
            after = index + 1
            while after < len(lines) and after not in hidden and self._is_filler(after):
                hidden[after] = hidden[index]
                after += 1
        return Selection(hidden=hidden, essential=self.essential, notes=self._notes_outside(hidden))

    def _is_filler(self, index: int) -> bool:
        line = self.lines[index]
        return not line.strip() or (index + 1 in self.hidden and index not in self.kept and is_rule(line))

    def _notes_outside(self, hidden: dict[int, str]) -> dict[int, str]:
        """Move each note to the end of the gap that it is in, which it would otherwise split."""
        notes: dict[int, list[str]] = {}
        place = 0
        for index in sorted(self.notes):
            place = max(place, index)
            while place in hidden and place - 1 in hidden:
                place += 1
            notes.setdefault(place, []).append(self.notes[index])
        return {place: "]\n[".join(texts) for place, texts in notes.items()}

    def _keep_patches(self) -> None:
        """A patch is source, whichever program printed it."""
        from capsule_core.patches import read_patch

        for file in read_patch(self.lines).files:
            self.keep(range(file.start, file.end))
