"""Check that `capsule gain --what-if` agrees with the sessions benchmark, within three points for each host.

python bench/what_if.py [--defaults] [--scored FILE]

Both get the same logs and the scorer's prices, and neither claims anything for polls.
"""

import argparse
import json
import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from capsule_plugins.kit.hosts.host import STANDING_TOKENS

BENCHMARK = Path(__file__).parents[2] / "shared/bench/sessions"
FOLDERS = {"claude": ".claude/projects/recorded", "codex": ".codex/sessions"}
# Every Claude Code session of the benchmark uses the one-hour cache.
PRICES = {"claude": (0.05, 2, 5), "codex": (0.05, 1.25, 8)}
TOLERANCE = 3


def unpack(session, home):
    """Put a recorded session where its host keeps logs, and give the path."""
    log = Path(home, FOLDERS[session.name.partition("--")[0]], session.stem)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(lzma.decompress(session.read_bytes()))
    return log


def environment(host, home):
    prices = zip(("CACHE_READ", "CACHE_WRITE", "OUTPUT"), PRICES[host], strict=True)
    variables = {f"CAPSULE_PRICES_{name}": str(price) for name, price in prices}
    return {"HOME": str(home), "CAPSULE_STATE": f"{home}/state", "PATH": os.defpath, **variables}


def what_if(host, sessions, *, fold):
    with tempfile.TemporaryDirectory() as home:
        for session in sessions.glob(f"{host}--*.jsonl.xz"):
            unpack(session, home)
        command = [sys.executable, "-m", "capsule_cli", "gain", "--what-if", "--json", *["--fold"] * fold]
        return json.loads(subprocess.check_output(command, env=environment(host, home), cwd=home))["bill"]


def scored(benchmark, *, defaults):
    policy = [sys.executable, str(Path(__file__).with_name("sessions.py")), *["--defaults"] * defaults]
    options = ["--real-routes", "--overhead", str(STANDING_TOKENS), "dev"]
    return json.loads(subprocess.check_output([sys.executable, "score.py", *options, "--", *policy], cwd=benchmark))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--benchmark", type=Path, default=BENCHMARK, help="the folder with score.py and dev/")
    parser.add_argument("--defaults", action="store_true", help="fold only as a plain install does")
    parser.add_argument("--scored", type=Path, help="the scorer's output, from a run with the same options")
    options = parser.parse_args()
    if not (options.benchmark / "score.py").exists():
        parser.error(f"{options.benchmark} holds no score.py; name the benchmark's folder with --benchmark")
    bills = {host: what_if(host, options.benchmark / "dev", fold=not options.defaults) for host in FOLDERS}
    given = options.scored and json.loads(options.scored.read_text())
    scores, gaps = given or scored(options.benchmark, defaults=options.defaults), []
    for host, bill in bills.items():
        score = scores[host]
        gaps.append(100 * bill["share"] - score["net"])
        print(
            f"{host}: what-if {bill['share']:.1%} with {bill['folds'] / score['sessions']:.1f} folds a session, "
            f"scorer {score['net']}% with {score['folds']}: {gaps[-1]:+.1f} points"
        )
    return int(max(map(abs, gaps)) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
