"""The profile for `git blame`, `git status` and `git commit`."""

import re

from capsule_core import Capture, Selection
from capsule_core.rules import pattern

_BLAMED = pattern(r"(\^?[0-9a-f]{7,40}) ([^()]*+)\(([^()]{0,200}\d{4}-\d\d-\d\d [\d:]{8} [+-]\d{4}) +(\d+)\) ?(.*)")
_ADVICE = pattern(r'  \(use "git (?:add|restore|rm|checkout|reset)\b.*\)$')
_CREATED = " create mode 100644 "
_FEW_FILES = 20


def select(capture: Capture) -> Selection | None:
    """Make each blamed commit a heading, hide stock advice, and say the mode of new files once."""
    lines = capture.lines
    if blamed := {index: match for index, line in enumerate(lines) if (match := _BLAMED.match(line))}:
        return _blame(blamed)
    if not capture.programs <= {"git", "cd"}:
        return None
    created = {index: line.removeprefix(_CREATED) for index, line in enumerate(lines) if line.startswith(_CREATED)}
    if len(created) > _FEW_FILES:
        # Every name stays: the one that should not have been added is what the agent needs to see.
        return Selection(reworded=created, notes={min(created): f"bare paths below are{_CREATED.rstrip()}"})
    advice = [index for index, line in enumerate(lines) if _ADVICE.match(line)]
    return Selection.hiding(advice, label="advice") if advice else None


def _blame(blamed: dict[int, re.Match[str]]) -> Selection:
    notes: dict[int, str] = {}
    described: set[tuple[str, ...]] = set()
    for index, match in blamed.items():
        commit = match.group(1, 2)
        if index - 1 not in blamed or blamed[index - 1].group(1, 2) != commit:
            details = match[1] if commit in described else " ".join(f"{match[1]} {match[2]} {match[3]}".split())
            notes[index] = f"commit {details}"
            described.add(commit)
    return Selection(notes=notes, reworded={index: f"{match[4]}) {match[5]}" for index, match in blamed.items()})
