"""Say once what a program's lines repeat. Every line can be rebuilt from the result, in its own place."""

import itertools
import operator
import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from capsule_core._internal.error_words import reports_error, reports_problem
from capsule_core._internal.patterns import pattern
from capsule_core._internal.pipeline.layout import has_text
from capsule_core._internal.pipeline.parse import Row
from capsule_core._internal.pipeline.pieces import Piece, span
from capsule_core._internal.pipeline.shapes import NO_DIGITS, notable_rows

_NUMBER = pattern(r"([0-9]{1,18})")
# A value is a run of ASCII characters with a digit in it, such as `40ms`, `10:00:01` or `/orders/17`,
# or a word after `=`.
_VALUE = pattern(r"((?<![A-Za-z_./:+-])[A-Za-z_./:+-]*+[0-9][0-9A-Za-z_./:+-]*+|(?<==)[A-Za-z_./:+-]++)")
# What a runner puts before each line, or a deep folder without its last level.
_MARGIN = pattern(r".*(?:[^\w\s] +|\d +|\t)|\s*(?:[^\s/]*/){3,}(?=[^\s/]+/)")
_LAST_NUMBER = pattern(r"[0-9][0-9.]*$")
_SLOT = "{}"
_FEWEST_COUNTING = 8
_FEWEST_ROWS = 20
_FEWEST_WITH_MARGIN = 12
_SHORTEST_MARGIN = 10
_FEWEST_LETTERS = 6
_SHORTEST_PASSAGE = 160
_SMALLEST_REPEATED_SHARE = 0.1
_LONGEST_PERIOD = 12
_LONGEST_RECORD = 6
_MOST_COMPARED = 8
_LONGEST_ANCHOR = 70
# Each costs a search through the output.
_MOST_ANCHORS = 200
_LONGEST_LINE = 1_000
_LARGEST_SHARE_OF_VALUES = 0.6

Record = list[Piece]
"""A line, or a few lines that recur together."""
Form = Callable[[list[Piece]], list[Piece]]


def factor(pieces: list[Piece], factorable: Collection[int], failures: Collection[int]) -> list[Piece]:
    """Factor the lines whose numbers are *factorable*. Those that name *failures* stay as they are."""

    numbers = set(factorable).difference(failures)

    def is_free(piece: Piece) -> bool:
        return piece.role == "line" and piece.first in numbers and piece.row.shape == "plain"

    def apply(form: Form, pieces: list[Piece]) -> list[Piece]:
        runs = ((free, list(run)) for free, run in itertools.groupby(pieces, is_free))
        return [piece for free, run in runs for piece in (form(run) if free and len(run) >= _FEWEST_COUNTING else run)]

    # A gap that shares another's marker is not written, so it does not divide a passage.
    unwritten = [piece for piece in pieces if piece.role == "gap" and not has_text(piece)]
    pieces = _passages(apply(_counting, list(filter(has_text, pieces)) if unwritten else pieces), is_free)
    return apply(_margins, apply(_templates, pieces)) + unwritten


def _gap(pieces: Sequence[Piece], marker: str) -> Piece:
    return Piece("gap", pieces[0].first, pieces[-1].last, Row("plain", "repeats"), marker)


def _omitted(pieces: Sequence[Piece], reason: str) -> Piece:
    return _gap(pieces, f"[{span(pieces[0].first, pieces[-1].last)} omitted: {reason}]")


def _note(text: str) -> Piece:
    return Piece("note", 0, 0, Row("plain", text))


def _shown_as(piece: Piece, text: str) -> Piece:
    return piece._replace(role="factored", raw=text)


def _in_records(
    pieces: list[Piece], keys: list[str], fewest: int, form: Callable[[list[Record]], list[Piece]]
) -> list[Piece]:
    """Apply *form* wherever the keys repeat *fewest* times or more, every line or every few lines."""
    result: list[Piece] = []
    counts = Counter(keys)
    if max(counts.values()) < fewest:
        return pieces
    at = 0
    while at < len(pieces):
        for period in range(1, _LONGEST_RECORD + 1) if counts[keys[at]] >= fewest else ():
            if at + fewest * period <= len(keys) and keys[at] == keys[at + period] == keys[at + (fewest - 1) * period]:
                end = next((i for i in range(at + period, len(keys)) if keys[i] != keys[i - period]), len(keys))
                if (count := (end - at) // period) >= fewest:
                    result += form([pieces[i : i + period] for i in range(at, at + count * period, period)])
                    at += count * period
                    break
        else:
            result.append(pieces[at])
            at += 1
    return result


def _text(record: Record) -> str:
    return record[0].raw if len(record) == 1 else "\n".join([piece.raw for piece in record])


def _flat(records: Sequence[Record]) -> list[Piece]:
    return [piece for record in records for piece in record]


# Numbers that count on


def _counting(pieces: list[Piece]) -> list[Piece]:
    return _in_records(pieces, [piece.raw.translate(NO_DIGITS) for piece in pieces], _FEWEST_COUNTING, _as_range)


def _as_range(records: list[Record]) -> list[Piece]:
    """Of records whose numbers all go on in equal steps, leave the first two and the last."""
    texts, size = list(map(_text, records)), len(records[0])
    reason = "counting on in equal steps" if size == 1 else f"counting on in equal steps, {size} lines at a time"
    result: list[Piece] = []
    at = 0
    while at + _FEWEST_COUNTING <= len(records):
        length = _counted_from(texts, at)
        if length >= _FEWEST_COUNTING:
            between = _omitted(_flat(records[at + 2 : at + length - 1]), reason)
            result += [*_flat(records[at : at + 2]), between, *records[at + length - 1]]
        else:
            length = max(length - 1, 1)
            result += _flat(records[at : at + length])
        at += length
    return result + _flat(records[at:])


def _counted_from(records: list[str], start: int) -> int:
    """Count the records from *start* that can be worked out from the first two, by working them out."""
    one, other = _NUMBER.split(records[start]), _NUMBER.split(records[start + 1])
    if one[::2] != other[::2] or one[1::2] == other[1::2]:
        return 1
    texts = [text.replace("%", "%%") for text in one[::2]]
    template = "".join(f"{text}%0{len(n) * (n[0] == '0')}d" for text, n in zip(texts, one[1::2], strict=False))
    counters = [itertools.count(int(a), int(b) - int(a)) for a, b in zip(one[1::2], other[1::2], strict=True)]
    expected = map((template + texts[-1]).__mod__, zip(*counters, strict=True))
    return next((at for at in range(start, len(records)) if records[at] != next(expected)), len(records)) - start


# Passages that were printed before


def _passages(pieces: list[Piece], is_free: Callable[[Piece], bool]) -> list[Piece]:
    """Replace a passage that stands above, word for word, by a marker that says where."""
    texts = [piece.raw if is_free(piece) else None for piece in pieces]
    # Source that a script printed repeats itself too, though seldom much.
    most = sum(len(piece.raw) for piece in pieces) * (1 - _SMALLEST_REPEATED_SHARE)
    if sum(map(len, {piece.raw for piece in pieces})) > most:
        return pieces
    result: list[Piece] = []
    firsts: dict[tuple[str | None, ...], int] = {}
    latest: dict[str | None, int] = {}
    anchors = _Anchors(pieces)
    shown = [False] * len(pieces)
    at = 0
    while at < len(pieces):
        length, pair = 0, tuple(texts[at : at + 2])
        if text := texts[at]:
            if (period := at - latest.get(text, -_LONGEST_PERIOD - 1)) <= _LONGEST_PERIOD and all(
                shown[at - period : at]
            ):
                length = _equal_from(texts, at - period, at, lambda _: True, most=len(texts)) // period * period
                if length > period and _pays(pieces[at : at + length]):
                    above = "the line above" if period == 1 else f"the {period} lines above"
                    result.append(_omitted(pieces[at : at + length], f"{above}, {length // period} more times"))
                else:
                    length = 0
            if not length and (first := firsts.get(pair)):
                length = _equal_from(texts, first, at, shown.__getitem__, most=_SHORTEST_PASSAGE)
                if length > 1 and _pays(pieces[at : at + length]) and (anchor := anchors.name(first, shown)):
                    length = _equal_from(texts, first, at, shown.__getitem__, most=len(texts))
                    result.append(_gap(pieces[at : at + length], f"[same {length} lines as after {anchor}]"))
                else:
                    length = 0
        if not length:
            result.append(pieces[at])
            shown[at], latest[text], length = True, at, 1
            if not firsts.get(pair):
                firsts[pair] = at
        at += length
    return result if sum(len(piece.raw) for piece in result) <= most else pieces


def _equal_from(texts: Sequence[str | None], first: int, at: int, is_shown: Callable[[int], bool], *, most: int) -> int:
    most = min(most, len(texts) - at)
    ends = (
        n for n in range(most) if texts[at + n] is None or texts[at + n] != texts[first + n] or not is_shown(first + n)
    )
    return next(ends, most)


def _pays(pieces: Sequence[Piece]) -> bool:
    totals = itertools.accumulate(len(piece.raw.strip()) + 1 for piece in pieces)
    return any(total >= _SHORTEST_PASSAGE for total in totals)


class _Anchors:
    """Names a line of the view by its text, without the rules drawn around it."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self._names: dict[int, str] = {}

    def name(self, start: int, shown: Sequence[bool]) -> str:
        """Name the line before a passage, blank lines aside, in words that lead to no other. There may be none."""
        at = next((each for each in range(start - 1, 0, -1) if self._pieces[each].raw.strip()), 0)
        if at not in self._names and len(self._names) < _MOST_ANCHORS:
            piece = self._pieces[at]
            is_usable = piece.role == "line" and shown[at] and any(map(str.isalnum, piece.raw[:_LONGEST_ANCHOR]))
            texts = (piece.raw.strip(" \t_=-⎯─"), piece.raw.strip()) if is_usable else ()
            self._names[at] = next(filter(None, (self._quoted(at, text[:_LONGEST_ANCHOR]) for text in texts)), "")
        return self._names.get(at, "")

    def _quoted(self, at: int, text: str) -> str:
        first, *later = (each for each, piece in enumerate(self._pieces) if text in piece.raw)
        return f'{"the first " * bool(later)}"{text}"' if first == at else ""


# Lines of one form


def _templates(pieces: list[Piece]) -> list[Piece]:
    """Write many lines of one form as that form and their values. Those that stand out stay whole."""
    # Such lines have equally many spaces, which is far quicker to find out than their form.
    spaces = [piece.raw.count(" ") for piece in pieces]
    steps = (bytes(map(operator.eq, spaces, spaces[period:])) for period in range(1, _LONGEST_RECORD + 1))
    if not any(b"\1" * (_FEWEST_ROWS - 1) in each for each in steps):
        return pieces
    keys = [_VALUE.sub("0", piece.raw) if len(piece.raw) < _LONGEST_LINE else str(piece.first) for piece in pieces]
    return _in_records(pieces, keys, _FEWEST_ROWS, _as_rows)


def _as_rows(records: list[Record]) -> list[Piece]:
    texts = list(map(_text, records))
    columns = [part for column in zip(*map(_VALUE.split, texts), strict=False) for part in _without_affixes(column)]
    varying = [column for column in columns if len(set(column)) > 1]
    template = "".join(_SLOT if len(set(column)) > 1 else column[0] for column in columns)
    values = list(zip(*varying, strict=True))
    rows = list(map(" ".join, values))
    pays = rows and sum(map(len, rows)) <= _LARGEST_SHARE_OF_VALUES * sum(map(len, texts))
    if not pays or sum(map(str.isalpha, template)) < _FEWEST_LETTERS or "\\n" in template:
        return _flat(records)
    fixed = template.split(_SLOT)
    # Whatever its values do not rebuild stays whole, and so does an error.
    whole = {0, len(rows) - 1, *(at for at, text in enumerate(texts) if reports_error(text))}
    for at, row in enumerate(rows):
        if "".join(itertools.chain(*itertools.zip_longest(fixed, row.split(" "), fillvalue=""))) != texts[at]:
            whole.add(at)
    for column in (*varying, *_agreements(varying[:_MOST_COMPARED])):
        whole.update(notable_rows(column))
    if len(whole) > len(rows) // 2:
        return _flat(records)
    template = template.replace("\n", "\\n")
    result: list[Piece] = []
    for at, record in enumerate(records[1:], 1):
        if at in whole:
            result += [_shown_as(piece, piece.raw) for piece in record]
        else:
            result.append(_shown_as(record[0], rows[at])._replace(last=record[-1].last))
    return [*records[0], _note(f'in the next {len(result)} lines, bare values stand for "{template}"'), *result]


def _without_affixes(column: Sequence[str]) -> list[Sequence[str]]:
    """Split off what all values start or end with, such as a folder, a date or a unit. A number is never divided."""
    values = set(column)
    if len(values) == 1:
        return [column]
    start = _LAST_NUMBER.sub("", _common_start(list(values))[: min(map(len, values)) - 1])
    end = _common_start([value[len(start) + 1 :][::-1] for value in values])[::-1].lstrip("0123456789.")
    return [[start], [value[len(start) : len(value) - len(end)] for value in column], [end]]


def _common_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071


def _agreements(columns: Sequence[Sequence[str]]) -> list[list[str]]:
    """Say for each two columns in which rows they agree, so that the one mismatch among many stands out."""
    return [[str(a == b) for a, b in zip(*pair, strict=True)] for pair in itertools.combinations(columns, 2)]


def _margins(pieces: list[Piece]) -> list[Piece]:
    """Move what many lines in a row start with into a heading."""
    texts = [piece.raw for piece in pieces]
    result: list[Piece] = []
    at = 0
    while at < len(pieces):
        window = texts[at : at + _FEWEST_WITH_MARGIN]
        shares = len(window) == _FEWEST_WITH_MARGIN and window[-1].startswith(window[0][:_SHORTEST_MARGIN])
        match = _MARGIN.match(_common_start(window)[:_LONGEST_LINE]) if shares else None
        if not match or len(match[0].strip()) < _SHORTEST_MARGIN or reports_problem(match[0]):
            result.append(pieces[at])
            at += 1
            continue
        end = next((each for each in range(at, len(pieces)) if not texts[each].startswith(match[0])), len(pieces))
        result += [
            _shown_as(pieces[at], pieces[at].raw),
            _note(f'the next {end - at - 1} lines start with "{match[0]}"'),
        ]
        result += [_shown_as(piece, piece.raw[match.end() :]) for piece in pieces[at + 1 : end]]
        at = end
    return result
