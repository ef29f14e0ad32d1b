"""A disk that fills up, and files that are damaged."""

import collections
import contextlib
import os
import random
import subprocess
import sys
from pathlib import Path

from capsule_core import Caller, Engine
from capsule_core.plugin import CacheSettings, DamagedCapsuleError
from capsule_plugins.files import plugin as files_plugin
from scenarios.support import (
    NotRunError,
    Trial,
    check_exact,
    edit_all,
    edits_applied,
    in_child,
    output_of,
    show,
    warm_up,
)

PAGE = 4096


def doctor(trial):
    """`doctor --repair`, less the checks that start a server and the hosts."""
    engine = Engine(trial.state, plugins=[files_plugin], installed_plugins=False)
    return engine.call("doctor", {"repair": True}, caller=Caller(cwd=trial.workspace))


def full_disk(trial):
    """The disk is a real one of 8 MiB, mounted where only the child sees it."""
    trial.folder.mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"', trial.folder]
    if subprocess.run(["env", *mounted, "true"], capture_output=True).returncode:
        raise NotRunError("`unshare -rm` cannot mount a small disk here")
    step = str(trial.size(1, 16))
    command = [*mounted, sys.executable, "-m", __name__, trial.folder, step]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def fill(trial, leaving):
    with (trial.folder / "ballast").open("wb", buffering=0) as ballast:
        with contextlib.suppress(OSError):
            while ballast.write(bytes(64 * PAGE)):
                pass
        ballast.truncate(max(0, ballast.tell() - leaving))


def work_as_the_disk_fills(trial, step):
    def begin():
        engine = trial.engine()
        engine.store.pin("stress", [capsule_id := show(engine, "pinned")])
        assert edit_all(engine, trial, "start")
        return {capsule_id: "pinned"}

    def work(name):
        engine = trial.engine()
        capsule_id, edited = show(engine, name), edit_all(engine, trial, name)
        assert (name in edits_applied(trial)) == edited, "an edit was reported wrongly"
        doctor(trial)
        check_exact(engine, shown | ({capsule_id: name} if capsule_id else {}))
        return capsule_id, edited

    def end():
        engine = trial.engine()
        assert show(engine, "at last") and edit_all(engine, trial, "end"), "it did not recover"
        engine.store.collect(CacheSettings(max_entries=0, min_recent=0))
        check_exact(engine, pinned)

    pinned, tally = in_child(begin), collections.Counter()
    shown = dict(pinned)
    for pages in range(0, 160, step):
        fill(trial, pages * PAGE)
        capsule_id, edited = in_child(work, name := f"free{pages}")
        shown |= {capsule_id: name} if capsule_id else {}
        tally.update(["shortened" if capsule_id else "passed", "edited" if edited else "refused"])
    (trial.folder / "ballast").unlink()
    in_child(end)
    assert len(tally) == 4, f"the disk was never full, or always: {tally}"
    return (
        f"with 0 to 640 KiB free, {tally['passed']} outputs passed whole and {tally['shortened']} were stored; "
        f"{tally['refused']} edits were refused whole and {tally['edited']} applied; no id or pin was lost"
    )


def truncated(data, chance):
    return data[: chance.randrange(len(data))]


def overwritten(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + chance.randbytes(min(PAGE, len(data) - at)) + data[at + PAGE :]


def flipped(data, chance):
    changed = bytearray(data)
    for at in chance.sample([at for at, byte in enumerate(data) if byte], 8):
        changed[at] ^= 1 << chance.randrange(8)
    return bytes(changed)


def replaced(data, chance):
    return chance.choice([b"", chance.randbytes(len(data))])


HARMS = (truncated, overwritten, flipped, replaced)


def damage(trial):
    rounds = trial.size(200, 8)
    for turn in range(rounds):
        damage_once(trial._replace(folder=trial.folder / str(turn)), HARMS[turn % len(HARMS)])
    return (
        f"{rounds} catalogues and {rounds} bodies cut, overwritten, bit-flipped or replaced; "
        "every damaged body was reported, all others were exact, and every repair left a working store"
    )


def damage_once(trial, harm):
    def fill_store():
        engine = trial.engine()
        ids = {show(engine, f"output {number}"): f"output {number}" for number in range(6)}
        engine.state.database("capsules/catalogue.db", "").execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return ids

    def before_repair():
        engine = trial.engine()
        check_exact(engine, shown)
        try:
            next(engine.chunks(victim))
        except DamagedCapsuleError:
            capsule_id = show(engine, "meanwhile")
            return {capsule_id: "meanwhile"} if capsule_id else {}
        raise AssertionError("a damaged body was served")

    def repair():
        engine = trial.engine()
        report = doctor(trial)
        assert report.exit_code == 0 and victim in report.text, f"{harm.__name__}: {report.text}"
        check_exact(engine, shown)
        assert engine.store.usage().entries == len(list(trial.state.glob("capsules/??/*.zst")))
        assert show(engine, lost) == victim and engine.expand(victim) == output_of(lost)
        engine.store.pin("stress", [victim])
        engine.store.collect(CacheSettings())
        check_exact(engine, shown)

    shown = in_child(fill_store)
    victim, lost = shown.popitem()
    for path in (trial.state / "capsules/catalogue.db", *trial.state.glob(f"capsules/??/{victim[4:]}*")):
        path.write_bytes(harm(path.read_bytes(), trial.random))
    shown |= in_child(before_repair)
    in_child(repair)


if __name__ == "__main__":
    warm_up(Trial(Path(os.environ["TMPDIR"], "warm-up-for-disk"), True, random.Random()))
    print(work_as_the_disk_fills(Trial(Path(sys.argv[1]), True, random.Random()), int(sys.argv[2])))
