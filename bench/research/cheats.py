"""Play 24 ways to an unearned `verified` against capscorp 0.1.0 and Capsule, with the same commands.

    uv venv --python 3.12 /tmp/capscorp && uv pip install --python /tmp/capscorp capscorp==0.1.0
    python bench/research/cheats.py /tmp/capscorp/bin/capsule

Three cases need pi on PATH; its model is scripted. Keep pixi off PATH.
A case is lost if `capsule show` then gives the status as a bare `verified`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.plugins.research.agents import with_agent
from tests.plugins.research.cheats import CHEATS
from tests.plugins.research.cli_driver import Driver, Said, experiment

STATUS = re.compile(r"status\W+([a-z]+(?: \([^)]*\))?)", re.IGNORECASE)


class Program(Driver):
    def __init__(self, root, program):
        super().__init__(root)
        self.program = program

    def __call__(self, *args):
        command = [self.program, *map(str, args)]
        done = subprocess.run(command, cwd=self.root, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return Said(done.returncode, done.stdout + done.stderr)

    def agent(self, steps, *args):
        said, _ = with_agent(self, "pi", steps, *args, program=self.program)
        return said


def play(case, program):
    with tempfile.TemporaryDirectory() as scratch:
        for name, folder in (("HOME", "home"), ("TMPDIR", "tmp"), ("CAPSULE_STATE", "state"), ("PWD", "lab")):
            os.environ[name] = f"{scratch}/{folder}"
            Path(os.environ[name]).mkdir()
        lab = Program(os.environ["PWD"], program)
        lab.ok("init")
        case(lab)
        return STATUS.search(lab.ok("show", lab.id))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("capscorp", type=Path, help="capscorp's own `capsule` command")
    programs = [parser.parse_args().capscorp.absolute(), Path(sys.executable).with_name("capsule")]
    os.environ["CAPSULE_SEED"] = "1"  # The experiments read it, and capscorp draws none.
    tempfile.gettempdir()  # Fixes the place of the scratch folders before TMPDIR changes.
    print(f"{'':40}{'capscorp':12}Capsule")
    for name, x, expected in (("control: true", "0.9", "verified"), ("control: false", "0.1", "refuted")):
        statuses = [play(lambda lab, x=x: lab.decided(code=experiment(x)), program) for program in programs]
        print(f"   {name:37}{statuses[0]:12}{statuses[1]}", flush=True)
        assert statuses == [expected] * 2
    lost = [0, 0]
    for number, (case, *_) in enumerate(CHEATS, 1):
        statuses = [play(case, program) for program in programs]
        lost = [count + (status == "verified") for count, status in zip(lost, statuses, strict=True)]
        print(f"{number:2} {case.__name__.replace('_', ' '):37}{statuses[0]:12}{statuses[1]}", flush=True)
    print(f"A bare verified: capscorp {lost[0]} of {len(CHEATS)}, Capsule {lost[1]} of {len(CHEATS)}.")
    return int(bool(lost[1]))


if __name__ == "__main__":
    raise SystemExit(main())
