"""The blocks in which test runners describe their failures."""

import re
from collections.abc import Iterator

from capsule_plugins.profiles.draft import Draft, indent_of, is_tally
from capsule_plugins.profiles.failures import Repeats, steady
from capsule_plugins.profiles.frames import is_library

# The body of the first sort is indented under its title. That of the second runs up to a rule or a tally.
_TITLE = re.compile(
    r"""\s*+(?:
        (?:●\ (?!Console$)|✖\ (?!failing\ tests|\d+\ problem)|not\ ok\ (?:\d+\ )?(?:-\ )?|---\ FAIL:\ )(?P<indented>.+)
      | (?P<flat>(?:ERROR|FAIL):\ \S+\ \(.+|FAIL\ \ \S.*\ >\ .+|\[ERROR\]\ .+<<<\ (?:FAILURE|ERROR)!$)
      | ----\ (?P<cargo>.+)\ stdout\ ----$
      | \d+\)\ (?P<numbered>\S.*)
    )""",
    re.VERBOSE,
)
_NUMBERED_FAILURES = re.compile(r"\d failing\n|\d failures?\b|\nFailures:|Failures: [1-9]|Errors: [1-9]")
_END = re.compile(r"={20}|-{20}|⎯{3}|failures:$|\[(?:INFO|ERROR|WARNING)\]|Finished in |Failed examples:|FAILURES!")
_FRAME = re.compile(
    r"""\s++(?:at\ |❯\ |File\ "|\#\ \.?/|location:\ |test\ at\ )|thread\ '.*\ panicked\ at\ |/\S+:\d+$"""
    r"|\s++(?:\S+\ \(\S+:\d+:\d+\)|\S+:\d+:\d+)$"
)
_PLACE = re.compile(r"""(?<![^\s('"])(?:([^\s('":]++):(\d+)|([^\s"]++)",\ line\ (\d+))""")
_EXCERPT = re.compile(r"\s*+(>\s*+)?(\d*+) ?\|")
_TIME = re.compile(r" \([\d.]+ ?m?s\)$")
_FEW_CAUSES = 3


def fold(draft: Draft) -> bool:
    lines = draft.lines
    repeats = Repeats(draft)
    names: set[str] = set()
    blocks = list(_blocks(draft))
    for name, start, end in blocks:
        frames, excerpt, message = _parts(draft, range(start + 1, end))
        places = [place for index in frames if not is_library(lines[index]) for place in _places(lines[index])]
        cause = tuple(steady(lines[index].strip()) for index in message)
        # Only the failing line can tell two bare `false !== true` apart.
        failing = [lines[index].strip() for index in excerpt if lines[index].lstrip().startswith(">")]
        where = (*places[:1], *failing) if sum(map(len, cause)) < 60 else ()
        first = repeats.first_of((cause, where), end) if message else None
        if first is None:
            draft.keep([start, *message[:8]], essential=True)
            repeats.shown_places.update(places)
            if repeats.causes > _FEW_CAUSES:
                _hide_excerpt(draft, excerpt)
        else:
            if name not in names:
                repeats.add(first, name, places)
            rule = start > 0 and lines[start - 1].startswith("=" * 20)
            closing = end < len(lines) and lines[end].startswith("⎯" * 3) and lines[end].endswith("]⎯")
            draft.hide(range(start - rule, end + closing), "repeated failures")
        names.add(name)
    repeats.write_notes()
    return bool(blocks)


def _blocks(draft: Draft) -> Iterator[tuple[str, int, int]]:
    """Each failure's name, and its first and last index, the last exclusive."""
    lines = draft.lines
    titles = {index: title for index, line in draft.open_lines() if (title := _TITLE.match(line))}
    if any(title["numbered"] for title in titles.values()) and not _NUMBERED_FAILURES.search(draft.text):
        titles = {index: title for index, title in titles.items() if not title["numbered"]}
    for start, title in titles.items():
        indent = indent_of(lines[start])
        indented = bool(title["indented"])
        # unittest draws a rule under its title.
        end = start + 1 + (start + 1 < len(lines) and lines[start + 1].startswith("-" * 20))
        while end < len(lines) and end not in titles:
            line = lines[end]
            if indented and line.strip() and indent_of(line) <= indent:
                break
            if not indented and (_END.match(line) or is_tally(line)):
                break
            end += 1
        yield _TIME.sub("", title[title.lastgroup or 0]), start, end


def _parts(draft: Draft, body: range) -> tuple[list[int], list[int], list[int]]:
    """Sort a failure's lines into frames, quoted source, and the message, which is everything else."""
    frames: list[int] = []
    excerpt: list[int] = []
    message: list[int] = []
    python_frame = False
    for index in body:
        line = draft.lines[index]
        if not line.strip() or line.startswith(("-" * 20, "note: run with `RUST_BACKTRACE")):
            continue
        if _FRAME.match(line):
            frames.append(index)
            python_frame = line.startswith('  File "')
        elif _EXCERPT.match(line) or (python_frame and line.startswith("    ")):
            excerpt.append(index)
        else:
            message.append(index)
            python_frame = False
    return frames, excerpt, message


def _places(frame: str) -> list[str]:
    return [f"{a}:{b}" if a else f"{c}:{d}" for a, b, c, d in _PLACE.findall(frame) if "." in a + c]


def _hide_excerpt(draft: Draft, excerpt: list[int]) -> None:
    """Keep the failing line alone: it is marked with `>`, or has a caret below it."""
    lines = draft.lines
    gutters = {index: gutter for index in excerpt if (gutter := _EXCERPT.match(lines[index]))}
    for index, gutter in gutters.items():
        if not (gutter[1] or (index + 1 in gutters and not gutters[index + 1][2])):
            draft.hide([index], "source")
