"""The chart that a result offers under `chart` in its data, drawn for a terminal."""

import shutil
from collections.abc import Mapping

import click

_WIDEST = 100


def bar_chart(title: str, bars: Mapping[str, int], *, colour: bool) -> str:
    """Draw one bar for each label. Losses grow to the left of the axis."""
    label_width = max(map(len, bars), default=0)
    number_width = max((len(f"{value:,}") for value in bars.values()), default=0)
    room = max(10, min(shutil.get_terminal_size().columns, _WIDEST) - label_width - number_width - 6)
    low, high = min(0, *bars.values()), max(0, *bars.values())

    def cells(value: int) -> int:
        return max(round(abs(value) * room / ((high - low) or 1)), value != 0)

    def bar(value: int, shade: str) -> str:
        return click.style("█" * cells(value), shade) if colour and value else "█" * cells(value)

    lines = [title]
    for label, value in bars.items():
        loss = " " * (cells(low) - cells(min(value, 0))) + bar(min(value, 0), "red")
        lines.append(f"{label:<{label_width}} {value:>{number_width},} {loss}│{bar(max(value, 0), 'green')}")
    return "\n".join(lines)
