"""File listings: every name of the project stays, and the insides of tools' own folders are folded."""

import re

from capsule_core import Capture, Selection

_TOOL_FOLDER = re.compile(
    r"(?:^|/)(\.git|\.hg|\.svn|node_modules|__pycache__|\.venv|\.tox|\.mypy_cache|\.pytest_cache|\.ruff_cache)/."
)


def select(capture: Capture) -> Selection | None:
    words = [arg for each in capture.invocations for arg in each.args]
    asked = f"{capture.command} {capture.path} {capture.query}" if "-not" not in words and "!" not in words else ""
    hidden = {
        at: f"inside {match[1]}"
        for at, line in enumerate(capture.lines)
        if (match := _TOOL_FOLDER.search(line)) and match[1] not in asked and ": " not in line
    }
    # A listing of nothing else was a search for these very files.
    return Selection(hidden=hidden) if 0 < len(hidden) < len(capture.lines) else None
