"""Score `replay.py` on the recorded runs, with all that Capsule adds to a conversation charged.

python bench/savings.py [--lossless] [--without-module] [--runs FOLDER]

With --lossless nothing is charged, and each output is rebuilt from the shown text and compared with the original.
"""

import argparse
import collections
import json
import statistics
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BENCHMARK = ROOT.parent / "shared/bench/runs"
sys.path += [str(ROOT), str(BENCHMARK)]

import replay  # noqa: E402
import score  # noqa: E402

from capsule_core import Engine  # noqa: E402
from capsule_plugins.kit.hosts.host import STANDING_TOKENS  # noqa: E402
from tests.core.rebuilding import Rebuilder  # noqa: E402

COLUMNS = ("billed", "net", "net_of_input", "loss", "loss_anchor", "hidden", "hidden_read", "hidden_verdicts", "grown")
# Claude Code puts these words before a hook's context.
CONTEXT_FRAME = "UserPromptSubmit hook additional context: "


def play(path, options, tally):
    events = score.load(path)
    rebuilder = Rebuilder()
    with tempfile.TemporaryDirectory() as state:
        environ = replay.environment(lossless=options.lossless)
        engine = Engine(state, environ=environ, plugins=[rebuilder] * options.lossless)
        run, shown = replay.Run(engine, module=not options.without_module), {}
        for index, event in enumerate(events):
            if (text := run(event)) is None:
                continue
            shown[index] = text
            tally.update(calls=1, unchanged=text == event["output"])
            if options.lossless and not options.without_module:
                tally.update(rebuilder.check(text, event["output"], f"{path.name}, event {index}"))
    frame = CONTEXT_FRAME * (run.route != "codex")
    added = [frame + text for text in run.injected] + run.refusals
    overhead = 0 if options.lossless else STANDING_TOKENS + sum(map(score.tokens, added))
    totals = score.measure(events, shown, overhead=overhead)
    if not options.lossless:
        # Each refusal also costs a turn, which re-reads at most the whole conversation.
        context = events[0]["base_tokens"] + sum(score.tokens(score.written(event)) for event in events)
        totals["charge"] += len(run.refusals) * score.CACHED * (context + sum(map(score.tokens, shown.values())))
    tally.update(refusals=len(run.refusals))
    return totals, overhead


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lossless", action="store_true")
    parser.add_argument("--without-module", action="store_true")
    parser.add_argument("--runs", type=Path, default=BENCHMARK / "dev")
    options = parser.parse_args()
    groups, tally, overheads = collections.defaultdict(collections.Counter), collections.Counter(), []
    for path in score.runs_in(options.runs):
        totals, overhead = play(path, options, tally)
        groups[score.group_of(path)].update(totals)
        overheads.append(overhead)
    print(" " * 15, *(f"{column:>{max(len(column), 6)}}" for column in COLUMNS))
    for name, row in score.report(groups).items():
        print(f"{name:<15}", *(f"{row[column]:>{max(len(column), 6)}.2f}" for column in COLUMNS))
    print(json.dumps({"mean overhead tokens": round(statistics.fmean(overheads)), **tally}))
    return int(bool(tally["not rebuilt"]))


if __name__ == "__main__":
    sys.exit(main())
