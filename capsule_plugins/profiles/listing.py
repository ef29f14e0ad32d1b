"""The profile for file listings and trees."""

from collections import Counter
from collections.abc import Sequence

from capsule_core import Capture, Selection
from capsule_core.rules import pattern

_TOOL_FOLDER = pattern(
    r"(?:^|/)(\.git|\.hg|\.svn|node_modules|__pycache__|\.venv|\.tox|\.mypy_cache|\.pytest_cache|\.ruff_cache)/."
)
# A file in `ls -l`: its mode, links, owner and group; its size; its date; its name.
_LONG_FORM = pattern(r"(-[rwxsStT-]{9}\S? +\d+ +\S+ +\S+) +(\d\S*) (\w{3} +\d+ +[\d:]{4,5}) (.+)")
_BRANCH = pattern(r"[│ \xa0]*+[├└]─[─┬]? ")
_FEWEST_LINES = 12


def select(capture: Capture) -> Selection | None:
    """Show every name of the project, without what each line repeats."""
    if capture.kinds != {"list"}:
        return _tree(capture.lines)
    return _without_tool_folders(capture) or _long_form(capture.lines) or _tree(capture.lines)


def _without_tool_folders(capture: Capture) -> Selection | None:
    """Hide what is inside `.git`, `node_modules` and caches, unless the command names them."""
    words = [arg for each in capture.invocations for arg in each.args]
    asked = f"{capture.command} {capture.path} {capture.query}" if "-not" not in words and "!" not in words else ""
    hidden = {
        at: f"inside {match[1]}"
        for at, line in enumerate(capture.lines)
        if (match := _TOOL_FOLDER.search(line)) and match[1] not in asked and ": " not in line and line[-1] != ":"
    }
    # A listing of nothing else was a search for these very files.
    return Selection(hidden=hidden) if 0 < len(hidden) < len(capture.lines) else None


def _long_form(lines: Sequence[str]) -> Selection | None:
    """Say the commonest mode, owner and date of `ls -l` once. A line with another mode or owner stays as it is."""
    files = {at: match for at, line in enumerate(lines) if (match := _LONG_FORM.fullmatch(line))}
    owners = {at: " ".join(match[1].split()) for at, match in files.items()}
    owner, count = next(iter(Counter(owners.values()).most_common(1)), ("", 0))
    if count < _FEWEST_LINES:
        return None
    usual = {at: match for at, match in files.items() if owners[at] == owner}
    [(date, _)] = Counter(match[3] for match in usual.values()).most_common(1)
    reworded = {
        at: " ".join(each.group(2, 4) if each[3] == date else each.group(2, 3, 4)) for at, each in usual.items()
    }
    note = f"lines that start with a size are {owner}, dated {date} unless they give a date"
    return Selection(reworded=reworded, notes={0: note})


def _tree(lines: Sequence[str]) -> Selection | None:
    """Replace drawn branches, which cost several tokens at each level, by indentation."""
    branches = {at: match.end() for at, line in enumerate(lines) if (match := _BRANCH.match(line))}
    if len(branches) < max(_FEWEST_LINES, len(lines) * 0.7):
        return None
    reworded = {at: " " * (width // 2) + lines[at][width:] for at, width in branches.items()}
    return Selection(reworded=reworded, notes={0: "the tree's branches are shown as indentation"})
