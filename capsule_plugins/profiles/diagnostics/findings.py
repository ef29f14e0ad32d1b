"""The rule for linters that no other rule knows: equal findings of one line each are listed by place."""

from collections import defaultdict
from collections.abc import Iterator

from capsule_core.rules import Draft, Message, pattern

# A file and a line, or a bare line and column, perhaps after a check's code. Times have a leading zero or a third part.
_FINDING = pattern(
    r" {0,8}(?:[A-Z]+\d+ )?(?P<place>(?:(?P<file>[^\s:]{0,300}\.[A-Za-z]\w*):(?: line )?|(?=\d+:\d+ ))"
    r"(?P<line>[1-9]\d{0,6})(?:(?::|, col )(?:0|[1-9]\d{0,4}))?)[:,]? +\S"
)
_FEWEST_FINDINGS = 12


def apply(draft: Draft) -> None:
    """List the equal findings of each block."""
    for block in _blocks(draft):
        groups: dict[tuple[str, ...], list[Message]] = defaultdict(list)
        for index, place in block if len(block) >= _FEWEST_FINDINGS else ():
            groups[tuple(draft.capture.lines[index].replace(place, "\0", 1).split())].append(Message([index], place))
        for messages in groups.values():
            if len(messages) > 1:
                draft.list_places(messages)


def _blocks(draft: Draft) -> Iterator[list[tuple[int, str]]]:
    """Give each unbroken run of findings that go down their files, so that their order follows from their places.

    A log that names the source of each entry does not, and keeps its order.
    """
    block: list[tuple[int, str]] = []
    reached: dict[str | None, int] = {}
    printed: set[str] = set()
    for index, line in [*draft.open_lines(), (-1, "")]:
        found = _FINDING.match(line)
        follows = found and block and block[-1][0] == index - 1
        is_back = line in printed and line != draft.lines[index - 1]
        if not (found and follows and reached.get(found["file"], 0) <= int(found["line"]) and not is_back):
            # What comes after the last finding may belong to it.
            yield block[:-1]
            block, reached, printed = [], {}, set()
        if found:
            block.append((index, found["place"]))
            reached[found["file"]] = int(found["line"])
            printed.add(line)
