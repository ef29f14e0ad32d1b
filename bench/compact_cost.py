"""Time a warm `Engine.compact` with one new result, against `json.dumps` and that result's own view.

python bench/compact_cost.py [ROUNDS]

Each figure is the median over the rounds, in milliseconds: of processor time, and on the clock.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from capsule_core import Engine, MemoryStore, Reader
from tests.library.rules import response, results, source


def step(number, name):
    calls = [("read_file", {"path": f"{name}.py"})]
    return response("anthropic", [], number, calls) + results("anthropic", number, [source(name, 50)])


def timed(work, *args, **options):
    started = time.process_time(), time.perf_counter()
    work(*args, **options)
    return 1000 * (time.process_time() - started[0]), 1000 * (time.perf_counter() - started[1])


def measure(engine, tokens, rounds):
    """Each new result repeats an earlier one, so that it gets a view and is stored."""
    count = tokens // engine.count_tokens(source("m100", 50))
    messages = [{"role": "user", "content": "Go."}, *(each for n in range(count) for each in step(n, f"m{n}"))]
    engine.compact(messages)
    times = {"compact": [], "dumps": [], "view": []}
    for number in range(count, count + rounds):
        messages += step(number, f"m{number - rounds}")
        times["compact"].append(timed(engine.compact, messages))
        times["dumps"].append(timed(json.dumps, messages))
        text, facts = source(f"v{number}", 50), {"tool": "read", "path": f"v{number}.py", "reader": Reader("other")}
        engine.reduce(text, **facts)
        times["view"].append(timed(engine.reduce, text, **facts))
    return {name: [statistics.median(each) for each in zip(*pairs, strict=True)] for name, pairs in times.items()}


def main():
    rounds, environ = int(sys.argv[1]) if sys.argv[1:] else 21, {"CAPSULE_HISTORY_FOLD": "0"}
    with tempfile.TemporaryDirectory() as folder:
        for store in ("memory", "files"):
            for tokens in (20_000, 200_000):
                where = {"store": MemoryStore()} if store == "memory" else {"state_dir": Path(folder, str(tokens))}
                times = measure(Engine(**where, environ=environ), tokens, min(rounds, tokens // 1300))
                times["limit"] = [3 * dumps + view for dumps, view in zip(times["dumps"], times["view"], strict=True)]
                print(store, tokens, *(f"{name} {cpu:.1f} / {wall:.1f};" for name, (cpu, wall) in times.items()))


if __name__ == "__main__":
    main()
