"""CPU time on ten times the output, and late in a long conversation: python bench/scaling.py"""

import itertools
import random
import statistics
import sysconfig
import tempfile
import time
from pathlib import Path

from capsule_core import Engine
from tests.plugins.hosts.replay import Replay

STANDARD_LIBRARY = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
SOURCE = [line for path in STANDARD_LIBRARY for line in path.read_text(errors="replace").split("\n")]
LINES = 600


def numbered(first, count):
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(SOURCE[first : first + count], first + 1))


def outputs(first, count):
    """A call of each kind, as the hosts' replay takes it."""
    span = range(first, first + count)
    hits = "".join(f"src/module_{n // 20}.py:{n + 1}:{SOURCE[n]}\n" for n in span)
    tests = "".join(f"tests/test_a.py::test_case[{n}] PASSED [{n % 100:3}%]\n" for n in span)
    log = "".join(f"2026-01-01 10:{n // 60 % 60:02}:{n % 60:02} INFO request {n} took {n % 97} ms\n" for n in span)
    return {
        "read": ("read", {"path": "a.py"}, numbered(first, count)),
        "search": ("grep", {"pattern": "x"}, hits),
        "tests": ("shell", {"command": "pytest -v"}, tests, 0),
        "log": ("shell", {"command": "./serve"}, log, 0),
        "unknown text": ("shell", {"command": "./report"}, "\n".join(SOURCE[first : first + count]), 0),
    }


def seconds(replay, call):
    started = time.process_time()
    replay.deliver(*call)
    return time.process_time() - started


def by_size(engine):
    """An output against the mean of its own tenths, so that both are the same text."""
    whole, tenths = outputs(0, 10 * LINES), [outputs(part * LINES, LINES) for part in range(10)]
    sessions = map(str, itertools.count())

    def fresh(call):
        return seconds(Replay(engine, "claude", session=next(sessions)), call)

    for kind, call in whole.items():
        rounds = [(statistics.fmean(fresh(tenth[kind]) for tenth in tenths), fresh(call)) for _ in range(5)]
        one, ten = map(statistics.median, zip(*rounds, strict=True))
        print(f"{kind}: {one * 1000:.1f} ms, and {ten / one:.1f} times that on ten times the output")


def by_age(engine):
    """The calls around the 10th and the 1,000th of one conversation, in turns so that both meet the same load."""
    generator = random.Random(0)

    def read(replay):
        first = generator.randrange(len(SOURCE) - 100)
        return seconds(replay, ("read", {"path": "a.py", "start_line": first + 1}, numbered(first, 100)))

    old, pairs = Replay(engine, "claude", session="old"), []
    for _ in range(990):
        read(old)
    for number in range(21):
        young = Replay(engine, "claude", session=f"young {number}")
        pairs.append(([read(young) for _ in range(10)][-1], read(old)))
    tenth, thousandth = map(statistics.median, zip(*pairs, strict=True))
    print(f"10th call: {tenth * 1000:.1f} ms; 1,000th: {thousandth / tenth:.2f} times that")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as state:
        # The default budget would withhold most of a thousand reads, which takes no time at all.
        engine = Engine(state, environ={"CAPSULE_TOOL_CALL_BUDGET": "10000"})
        by_size(engine)
        by_age(engine)
