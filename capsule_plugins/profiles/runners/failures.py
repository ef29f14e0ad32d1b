"""Collapse the blocks in which test runners other than pytest describe their failures."""

from collections.abc import Iterator, Mapping, Sequence

from capsule_core.rules import Draft, Found, has_test_count, pattern
from capsule_plugins.profiles.lines import indent_of, is_library, without_times
from capsule_plugins.profiles.runners.causes import Repeats

_NUMBERED_FAILURES = pattern(r"\d failing\n|\d failures?\b|\nFailures:|Failures: [1-9]|Errors: [1-9]")
_END = pattern(
    r"={20}|-{20}|⎯{3}|failures:$|\[(?:INFO|ERROR|WARNING)\]|Finished in |Failed examples:|FAILURES!|ERRORS!"
    r"|\d+ (?:spec|run|test)s?, "
)
_FRAME = pattern(
    r"""\s++(?:at\ |❯\ |File\ "|\#\ \.?/|location:\ |test\ at\ )|thread\ '.*\ panicked\ at\ |[ │]*+/\S+:\d+$"""
    r"|\s++(?:\S+ \(\S+:\d+:\d+\)$|\S+:\d+:(?:\d+$|in ))| {2,3}\d+: [\w<][^ ]*::"
)
_PLACE = pattern(r"""(?<![^\s('"])(?:([^\s('":]++):(\d+)|([^\s("]++)",\ line\ (\d+))""")
_EXCERPT = pattern(r"\s*+(>\s*+)?(\d*+) ?\|")
_TIME = pattern(r" \([\d.]+ ?m?s\)$")
_FEW_CAUSES = 3
_DEEPEST_SUITE = 8


def apply(draft: Draft, titles: Mapping[int, Found]) -> None:
    """Show the first failure with each cause, and name the tests that share it."""
    lines = draft.lines
    repeats = Repeats(draft)
    names: set[str] = set()
    for name, start, body in list(_blocks(draft, titles)):
        end = body.stop
        frames, excerpt, message = _parts(draft, body)
        places = [place for index in frames if not is_library(lines[index]) for place in _places(lines[index])]
        cause = tuple(without_times(lines[index].strip()) for index in message)
        # Only the failing line can tell two bare `false !== true` apart.
        failing = [lines[index].strip() for index in excerpt if lines[index].lstrip().startswith(">")]
        innermost = places[-1:] if frames and lines[frames[0]].startswith('  File "') else places[:1]
        where = (*innermost, *failing) if sum(map(len, cause)) < 60 else ()
        first = repeats.first_of((cause, where), end) if message else None
        if first is None:
            draft.keep([start, *message[:8]], essential=True)
            repeats.shown_places.update(places)
            if repeats.causes > _FEW_CAUSES:
                _hide_excerpt(draft, excerpt)
        else:
            if name not in names:
                repeats.add(first, name, places)
            draft.hide(_with_separators(lines, start, end), "repeated failures")
        names.add(name)
    repeats.write_notes()


def _with_separators(lines: Sequence[str], start: int, end: int) -> range:
    """Widen a block by unittest's separator above it and vitest's below."""
    if start > 0 and lines[start - 1].startswith("=" * 20):
        start -= 1
    if end < len(lines) and lines[end].startswith("⎯" * 3) and lines[end].endswith("]⎯"):
        end += 1
    return range(start, end)


def _blocks(draft: Draft, titles: Mapping[int, Found]) -> Iterator[tuple[str, int, range]]:
    """Give each failure's name, the index of its title, and its body.

    The body of an `indented_failure` is what is indented under it. Any other runs up to a separator or a count.
    """
    lines = draft.lines
    if any(title.kind == "numbered_failure" for title in titles.values()) and not _NUMBERED_FAILURES.search(draft.text):
        titles = {index: title for index, title in titles.items() if title.kind != "numbered_failure"}
    for start, title in titles.items():
        indent = indent_of(lines[start])
        indented = title.kind == "indented_failure"
        end = body = _end_of_title(lines, start, numbered=title.kind == "numbered_failure")
        while end < len(lines) and end not in titles and end not in draft.hidden:
            line = lines[end]
            if indented and line.strip() and indent_of(line) <= indent:
                break
            if not indented and (_END.match(line) or has_test_count(line)):
                break
            end += 1
        words = [
            title.match[title.match.lastindex or 0].lstrip(),
            *(line.strip(" :-") for line in lines[start + 1 : body]),
        ]
        yield _TIME.sub("", " ".join(words).rstrip()), start, range(body, end)


def _end_of_title(lines: Sequence[str], start: int, *, numbered: bool) -> int:
    """Find where a title ends. unittest underlines it, minitest adds the test's name, and mocha each suite's."""
    end = start + 1
    if end < len(lines) and (lines[end].startswith("-" * 20) or lines[start].endswith((") Error:", ") Failure:"))):
        return end + 1
    if numbered:
        for index in range(end, min(end + _DEEPEST_SUITE, len(lines))):
            if indent_of(lines[index]) < indent_of(lines[start]) + 5:
                break
            if lines[index].endswith(":"):
                return index + 1
    return end


def _parts(draft: Draft, body: range) -> tuple[list[int], list[int], list[int]]:
    """Sort a failure's lines into frames, quoted source, and the message, which is everything else."""
    frames: list[int] = []
    excerpt: list[int] = []
    message: list[int] = []
    python_frame = False
    for index in body:
        line = draft.lines[index]
        if not line.strip() or line.startswith("note: run with `RUST_BACKTRACE"):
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
