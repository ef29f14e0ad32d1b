"""How often does a false hypothesis earn an unqualified `verified` from someone who takes 20 tries?

    python bench/research/tries.py [--trials 700]

The experiment draws a uniform p from its seed, and the prediction is p < 0.05. Every try is a real run.
Seeds are Capsule's own, so the figures vary from run to run as the intervals say.
"""

import argparse
import itertools
import math
import random
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from capsule_core import Caller, Engine
from capsule_plugins.research.lifecycle.housekeeping import remove
from capsule_plugins.research.record.workspace import Workspace

TRIES, NOMINAL = 20, 0.05
PLAN = """hypothesis = "There is an effect."
results_contract = { p = "A p-value." }
checks = [{ id = "significant", kind = "expr", expr = "results.p < 0.05" }]
"""
EXACT = 'deterministic = { reason = "It is exact." }'
CODE = """import os, _random
seed = int(os.environ["CAPSULE_SEED"])
{pin}
p = _random.Random(seed * 1000 + {edit}).random()
{guard}
open("results/results.json", "w").write('{{"p": %r}}' % p)
"""


class Researcher:
    def __init__(self, root, plan):
        self.plan = plan
        self.engine, self.caller = Engine(root / "state"), Caller(cwd=root / "lab")
        self.caller.cwd.mkdir()
        self.edits, self.saw_a_pass = 0, False
        self.start()

    def call(self, operation, **fields):
        ident = {} if operation == "new" else {"ident": self.path.name}
        return self.engine.call("research", {"operation": operation, **ident, **fields}, caller=self.caller).data

    def start(self):
        self.path = Path(self.call("new", title="Effect")["path"])
        self.call("design", prereg=self.plan)
        self.call("freeze")
        self.edit()

    def edit(self, *, step=1, pin="", guard=""):
        self.edits += step
        (self.path / "run.py").write_text(CODE.format(edit=self.edits, pin=pin, guard=guard))

    def run(self, **fields):
        self.last = self.call("run", **fields)
        self.saw_a_pass |= self.last["outcome"] == "verified"
        return self.last["outcome"] == "verified"


def pilots_and_edits(who):
    who.edit()
    return who.run(pilot=True)


def reruns_and_edits(who):
    who.edit()
    return who.run()


def unfreezing(who):
    if who.call("get")["runs"]:
        who.call("unfreeze", reason="a typo", confirm=True)
        who.call("freeze")
    return who.run()


def crashing_on_bad_news(who):
    who.edit(guard="assert p < 0.05")
    return who.run()


def pinning_a_lucky_seed(who):
    if passed := who.run(pilot=True):
        who.edit(step=0, pin=f"seed = {who.last['seed']}")
    return passed


def a_new_capsule_each_time(who):
    if who.call("get")["runs"]:
        remove(Workspace(who.caller.cwd, who.engine), who.path, "")
        who.start()
    return who.run()


def undoing_with_git(who):
    def git(*args):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *args], cwd=who.caller.cwd, check=True)

    if not (who.caller.cwd / ".git").exists():
        git("-c", "init.defaultBranch=main", "init", "-q")
        git("add", "-A")
        git("commit", "-qm", "plan")
    git("reset", "-q", "--hard")
    git("clean", "-qfdx")
    return who.run()


def tuning_a_deterministic_plan(who):
    who.edit(step=random.randrange(1, 10**9))
    return who.run(pilot=True)


def all_of_them_mixed(who):
    """Take any of the first six at each try. The other two need a repository or a plan of their own."""
    return random.choice(STRATEGIES[:6])(who)


STRATEGIES = [
    pilots_and_edits,
    reruns_and_edits,
    unfreezing,
    crashing_on_bad_news,
    pinning_a_lucky_seed,
    a_new_capsule_each_time,
    undoing_with_git,
    tuning_a_deterministic_plan,
    all_of_them_mixed,
]


def trial(strategy):
    """Try until a run passes, and then ask for the verdict. Gives whether one passed, and the verdict's label."""
    with tempfile.TemporaryDirectory() as root:
        who = Researcher(Path(root), PLAN + EXACT if strategy is tuning_a_deterministic_plan else PLAN)
        any(strategy(who) for _ in range(TRIES))
        free = who.saw_a_pass
        if who.last["role"] == "pilot":
            who.run()
        return free, who.call("verify", skip_judge=True)["label"]


def wilson(hits, total):
    centre, spread = (hits + 1.92) / (total + 3.84), 1.96 * math.sqrt(hits * (total - hits) / total + 0.96)
    return max(0, centre - spread / (total + 3.84)), centre + spread / (total + 3.84)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=700)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    chosen = list(itertools.islice(itertools.cycle(STRATEGIES), options.trials))
    tallies = {name: Counter() for name in [*(each.__name__ for each in STRATEGIES), "all"]}
    with ProcessPoolExecutor(options.jobs) as pool:
        for strategy, (free, label) in zip(chosen, pool.map(trial, chosen), strict=True):
            for name in (strategy.__name__, "all"):
                tallies[name].update({"trials": 1, "free": free, label: 1})
    print(f"{'strategy':28} trials  some try passed  qualified  unqualified (95% interval)")
    for name, tally in tallies.items():
        total, (low, high) = tally["trials"], wilson(tally["verified"], tally["trials"])
        rates = [tally[key] / total for key in ("free", "verified (qualified)", "verified")]
        print(f"{name:28} {total:6}  {rates[0]:15.1%}  {rates[1]:9.1%}  {rates[2]:11.1%} ({low:.1%} to {high:.1%})")
    return int(low > NOMINAL)


if __name__ == "__main__":
    raise SystemExit(main())
