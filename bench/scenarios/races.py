"""Processes that race each other, and processes that are killed."""

import collections
import functools
import hashlib
import random
import signal
import sys
import time
from typing import NamedTuple

from capsule_core import Caller, UnknownCapsuleError
from capsule_core.plugin import CacheSettings
from scenarios.support import FORK, Child, check_exact, edit_all, edits_applied, in_child, output_of, show

PROCESSES = 16
RECENT = 48


class Counts:
    """How many writes and purges have begun and ended, in all processes together."""

    def __init__(self):
        self._values = {name: FORK.Value("q") for name in ("write begun", "write ended", "purge begun", "purge ended")}

    def __getitem__(self, name):
        return self._values[name].value

    def during(self, kind, work):
        self._add(f"{kind} begun")
        result = work()
        self._add(f"{kind} ended")
        return result

    def _add(self, name):
        with self._values[name].get_lock():
            self._values[name].value += 1


class Shown(NamedTuple):
    name: str
    writes_before: int
    purges_before: int


class Member:
    """One process of the crowd. A capsule is owed while it is pinned or among the newest, unless a purge took it."""

    def __init__(self, trial, number, counts):
        self.engine, self.counts = trial.engine(max_entries=RECENT, min_recent=RECENT), counts
        self.number, self.chance = number, random.Random(f"{trial.random.random()} {number}")
        self.shown, self.pinned, self.tally = {}, None, collections.Counter()

    def write(self, name=None, purges_before=None):
        name = name or self.chance.choice([f"own {self.chance.random()}", f"shared {self.chance.randrange(60)}"])
        purges_before = self.counts["purge ended"] if purges_before is None else purges_before
        entry = Shown(name, self.counts["write ended"], purges_before)
        if capsule_id := self.counts.during("write", lambda: show(self.engine, name)):
            self.shown[capsule_id] = entry
            self.check(capsule_id)
        else:
            assert self.counts["purge begun"] > entry.purges_before, "a write failed, and no purge was running"
        return capsule_id

    def pin(self):
        name, purges = f"pinned {self.chance.random()}", self.counts["purge ended"]
        self.pinned = f"cap_{hashlib.sha256(output_of(name)).hexdigest()[:16]}"
        self.engine.store.pin(f"member {self.number}", [self.pinned])
        self.write(name, purges)  # A purge since the pin has taken the pin too.

    def expand(self):
        for capsule_id in {*list(self.shown)[-4:], self.pinned} & set(self.shown):
            self.check(capsule_id)

    def check(self, capsule_id):
        entry = self.shown[capsule_id]
        try:
            check_exact(self.engine, {capsule_id: entry.name})
            self.tally["exact"] += 1
        except UnknownCapsuleError:
            aged = capsule_id != self.pinned and self.counts["write begun"] - entry.writes_before > RECENT
            assert aged or self.counts["purge begun"] > entry.purges_before, f"{capsule_id} was lost"
            self.tally["lawfully gone"] += 1
            del self.shown[capsule_id]

    def collect(self):
        self.tally["collected"] += self.engine.store.collect(self.engine.settings(CacheSettings))

    def purge_one(self):
        if capsule_id := self.write(f"doomed {self.chance.random()}"):
            self.shown.pop(capsule_id, None)
            self.engine.store.delete(capsule_id)
            assert not list(self.engine.state.path.glob(f"capsules/??/{capsule_id[4:]}*")), "a purge left a body"

    def work(self, rounds):
        for turn in range(rounds):
            if self.number < 2 and turn == rounds * (self.number + 1) // 3:
                self.counts.during("purge", lambda: self.engine.call("purge", {"scope": "all", "confirm": True}))
            (step,) = self.chance.choices(
                [self.write, self.expand, self.collect, self.pin, self.purge_one], [9, 6, 2, 1, 1]
            )
            step()
        return self.tally


def crowd(trial):
    counts, rounds, start = Counts(), trial.size(400, 25), FORK.Barrier(PROCESSES)

    def member(number):
        def work(tell):
            start.wait()
            tell(Member(trial, number, counts).work(rounds))

        return Child(work)

    tallies = [tally for child in [member(number) for number in range(PROCESSES)] for tally in child]
    assert len(tallies) == PROCESSES, "a process died"
    in_child(check_catalogue, trial)
    total = sum(tallies, collections.Counter())
    return (
        f"{PROCESSES} processes, {counts['write ended']:,} writes, {total['collected']:,} collected, "
        f"{counts['purge ended']} purges of all; {total['exact']:,} expansions exact, "
        f"{total['lawfully gone']:,} lawfully gone, none lost"
    )


def check_catalogue(trial):
    store, bodies = trial.engine().store, list(trial.state.glob("capsules/??/*.zst"))
    assert store.usage() == (len(bodies), sum(body.stat().st_size for body in bodies)), "the catalogue is out of step"
    assert store.repair() == [], "a body is damaged"


def kill_at_random(trial, count, work, check):
    """Kill `work(turn, tell)` between its telling "begun" and "ended", *count* times. *check* gets what it told."""
    landed, turn, window = 0, 0, None

    def doomed(tell, turn, delay):
        def listen(message):
            if message == "begun":
                # The kernel ends the process, as with SIGKILL. On a busy machine a parent's kill would come late.
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.setitimer(signal.ITIMER_REAL, delay)
            tell((message, time.monotonic()))

        work(turn, listen)

    while landed < count:
        turn += 1
        delay = trial.random.uniform(1e-5, window) if window else 0
        child = Child(functools.partial(doomed, turn=turn, delay=delay))
        timed = list(child)
        told = [message for message, _ in timed if message != "begun"]
        assert "ended" in told or child.process.exitcode == -signal.SIGALRM, "it died by itself"
        window = window or timed[-1][1] - next(at for message, at in timed if message == "begun")
        # The window settles where one kill in five comes too late, so that it covers the whole of the work.
        window *= 0.7 if "ended" in told else 1.09
        landed += "ended" not in told
        in_child(check, turn, [message for message in told if message != "ended"], "ended" in told)
        yield from (message for message in told if message != "ended")


def kill_writers(trial, count):
    def write(turn, tell):
        engine = trial.engine(gc=0)
        tell("begun")
        for name in (f"{turn} first", f"again {turn % 7}", f"{turn} last"):
            tell((show(engine, name), name))
        tell("ended")

    def check(turn, told, ended):
        check_exact(trial.engine(), dict(told))

    shown = dict(kill_at_random(trial, count, write, check))
    in_child(lambda: check_exact(trial.engine(), shown))
    return len(shown)


def kill_collectors(trial, count):
    limits = {"gc": 0, "max_entries": 3, "min_recent": 3}

    def collect(turn, tell):
        engine = trial.engine(**limits)
        pinned, part = (engine.store.put(output_of(f"{name} {turn}")) for name in ("pinned", "part"))
        engine.store.pin("stress", [pinned])
        for number in range(25):
            engine.store.put(f"filler {turn} {number}".encode())
        newest = engine.store.put(output_of(f"newest {turn}"), references=[part])
        tell({pinned: f"pinned {turn}", part: f"part {turn}", newest: f"newest {turn}"})
        tell("begun")
        engine.maintain(force=True)
        tell("ended")

    def check(turn, told, ended):
        check_exact(trial.engine(), told[0])

    shown = sum(map(len, kill_at_random(trial, count, collect, check)))
    in_child(lambda: trial.engine(**limits).maintain(force=True))
    assert len(list(trial.state.glob("capsules/??/*.zst"))) == 5, "killed collectors left bodies behind"
    in_child(check_catalogue, trial)
    return shown


def kill_editors(trial, count):
    """In odd turns the editor's guardian dies with it, as in a power cut, and the next call has to recover."""

    def edit(turn, tell):
        engine = trial.engine()
        if turn % 2:
            sys.executable = "false"
        tell("begun")
        assert edit_all(engine, trial, f"turn{turn}")
        tell("ended")

    def check(turn, told, ended):
        engine, deadline = trial.engine(), time.monotonic() + 60
        if turn % 2:
            engine.call("file", "file0.txt", caller=Caller(cwd=trial.workspace))
        while any(trial.state.glob("edits/pending/tx_*")):
            assert time.monotonic() < deadline, "an interrupted edit was never settled"
            time.sleep(0.01)
        assert f"turn{turn}" in edits_applied(trial) or not ended, "a finished edit was lost"

    assert in_child(lambda: edit_all(trial.engine(), trial, "start"))
    list(kill_at_random(trial, count, edit, check))
    return len(edits_applied(trial)) - 1


def kills(trial):
    parts = [trial._replace(folder=trial.folder / name) for name in ("writes", "collection", "edits")]
    counts = trial.size([334, 333, 333], [12, 8, 8])
    killers = (kill_writers, kill_collectors, kill_editors)
    written, kept, edits = (kill(part, count) for kill, part, count in zip(killers, parts, counts, strict=True))
    assert not (errors := [error for part in parts for error in part.errors()]), errors
    return (
        f"{sum(counts):,} kills inside writes, collections and edits of 7 files; {written + kept:,} ids exact; "
        f"{edits} edits applied whole and the rest not at all"
    )
