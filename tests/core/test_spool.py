"""A wrapper in a real sandbox, where the state folder is mounted read-only."""

import subprocess
import sys
from pathlib import Path

import pytest

from capsule_core import Reader, UnknownCapsuleError, hookimpl, recovery_id
from capsule_core.events import BeforeCompaction, Stop
from tests.core.samples import PAD, OmitSteps, numbered, source

READER = Reader("session")
WRAPPER = """
import sys
from capsule_core import Engine, Reader
from tests.core.samples import OmitSteps
engine = Engine(plugins=[OmitSteps()], installed_plugins=False)
view = engine.reduce(sys.stdin.read(), command="job", tool=sys.argv[1], path="a.py", reader=Reader("session"))
assert view.capsule_id is None or engine.expand(view.capsule_id)
print(view.text, end="")
"""


@pytest.fixture
def sandboxed(need, core, private_world):
    core.state.fingerprint("sets the folder up")

    def run(output, tool="shell", writable=("tmp",)):
        binds = [word for name in writable for word in ("--bind", private_world / name, private_world / name)]
        command = [need("bwrap"), "--ro-bind", "/", "/", *binds, sys.executable, "-c", WRAPPER, tool]
        root = Path(__file__).parents[2]
        return subprocess.run(command, input=output, cwd=root, capture_output=True, text=True, check=True).stdout

    return run


class Receipts:
    def __init__(self):
        self.taken = []

    @hookimpl
    def capsule_receipt(self, receipt):
        self.taken.append(receipt)


def test_an_id_made_in_a_sandbox_expands_outside_and_is_booked_once(sandboxed, make_engine, private_world):
    capsule_id = recovery_id(sandboxed(PAD))
    engine = make_engine(OmitSteps(), receipts := Receipts())
    assert engine.store.usage().entries == 0
    assert engine.expand(capsule_id) == PAD.encode()
    engine.import_spool()
    assert [(receipt.kind, receipt.capsule_id) for receipt in receipts.taken] == [("view", capsule_id)]
    assert not list((private_world / "tmp").rglob("*.zst"))


def test_a_body_changed_in_the_spool_is_not_imported(sandboxed, core, private_world):
    capsule_id = recovery_id(sandboxed(PAD))
    next((private_world / "tmp").rglob("*.zst")).write_bytes(b"forged")
    with pytest.raises(UnknownCapsuleError):
        core.expand(capsule_id)
    assert "damaged" in core.call("doctor").text


def test_with_nothing_writable_the_original_passes(sandboxed):
    assert sandboxed(PAD, writable=()) == PAD


def test_a_wrapper_shares_the_readers_memory_until_a_compaction(sandboxed, core, tmp_path):
    read = numbered(source(1, 30))
    assert "shown earlier" not in sandboxed(read, "read")
    core.notify(Stop(host="test", reader=READER, cwd=tmp_path))
    assert "shown earlier" in sandboxed(read, "read")
    core.notify(BeforeCompaction(host="test", reader=READER, cwd=tmp_path))
    assert "shown earlier" not in sandboxed(read, "read")


def test_a_spool_that_others_can_write_is_ignored(sandboxed, core, private_world):
    capsule_id = recovery_id(sandboxed(PAD))
    next((private_world / "tmp").glob("capsule-spool-*")).chmod(0o777)
    with pytest.raises(UnknownCapsuleError):
        core.expand(capsule_id)
