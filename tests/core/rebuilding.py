"""Rebuild lossless views from the shown text alone, as a reader would.

`Rebuilder` is a plugin that follows one reader. Of a call it uses what the agent wrote itself, never the output,
which it keeps only so that the caller can compare.
"""

import itertools
import re

import attrs

from capsule_core import hookimpl
from capsule_core._internal.pipeline.chains import split_chain
from capsule_core._internal.pipeline.parse import Row, parse_rows
from capsule_core.events import AfterTool

BY_COUNT = re.compile(r"( ?)\[next (\d+) lines shown earlier\]")
IN_EDIT = re.compile(r"\[\S+ lines (\d+)-(\d+) shown earlier, in your edit\]")
BY_NUMBER = re.compile(r"\[(?:(\S+) lines|hits) ([\d,-]+) shown earlier(?: as (\d+)-\d+)?\]")
HEADING = re.compile(r"((?:\w:)?[^\s:]+):(?:(\d[\d,]*):(.*))?")
FOOTER = re.compile(r"\[(?:exit -?\d+; )?capsule expand cap_[0-9a-f]{16}\]")
EDIT = "an edit"
END_OF_DELIVERY = Row("plain", "\n")


def comparable(rows):
    """Each line with its prefix written out. Padding and a search's `--` between groups carry nothing."""
    lines = []
    for at, row in enumerate(rows):
        around = [*rows[max(at - 1, 0) : at], *rows[at + 1 : at + 2]]
        if row == Row("plain", "--") and [each.shape in ("hit", "context") for each in around] == [True, True]:
            continue
        if row.shape in ("plain", "diff", "listed"):
            lines.append(row.path + row.body)
        else:
            lines.append((row.shape, row.path, row.number, row.body))
    return lines


class Rebuilder:
    def __init__(self):
        self.history = []
        self.capture = None

    @hookimpl
    def capsule_view_limit(self, capture):
        self.capture = capture

    @hookimpl
    def capsule_event(self, event):
        if isinstance(event, AfterTool) and (text := event.call.written):
            self.history += [END_OF_DELIVERY, *(Row("plain", line, file=EDIT) for line in text.split("\n"))]

    def read(self, shown, *, shortened=True):
        """Give the last output as rebuilt and as it was, and remember the rebuilt one."""
        original = parse_rows(self.capture)
        # Where a chain's parts end follows from what the agent wrote: the lines that it echoes, and its ranges.
        parts = (
            [part.capture for part in split_chain(self.capture)] if self.capture.kinds != {"other"} else [self.capture]
        )
        calls = [(attrs.evolve(part, lines=(), numbers=()), len(part.lines)) for part in parts]
        rows = Reading(calls, self.history, shown).rows if shortened else original
        self.history += [END_OF_DELIVERY, *rows]
        self.capture = None
        return comparable(rows), comparable(original)

    def check(self, shown, output, name):
        """As `read`, for a tally. Prints the first line that differs."""
        if self.capture is None:
            return ["not rebuilt"] * (shown != output)
        # A host puts its own words around the text that a hook is given.
        before, found, after = output.partition("\n".join(self.capture.lines) or output or "\n")
        view = shown.removeprefix(before).removesuffix(after) if found and after != "\n" else shown
        rebuilt, original = self.read(view, shortened=shown != output)
        if rebuilt == original:
            return ["rebuilt"] * (shown != output)
        print(name, next(pair for pair in itertools.zip_longest(rebuilt, original) if pair[0] != pair[1]))
        return ["not rebuilt"]


class Reading:
    def __init__(self, calls, history, shown):
        self.calls, self.history, self.rows = calls, history, []
        self.open, self.root, self.folder, self.waiting = None, "", "", []
        lines = shown.split("\n")
        if len(lines) > 1 and not lines[-1] and FOOTER.fullmatch(lines[-2]):
            lines.pop()
        if FOOTER.fullmatch(lines[-1]) or (not lines[-1] and shown.endswith("\n")):
            lines.pop()
        self.begin_part()
        for line in lines:
            if self.calls and self.is_at_next_part(line):
                self.begin_part()
            self.take(line)
        self.add_waiting()
        self.rows = self.with_diff_paths()

    def begin_part(self):
        self.add_waiting()
        (self.call, self.length), *self.calls = self.calls
        self.start, self.open = len(self.rows), None
        self.numbered = self.parse(["1\tx"])[0]
        self.laid_out = self.numbered.shape == "numbered" or bool(self.call.kinds & {"search", "list"})

    def is_at_next_part(self, line):
        following = self.calls[0][0].invocations
        if len(following) == 1 and following[0].program == "echo":
            return line == " ".join(following[0].args)
        return len(self.rows) - self.start >= self.length

    def parse(self, lines):
        return parse_rows(attrs.evolve(self.call, lines=lines, numbers=range(1, len(lines) + 1)))

    def take(self, line):
        if match := BY_COUNT.fullmatch(line):
            self.repeat_by_count(match[1], int(match[2]))
        elif match := IN_EDIT.fullmatch(line):
            self.repeat_by_count("", int(match[2]) - int(match[1]) + 1, in_edit=True)
        elif match := BY_NUMBER.fullmatch(line):
            self.repeat_by_number(*match.groups())
        elif not (self.laid_out and self.take_layout(line)):
            self.add_plain(line)

    def take_layout(self, line):
        searching = "search" in self.call.kinds and self.numbered.shape != "numbered"
        if line == "--" and self.open:
            self.add_waiting()
            self.open = None
        elif match := re.fullmatch(r"\[paths under (.*)\]", line):
            self.root = match[1]
        elif match := re.fullmatch(r"(?!\d+-)(\S*/): (.*)", line):
            self.rows += [Row("listed", name, match[1]) for name in match[2].split(" ")]
        elif match := re.fullmatch(r"(\d+|\d[\d,]*(?=\t))([\t-])(.*)", line):
            shape = "context" if match[2] == "-" else "hit" if searching else "numbered"
            self.add_at_each(shape, match[3], match[1])
        elif searching and (match := HEADING.fullmatch(line)):
            self.add_waiting()
            path = match[1].replace("…/", self.folder + "/", 1)
            self.folder, self.open = path.rpartition("/")[0], Row("hit", "", self.root + path)
            if match[2]:
                self.add_at_each("hit", match[3], match[2])
                self.add_waiting()
                self.open = None
        elif self.open:
            self.add_following(line)
        else:
            return False
        return True

    def file_of(self, path):
        if self.numbered.shape == "numbered":
            return self.numbered.file
        return self.parse([f"{path}:1:x" if path else "1:x"])[0].file

    def add(self, shape, body, number):
        self.add_waiting(before=number)
        path = self.open.path if self.open else ""
        self.open = Row(shape, body, path, number, self.file_of(path) if number else "")
        self.rows.append(self.open)

    def add_at_each(self, shape, body, numbers):
        first, *later = map(int, numbers.split(","))
        self.add(shape, body, first)
        self.waiting = sorted(
            [*self.waiting, *(self.open._replace(number=n) for n in later)], key=lambda row: row.number
        )

    def add_waiting(self, before=None):
        """Put the later hits of a line like `3,9` back in their order."""
        while self.waiting and (before is None or self.waiting[0].number < before):
            self.rows.append(self.waiting.pop(0))

    def add_following(self, body):
        if self.open.number:
            self.add("numbered" if self.open.shape == "numbered" else "context", body, self.open.number + 1)
        else:
            self.add("hit", body, 0)

    def add_plain(self, line):
        first = self.numbered if self.numbered.shape == "plain" else Row("plain", "")
        row = Row("plain", line, "", first.number and first.number + len(self.rows) - self.start, first.file)
        if self.laid_out and (listed := self.parse([line])[0]).shape == "listed":
            row = listed
        elif line[:1] in (" ", "+", "-"):
            row = self.as_part_of_hunk(line) or row
        self.rows.append(row)

    def as_part_of_hunk(self, line):
        start = next(
            (
                at
                for at in range(len(self.rows) - 1, -1, -1)
                if self.rows[at].body[:3] == "@@ " and not self.rows[at].path
            ),
            None,
        )
        if start is None:
            return None
        row = self.parse([*(row.path + row.body for row in self.rows[start:]), line])[-1]
        return row if row.shape == "diff" else None

    def repeat_by_count(self, mark, count, *, in_edit=False):
        earlier = [row for row in self.history if (row.file == EDIT) == in_edit]
        place = next(at for at in range(len(earlier) - 1, -1, -1) if earlier[at].body == self.rows[-1].body)
        for row in earlier[place + 1 : place + 1 + count]:
            if self.open:
                self.add_following(row.body)
            else:
                self.add_plain(mark + row.body)

    def repeat_by_number(self, name, listed, moved_from):
        runs = [run.split("-") for run in listed.split(",")]
        numbers = [number for run in runs for number in range(int(run[0]), int(run[-1]) + 1)]
        shift = int(moved_from) - numbers[0] if moved_from else 0
        is_plain = self.numbered.shape == "plain" and self.numbered.file
        file = self.numbered.file if is_plain else self.file_of(self.open.path if self.open else "")
        assert file.endswith(name or ""), (file, name, self.call.command)
        shown = {row.number: row.body for row in (*self.history, *self.rows * (not shift)) if row.file == file}
        for number in numbers:
            if is_plain:
                self.add_plain(shown[number + shift])
            else:
                shape = "hit" if not name else "numbered" if self.numbered.shape == "numbered" else "context"
                self.add(shape, shown[number + shift], number)

    def with_diff_paths(self):
        """A diff's `---` and `+++` lines follow from its first line."""
        rows = []
        for at, row in enumerate(self.rows):
            if at > 1 and row.body.startswith("@@") and self.rows[at - 1].body.startswith("index "):
                paths = self.rows[at - 2].body.removeprefix("diff --git ")
                rows += [
                    Row("plain", f"--- {paths[: len(paths) // 2]}"),
                    Row("plain", f"+++ {paths[len(paths) // 2 + 1 :]}"),
                ]
            rows.append(row)
        return rows
