"""Line differences, and the `diff` action. `difflib` takes minutes on long logs, so it only sees small stretches."""

import bisect
import collections
import difflib
from collections.abc import Hashable, Iterator, Sequence

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_core.plugin import parse_id
from capsule_plugins.files.actions import Diff
from capsule_plugins.kit.document import LARGEST_FILE, Document, printable, without_ending

_SMALL = 40_000
_LARGE = 10_000
_DEEPEST = 12
_RUN = 16


class Differences(difflib.SequenceMatcher[str]):
    """What changed between two lists of lines that still have their endings."""

    def __init__(self, before: Sequence[str], after: Sequence[str]) -> None:
        super().__init__()
        self._before, self._after = before, after
        self._runs: list[list[int]] = []
        self._align(range(len(before)), range(len(after)), _DEEPEST)

    def get_matching_blocks(self) -> list[difflib.Match]:
        return [difflib.Match(*run) for run in (*self._runs, (len(self._before), len(self._after), 0))]

    @property
    def changes(self) -> list[tuple[range, range]]:
        """The indexes of each stretch of lines that went, with those of the lines that came in its place."""
        return [(range(*op[1:3]), range(*op[3:])) for op in self.get_opcodes() if op[0] != "equal"]

    @property
    def added(self) -> int:
        return len(self._after) - sum(run[2] for run in self._runs)

    @property
    def removed(self) -> int:
        return len(self._before) - sum(run[2] for run in self._runs)

    def unified(self, before_name: str, after_name: str, context: int) -> str:
        """Give a diff that `patch` and `git apply` take."""
        hunks = "".join(line for group in self.get_grouped_opcodes(context) for line in self._hunk(group))
        return f"--- {before_name}\n+++ {after_name}\n{hunks}" if hunks else ""

    def _hunk(self, opcodes: Sequence[tuple[str, int, int, int, int]]) -> Iterator[str]:
        old, new = range(opcodes[0][1], opcodes[-1][2]), range(opcodes[0][3], opcodes[-1][4])
        yield f"@@ -{old.start + bool(old)},{len(old)} +{new.start + bool(new)},{len(new)} @@\n"
        for tag, old_start, old_stop, new_start, new_stop in opcodes:
            yield from _signed(" " if tag == "equal" else "-", self._before[old_start:old_stop])
            if tag != "equal":
                yield from _signed("+", self._after[new_start:new_stop])

    def _align(self, old: range, new: range, depth: int) -> None:
        head = tail = 0
        shorter = min(len(old), len(new))
        while head < shorter and self._before[old[head]] == self._after[new[head]]:
            head += 1
        while head + tail < shorter and self._before[old[~tail]] == self._after[new[~tail]]:
            tail += 1
        self._match(old.start, new.start, head)
        old, new = old[head : len(old) - tail], new[head : len(new) - tail]
        before, after = self._before[old.start : old.stop], self._after[new.start : new.stop]
        if 0 < len(old) * len(new) <= _SMALL:
            for i, j, size in difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks():
                self._match(old.start + i, new.start + j, size)
        elif len(old) > _LARGE and (place := _middle_in(before, after)) is not None:
            self._align(old[: len(old) // 2], new[:place], depth)
            self._align(old[len(old) // 2 :], new[place:], depth)
        elif old and new and depth and (anchors := _anchors(before, after)):
            last_i = last_j = 0
            for i, j in anchors:
                if i > last_i and j > last_j:
                    self._align(old[last_i:i], new[last_j:j], depth - 1)
                self._match(old[i], new[j], 1)
                last_i, last_j = i + 1, j + 1
            self._align(old[last_i:], new[last_j:], depth - 1)
        self._match(old.stop, new.stop, tail)

    def _match(self, i: int, j: int, size: int) -> None:
        if self._runs and (last := self._runs[-1])[0] + last[2] == i and last[1] + last[2] == j:
            last[2] += size
        elif size:
            self._runs.append([i, j, size])


def _middle_in(before: Sequence[str], after: Sequence[str]) -> int | None:
    """Find the middle of *before* in *after*, if that is plain. Halving is far cheaper than pairing every line."""
    run = before[len(before) // 2 :][:_RUN]
    for offset, line in enumerate(run):
        if after.count(line) == 1 == before.count(line):
            place = after.index(line) - offset
            return place if place >= 0 and after[place : place + _RUN] == run else None
    return None


def _anchors(before: Sequence[str], after: Sequence[str]) -> list[tuple[int, int]]:
    """Pair lines that stand once on each side or, where all lines repeat, that start a run which stands once."""
    count, pairs = _rarest_pairs(before, after)
    if count > 1:
        old, new = (
            [(line, hash(tuple(side[at : at + _RUN]))) for at, line in enumerate(side)] for side in (before, after)
        )
        pairs = _rarest_pairs(old, new)[1] or pairs
    return _longest_chain(pairs)


def _rarest_pairs(before: Sequence[Hashable], after: Sequence[Hashable]) -> tuple[int, list[tuple[int, int]]]:
    """Give how often the rarest common items stand, and their places, paired occurrence by occurrence."""
    old_counts, new_counts = collections.Counter(before), collections.Counter(after)
    rarity = {item: max(count, new_counts[item]) for item, count in old_counts.items() if item in new_counts}
    rarest = min(rarity.values(), default=0)
    places: dict[Hashable, list[int]] = {}
    for j in reversed(range(len(after))):
        if rarity.get(after[j]) == rarest:
            places.setdefault(after[j], []).append(j)
    return rarest, [(i, places[item].pop()) for i, item in enumerate(before) if places.get(item)]


def _longest_chain(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Keep as many pairs as can be kept without two of them crossing."""
    ends: list[int] = []
    previous: list[int] = []
    for index, (_, j) in enumerate(pairs):
        length = bisect.bisect_left(ends, j, key=lambda end: pairs[end][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    chain, index = [], ends[-1] if ends else -1
    while index >= 0:
        chain.append(pairs[index])
        index = previous[index]
    return chain[::-1]


def _signed(sign: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        if line.endswith("\n"):
            yield sign + line
        else:
            yield f"{sign}{line}\n" + ("" if line.endswith("\r") else "\\ No newline at end of file\n")


def compare(payload: Diff, engine: Engine, caller: Caller) -> Result:
    """Give the unified diff between two capsules."""
    after_id = parse_id(payload.capsule_id or payload.after_id or "")
    after = _load(after_id, engine)
    before_id = parse_id(payload.before_id) if payload.before_id else _predecessor(after_id, engine)
    before = _load(before_id, engine)
    facts = {"before_id": before_id, "after_id": after_id, "identical": before_id == after_id}
    if before_id == after_id:
        return Result("No difference: the bytes are the same.", data=facts)
    if before.binary or after.binary:
        sizes = f"{len(before.encode()):,} and {len(after.encode()):,} bytes"
        return Result(f"{before_id} and {after_id} are binary and differ: {sizes}.", data=facts)
    old, new = before.lines, after.lines
    if list(map(without_ending, old)) == list(map(without_ending, new)):
        what = "encoding or byte-order mark" if old == new else "line endings"
        return Result(f"{before_id} and {after_id} differ only in their {what}.", data=facts)
    differences = Differences(old, new)
    patch = printable(differences.unified(before_id, after_id, payload.context_lines))
    view = engine.reduce(
        patch, command="diff -u", cwd=caller.cwd, reader=caller.reader, host=caller.host, max_chars=payload.max_chars
    )
    if view.capsule_id:
        engine.store.put(view.original, kind="diff", references=(before_id, after_id))
    counts = {"added": differences.added, "removed": differences.removed}
    return Result(view.text, data={**facts, **counts}, capsule_id=view.capsule_id)


def _load(capsule_id: str, engine: Engine) -> Document:
    data = bytearray()
    for chunk in engine.chunks(capsule_id):
        data += chunk
        if len(data) > LARGEST_FILE:
            raise PayloadError(
                f"{capsule_id} is over the limit of {LARGEST_FILE >> 20} MiB. "
                "Save both with `capsule expand ID --raw`, and run diff on the files."
            )
    return Document.parse(bytes(data))


def _predecessor(capsule_id: str, engine: Engine) -> str:
    origins = engine.store.origins(capsule_id)
    # Other files, in any project, may once have held the same bytes. Their past is not this file's.
    for origin in origins[:1] if origins and origins[0].kind == "file" else origins:
        if origin.predecessor:
            return origin.predecessor
    raise PayloadError(
        f"{capsule_id} is the first stored version of its file or command, so it has no predecessor. "
        "Give before_id and after_id to compare any two capsules."
    )
