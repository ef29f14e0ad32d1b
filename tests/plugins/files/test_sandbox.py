"""Edits where only the workspace and the temporary folder can be written."""

import json
import subprocess

import pytest

from capsule_core import PayloadError
from capsule_plugins.files.transaction import sha256
from tests.conftest import SCRIPTS
from tests.plugins.files.conftest import block


@pytest.fixture
def sandboxed(need, workspace, engine, private_world):
    engine.state.fingerprint("sets the folder up")
    (workspace / "a.txt").write_text("one\n")

    def run(*words, text=""):
        binds = [word for each in (workspace, private_world / "tmp") for word in ("--bind", each, each)]
        command = [need("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", *binds, SCRIPTS / "capsule", *words]
        return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout

    return run


@pytest.mark.parametrize("imported", [False, True])
def test_edits_on_either_side_of_the_sandbox_are_undone_on_the_other(sandboxed, engine, workspace, imported):
    engine.call("replace", {"find": "one", "put": "two"})
    sandboxed("edit", "a.txt", text=block("two", "three"))
    sandboxed("replace", "three", "four")
    if imported:
        engine.import_spool()
    for undo, left in ((sandboxed, "three"), (engine.call, "two"), (sandboxed, "one")):
        undo("undo")
        assert (workspace / "a.txt").read_text() == f"{left}\n"
    assert not engine.state.read("errors.log")


def test_a_record_from_the_sandbox_cannot_touch_files_beyond_the_workspace(sandboxed, engine, workspace):
    sandboxed("edit", "b.txt", text=block("", "two"))
    outside = workspace.parent / "outside.txt"
    outside.write_text("mine")
    (spool,) = engine.spool_states()
    (record,) = spool.path.glob("edits/done/*")
    fields = json.loads(record.read_text())
    fields["changes"][0] |= {"path": str(outside), "after_sha256": sha256(b"mine")}
    record.write_text(json.dumps(fields))
    spool.write(f"edits/pending/{record.stem}.begun", record.read_bytes())
    with pytest.raises(PayloadError, match="outside the workspace"):
        engine.call("undo")
    assert outside.exists()
