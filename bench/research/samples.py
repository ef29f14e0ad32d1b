"""Open what capscorp 0.1.0 and pi really wrote: a capsule, and two event streams.

python bench/research/samples.py FOLDER

FOLDER holds capsules/, pi-events.jsonl and pi-events-401.jsonl. It is copied, and never changed.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from capsule_plugins.research.runners.pi import PiTranscript
from capsule_plugins.research.runners.stream import feed

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.plugins.research.cli_driver import Driver, snapshot


def transcript(file):
    feed(found := PiTranscript(), file.read_bytes().split(b"\n"))
    return found


def findings(samples, lab):
    good, refused = transcript(samples / "pi-events.jsonl"), transcript(samples / "pi-events-401.jsonl")
    usage = (good.finished, good.error, good.tokens, round(good.cost, 6))
    yield "the first stream is a success of 4,320 tokens and $0.005453", usage == (True, None, 4320, 0.005453)
    yield "the second stream is a failure", refused.error.startswith("401")
    before = snapshot(lab.root)
    yield "the capsule shows one revision", "1 revision (before any results)" in lab.ok("show", "1")
    yield "opening it changes no byte", snapshot(lab.root) == before
    lab.ok("run", "1", "--no-pixi")
    yield "a fresh run verifies 4 of 4", "4 of 4 checks passed" in lab.ok("verify", "1", "--no-judge")
    yield "its bundle passes `check`", lab("check", lab.data("export", "1")["path"]).code == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[3] / "shared/research/samples")
    samples = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CAPSULE_STATE"] = f"{scratch}/state"
        copy = shutil.copytree(samples / "capsules", Path(scratch, "lab/capsules"), copy_function=shutil.copyfile)
        for folder in copy.glob("**/"):
            folder.chmod(0o755)
        found = dict(findings(samples, Driver(copy.parent)))
    for claim, holds in found.items():
        print(f"{'yes' if holds else 'NO':4}{claim}")
    return int(not all(found.values()))


if __name__ == "__main__":
    raise SystemExit(main())
