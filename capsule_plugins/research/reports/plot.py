"""Draw groups of results as a dot plot in SVG: a panel for each result, a row for each group, a dot for each run."""

import math
import statistics
from collections.abc import Iterator, Sequence
from html import escape

from capsule_plugins.kit.formatting import printable
from capsule_plugins.research.reports.comparison import Group

_ROW, _HEADING, _AXIS, _PLOT_WIDTH, _MARGIN = 22, 30, 30, 440, 30
_LETTER_WIDTH, _LONGEST_NAME = 7, 60


def dot_plot(groups: Sequence[Group], keys: Sequence[str]) -> str:
    """Give the SVG. A bar marks each group's mean."""
    left = _LETTER_WIDTH * max(len(group.name[:_LONGEST_NAME]) for group in groups) + _MARGIN
    parts, top = list[str](), 0
    for key in keys:
        rows = [(group.name, group.values[key]) for group in groups if key in group.values]
        parts += _panel(key, rows, left, top)
        top += _HEADING + _ROW * len(rows) + _AXIS
    width = left + _PLOT_WIDTH + _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" viewBox="0 0 {width} {top}" '
        f'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
        f"{''.join(parts)}</svg>\n"
    )


def _panel(key: str, rows: list[tuple[str, list[float]]], left: int, top: int) -> Iterator[str]:
    ticks = _ticks([value for _, values in rows for value in values])
    first, bottom = top + _HEADING, top + _HEADING + _ROW * len(rows)

    def x(value: float) -> str:
        return f"{left + _PLOT_WIDTH * ((value - ticks[0]) / (ticks[-1] - ticks[0])):.1f}"

    yield f'<text x="{left}" y="{first - 8}" font-weight="bold">{_text(key)}</text>'
    for tick in ticks:
        yield f'<path d="M{x(tick)} {first}V{bottom}" stroke="#ddd"/>'
        yield f'<text x="{x(tick)}" y="{bottom + 14}" text-anchor="middle" fill="#555">{tick:.6g}</text>'
    for number, (name, values) in enumerate(rows):
        y = first + _ROW * number + _ROW // 2
        yield f'<text x="{left - 14}" y="{y + 4}" text-anchor="end">{_text(name)}</text>'
        yield from (f'<circle cx="{x(value)}" cy="{y}" r="4" fill="#0969da" fill-opacity=".5"/>' for value in values)
        if len(values) > 1:
            yield f'<path d="M{x(statistics.fmean(values))} {y - 8}v16" stroke="black" stroke-width="2"/>'


def _ticks(values: list[float]) -> list[float]:
    """Give round numbers that enclose the values."""
    low, high = min(values), max(values)
    span = max(high - low, 1e-4 * max(abs(low), abs(high)), 1e-300) if low or high else 1
    magnitude = 10.0 ** math.floor(math.log10(span / 5))
    step = next(magnitude * each for each in (1, 2, 5, 10, 20) if magnitude * each * 5 >= span)
    first = math.floor(low / step)
    return [step * each for each in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _text(text: str) -> str:
    return escape(printable(text[:_LONGEST_NAME]))
