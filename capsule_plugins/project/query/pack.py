"""Choose which matches go into a packet, and in what shape."""

from collections.abc import Iterator
from typing import NamedTuple

from capsule_plugins.project.project import Project
from capsule_plugins.project.query.excerpts import Match, excerpt
from capsule_plugins.project.query.packet import Packet
from capsule_plugins.project.query.results import Findings

_THRIFT = 0.8
"""Matches are taken by likelihood over size to this power: 0 would ignore size, 1 is utility per token."""
_HEADING_CHARS = 100
_EXCERPT_WORTH, _EXCERPT_CHARS = 0.4, 900
_SURE_CHARS = 3000
"""The best match goes first if it is no longer than this. A longer one has to earn its room."""


class _Option(NamedTuple):
    is_sure: bool
    value: float
    match: Match
    is_whole: bool


def _options(project: Project, match: Match, findings: Findings, longest: int, is_best: bool) -> Iterator[_Option]:
    def value(worth: float, size: int) -> float:
        return worth * match.likelihood / float(size + _HEADING_CHARS) ** _THRIFT  # type: ignore[no-any-return]

    for shape in dict.fromkeys([findings.wholes.get(match, match), match]):
        size = len(project.text(shape.file, shape.first, shape.last))
        if size <= longest:
            yield _Option(is_best and size <= _SURE_CHARS, value(1, size), shape, True)
    if is_best or size > min(longest, 1.5 * _EXCERPT_CHARS):
        yield _Option(is_best and size > longest, value(_EXCERPT_WORTH, min(size, _EXCERPT_CHARS)), match, False)


def fill(packet: Packet, project: Project, matches: list[Match], findings: Findings, longest: int) -> None:
    """A body comes whole if it has at most *longest* characters and there is room. It then replaces its excerpt."""
    options = [each for match in matches for each in _options(project, match, findings, longest, match == matches[0])]
    for _, _, match, is_whole in sorted(options, key=lambda option: option[:2], reverse=True):
        if packet.shows(match) or (is_whole and packet.offer(match, [(match.first, match.last)])):
            continue
        # The best match is cut down for as long as it takes to fit.
        is_best, room = match == matches[0], min(longest, _EXCERPT_CHARS)
        while (is_best or not is_whole) and room >= 50 and all(piece.match != match for piece in packet.pieces):
            packet.offer(match, excerpt(project, match, findings.term_weights, findings.task, room))
            room = room // 2 if is_best else 0
