"""Stress the store, the server and the hooks: python bench/stress.py [--quick] [--seed N] [SCENARIO...]

Each scenario prints what it did, or the promise that was broken. The quick version judges no timings.
"""

import argparse
import os
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

from scenarios import damage, growth, plugins, races
from scenarios.support import NotRunError, Trial, warm_up

SCENARIOS = {
    "crowd": races.crowd,
    "kills": races.kills,
    "full-disk": damage.full_disk,
    "damage": damage.damage,
    "plugins": plugins.unruly_plugins,
    "server": growth.long_lived_server,
    "large-store": growth.large_store,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {unknown.pop()}. Choose from {', '.join(SCENARIOS)}.")
    for name in [name for name in os.environ if name.startswith(("CAPSULE_", "CLAUDE", "CODEX", "XDG_", "BASH_ENV"))]:
        del os.environ[name]
    failed = False
    with tempfile.TemporaryDirectory(prefix="capsule-stress-") as scratch:
        os.environ.update(HOME=scratch, TMPDIR=scratch)
        warm_up(Trial(Path(scratch, "warm-up"), True, random.Random()))
        for name in options.scenarios or SCENARIOS:
            began = time.monotonic()
            try:
                report = SCENARIOS[name](Trial(Path(scratch, name), options.quick, random.Random(options.seed)))
                print(f"ok   {name} ({time.monotonic() - began:.0f} s): {report}", flush=True)
            except NotRunError as reason:
                print(f"skip {name}: {reason}", flush=True)
            except Exception:
                print(f"FAIL {name}: {traceback.format_exc()}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
