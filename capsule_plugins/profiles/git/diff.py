"""The profile for unified diffs."""

from collections.abc import Sequence

from capsule_core import Capture, Selection
from capsule_core.patches import FilePatch, Hunk, read_patch
from capsule_core.rules import is_whole, notable_rows, reports_problem
from capsule_plugins.kit.formatting import counted

_MOST_FILES = 200
_MOST_HUNKS = 240
_MOST_OTHER_LINES = 40
_LONGEST_LINE = 300
_HEADERS = ("diff ", "--- ", "+++ ", "@@", "Binary files ", "Only in ")


def select(capture: Capture) -> Selection | None:
    """Summarise a diff as a bounded manifest of its files and hunks."""
    lines = capture.lines
    patch = read_patch(lines)
    if patch.malformed or not patch.files or not is_whole(capture):
        return None
    inside = {index for file in patch.files for index in range(file.start, file.end)}
    others = [index for index, line in enumerate(lines) if index not in inside and line.strip()]
    if len(others) > len(inside):
        return None
    hunks = [hunk for file in patch.files for hunk in file.hunks]
    manifest = [
        "[Capsule change-summary v1]",
        f"{counted(len(patch.files), 'file')}, {counted(len(hunks), 'hunk')}, {_totals(hunks)}",
    ]
    hunks_each = max(1, _MOST_HUNKS // len(patch.files))
    for file in patch.files[:_MOST_FILES]:
        manifest.append(f"{_status(file)} {_totals(file.hunks)} (diff lines {file.start + 1}-{file.end})")
        if file.hunks:
            more = f"; and {len(file.hunks) - hunks_each} more" if len(file.hunks) > hunks_each else ""
            manifest.append("  " + "; ".join(map(_ranges, file.hunks[:hunks_each])) + more)
    if rest := patch.files[_MOST_FILES:]:
        manifest.append(f"[lines {rest[0].start + 1}-{rest[-1].end} omitted: {counted(len(rest), 'more file')}]")
    return Selection(summary="\n".join([*manifest, *_other_lines(lines, others)]))


def signal_lines(capture: Capture) -> Selection:
    """Cut text that is no whole diff to its ends, headers, problems and odd lines, and their neighbours."""
    lines = capture.lines
    signals = {index for index, line in enumerate(lines) if line.startswith(_HEADERS) or reports_problem(line)}
    signals.update(notable_rows(lines) if lines else ())
    context = {index + step for index in (0, *signals, len(lines) - 1) for step in (-1, 0, 1)}
    hidden = {index: "not a whole unified diff" for index in range(len(lines)) if index not in context}
    return Selection(hidden=hidden, essential=signals)


def _totals(hunks: Sequence[Hunk]) -> str:
    return f"+{sum(hunk.added for hunk in hunks)} -{sum(hunk.deleted for hunk in hunks)}"


def _ranges(hunk: Hunk) -> str:
    return f"old {_span(hunk.old_start, hunk.old_count)} new {_span(hunk.new_start, hunk.new_count)}"


def _span(start: int, count: int) -> str:
    return "none" if count == 0 else str(start) if count == 1 else f"{start}-{start + count - 1}"


def _status(file: FilePatch) -> str:
    def header(prefix: str) -> str:
        found = (line.removeprefix(prefix) for line in file.headers if line.startswith(prefix))
        return next(found, "").partition("\t")[0]

    old, new = header("--- "), header("+++ ")
    if both := header("diff --git "):
        # Unless the file moved, the header holds one name twice, which may itself hold spaces.
        path = both[len(both) // 2 + 1 :]
        path = path if both.startswith(f"{path} ") else path.replace("b/", "", 1)
    else:
        path = old if new == "/dev/null" else new
    if header("rename to "):
        status = f"renamed {header('rename from ')} -> {header('rename to ')}"
    elif header("copy to "):
        status = f"copied {header('copy from ')} -> {header('copy to ')}"
    elif header("new file mode ") or old == "/dev/null":
        status = f"added {path}"
    elif header("deleted file mode ") or new == "/dev/null":
        status = f"deleted {path}"
    else:
        status = f"modified {path}"
    if header("new mode "):
        status += f" (mode {header('old mode ')} -> {header('new mode ')})"
    return f"{status} (binary)" if header("Binary files ") else status


def _other_lines(lines: Sequence[str], others: Sequence[int]) -> list[str]:
    """Quote the commit messages and whatever else stood around the diff."""
    shown = sorted(sorted(others, key=lambda index: not reports_problem(lines[index]))[:_MOST_OTHER_LINES])
    if not shown:
        return []
    part = "" if len(shown) == len(others) else f", {len(shown)} of {len(others)} lines"
    return [f"Outside the diff{part}:", *(f"{index + 1}: {_clipped(lines[index])}" for index in shown)]


def _clipped(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} [rest of line omitted]"
