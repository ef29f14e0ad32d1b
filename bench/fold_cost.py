"""Time a fold of a 500,000-token history through each host's hooks, and give the process's peak memory.

python bench/fold_cost.py [--tokens 500000] [--benchmark DIR]

The history is recorded sessions laid end to end. Each host is measured in a process of its own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sessions import session_for

ROOT = Path(__file__).resolve().parents[1]


def long_history(benchmark, host, tokens):
    sys.path.append(str(benchmark))
    import score

    joined, size = [], 0
    for path in sorted(benchmark.glob(f"dev/{host}--*.jsonl.xz")):
        for event in score.load(path)[bool(joined) :]:
            size += score.tokens(score.whole(event)) if event["kind"] in ("call", "reply", "note", "prompt") else 0
            if event["kind"] != "compact":
                joined.append({**event, "index": len(joined), "shown": event.get("output")})
            if size >= tokens and event["kind"] == "request":
                return joined
    sys.exit(f"{benchmark} has only {size:,} tokens of {host}")


def measure(events, tokens):
    with tempfile.TemporaryDirectory() as folder:
        session = session_for(events[0], folder, {"CAPSULE_HOSTS_CODEX_FOLD_TOKENS": str(tokens)})
        for event in events[1:]:
            session.take_in() if event["kind"] == "request" else session.waiting.append(event)
        session.usage = {"first_context": 20_000, "context": tokens}
        wall, processor = time.perf_counter(), time.process_time()
        if not session.fold({"context": tokens, "idle_seconds": 0}, now=True):
            sys.exit("no fold was made")
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
    # The system's own counter is inherited from the parent, which holds a tokeniser.
    peak = next(line for line in Path("/proc/self/status").read_text().split("\n") if line.startswith("VmHWM"))
    megabytes = int(peak.split()[1]) / 1000
    print(f"{events[0]['host']}: {wall:.2f} s, {processor:.2f} s of processor time, {megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tokens", type=int, default=500_000)
    parser.add_argument("--benchmark", type=Path, default=ROOT.parent / "shared/bench/sessions")
    parser.add_argument("--events", action="store_true", help="fold the events on stdin")
    options = parser.parse_args()
    if options.events:
        measure(json.load(sys.stdin), options.tokens)
        return
    for host in ("claude", "codex"):
        events = json.dumps(long_history(options.benchmark, host, options.tokens))
        command = [sys.executable, __file__, "--events", "--tokens", str(options.tokens)]
        subprocess.run(command, input=events, text=True, check=True)


if __name__ == "__main__":
    main()
