"""Find the numbers in a write-up that its results do not back."""

import bisect
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from capsule_plugins.research.reports.references import without_citations

_NUMBER = re.compile(
    r"(?<![\w.])(?P<sign>(?<![\w%)])[-−])?(?P<whole>\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,40}|(?=\.\d))"
    r"(?:\.(?P<fraction>\d{1,40}))?(?:[eE](?P<exponent>[-+]?\d{1,2}))?(?!\.?\d)"
    r"(?P<percent> ?(?:%|per ?cent))?",
    re.ASCII,
)
# Places where digits are no claim: link targets, dates, hashes, and the numbering of lists, headings and figures.
_NO_CLAIM = re.compile(
    r"\]\([^)]{0,500}\)|https?://\S+|\d{4}-\d\d-\d\d\S*|\d{8}T\d{6}\S*|\b(?=\d{0,63}[a-f])[0-9a-f]{12,64}\b"
    r"|^\s*(?:\d+[.)]|#+ +\d+(?:\.\d+)*\.?) "
    r"|\b(?:fig(?:ure|\.)?|table|section|eq(?:uation|\.)?|prediction) \d+\b(?!\.\d)",
    re.IGNORECASE,
)


class Mention(NamedTuple):
    """A number as it is written in a text."""

    line: int
    text: str
    value: float
    slack: float
    """Half a unit of its last digit."""
    percent: bool

    def fits(self, values: list[float]) -> bool:
        """Whether one of the sorted *values* rounds to it. A size may be given without its sign."""
        signs = (1,) if self.value < 0 else (1, -1)
        for scale in (sign * factor for sign in signs for factor in ((1, 0.01) if self.percent else (1,))):
            centre, slack = self.value * scale, self.slack * abs(scale) * (1 + 1e-9)
            at = bisect.bisect_left(values, centre - slack)
            if at < len(values) and values[at] <= centre + slack:
                return True
        return False


def mentions(text: str) -> Iterator[Mention]:
    """Find the numbers in a text, apart from dates, hashes, links and numbering."""
    for line, words in enumerate(text.split("\n"), 1):
        for found in _NUMBER.finditer(_NO_CLAIM.sub(" ", words)):
            fraction, exponent = found["fraction"] or "", int(found["exponent"] or 0)
            value = float(f"{found['whole'].replace(',', '') or 0}.{fraction}e{exponent}")
            slack = 0.5 * 10.0 ** (exponent - len(fraction))
            yield Mention(line, found[0], -value if found["sign"] else value, slack, bool(found["percent"]))


def numbers_in(value: Any) -> Iterator[float]:
    """Find the numbers in JSON data, keys included."""
    if isinstance(value, dict):
        yield from (float(key) for key in value if re.fullmatch(r"-?\d{1,18}(\.\d{1,18})?", key))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from numbers_in(item)
    elif isinstance(value, (int, float)) and not isinstance(value, bool):
        yield float(value)


def unbacked(report: str, results: Any, plan: str, also: Iterable[float] = ()) -> list[Mention]:
    """Find the numbers that no result rounds to, that the plan does not give, and that belong to no citation."""
    measured = sorted({*numbers_in(results), *also})
    planned = sorted({each.value / scale for each in mentions(plan) for scale in ((1, 100) if each.percent else (1,))})
    return [
        each
        for each in mentions(without_citations(report))
        if not (each.fits(measured) or each._replace(slack=abs(each.value) * 1e-12).fits(planned))
    ]
