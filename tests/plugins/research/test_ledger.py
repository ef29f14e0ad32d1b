import json
import shutil

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.research.record import files
from capsule_plugins.research.record.entries import Opened, Restored
from capsule_plugins.research.record.ledger import Chain
from tests.plugins.research.cli_driver import Driver, experiment


def _lines(lab):
    return lab.read("ledger.jsonl").splitlines(keepends=True)


DAMAGE = {
    "was deleted": lambda lab: (lab.path / "ledger.jsonl").unlink(),
    "was cut short": lambda lab: lab.write("ledger.jsonl", "".join(_lines(lab)[:2])),
    "line 3: the entry was edited": lambda lab: lab.write("ledger.jsonl", "".join(_lines(lab)[:2] + _lines(lab)[3:])),
    "line 4: the entry": lambda lab: lab.write("ledger.jsonl", "".join(_lines(lab)).replace("refuted", "verified")),
    "verification.json was edited": lambda lab: lab.write("verification.json", '{"status": "verified"}'),
    "was deleted after freezing": lambda lab: (lab.path / ".prereg.lock").unlink(),
    "results.json is gone": lambda lab: shutil.rmtree(lab.path / "results"),
    "extra.png is new": lambda lab: (next(lab.path.glob("runs/*-run/results")) / "extra.png").write_text("x"),
    "results was altered": lambda lab: shutil.rmtree(next(lab.path.glob("runs/*-run"))),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_damage_is_named_and_restore_brings_the_refutation_back(lab, words):
    lab.decided(code=experiment("0.1"))
    DAMAGE[words](lab)
    said = lab.verify()
    assert (said.code, words in said.text) == (5, True), said.text
    lab.ok("restore", "1")
    assert (lab.verify().code, lab.label) == (3, "refuted")
    assert "nothing to restore" in lab.ok("restore", "1")


def test_rolling_the_whole_capsule_back_buys_no_second_first_run(lab, tmp_path):
    shutil.copytree(lab.frozen(code=experiment("0.1")).path, tmp_path / "before")
    lab.run()
    shutil.rmtree(lab.path)
    shutil.copytree(tmp_path / "before", lab.path)
    assert "rolled back" in lab.run().text
    assert "Nothing was changed" in lab("restore", "1").text
    lab.ok("restore", "1", "--reason", "a bad checkout")
    lab.ok("unfreeze", "1", "-y", "-r", "the run is lost")
    lab.ok("freeze", "1")
    lab.write("run.py", experiment())
    lab.run()
    assert "part of the record was lost" in lab.verify().text


@pytest.mark.parametrize("damage", ["was deleted", "was cut short"])
def test_a_copy_with_no_second_ledger_still_shows_damage(lab, tmp_path, damage):
    lab.decided(code=experiment("0.1"))
    shutil.copytree(lab.root, tmp_path / "copy")
    copy = Driver(tmp_path / "copy")
    copy.path = copy.root / lab.path.relative_to(lab.root)
    assert copy.label == "refuted"
    DAMAGE[damage](copy)
    assert (copy.label.split()[0], lab.label) == ("tampered", "refuted")
    assert copy("restore", "1").code == 1
    copy.ok("restore", "1", "-r", "lost")
    assert "part of the record was lost" in copy.ok("show", "1")


def test_a_workspace_made_anew_in_the_same_place_starts_clean(lab):
    lab.decided()
    shutil.rmtree(lab.root / "capsules")
    assert lab.decided().text.startswith("0001 verified:")


def test_entries_added_by_hand_make_no_plain_verified_of_a_refutation(lab):
    lab.decided(code=experiment("0.1"))
    chain = Chain.read(lab.path / "ledger.jsonl")
    _, frozen, _, ended, verdict = chain.entries
    chain = chain.extended([attrs.evolve(ended, outcome="verified"), attrs.evolve(verdict, status="verified")])
    lab.write("ledger.jsonl", chain.text)
    assert lab.label == "refuted"
    lab.write("ledger.jsonl", chain.extended([frozen]).text)
    lab.write("run.py", experiment())
    lab.run()
    assert lab.verify().text.startswith("0001 verified (qualified)")


def test_a_ledger_of_a_newer_format_asks_for_an_upgrade(lab):
    row = {"format": 3, "previous": ""}
    lab.new().write("ledger.jsonl", json.dumps({**row, "hash": files.digest(row)}))
    assert "Upgrade Capsule" in lab("show", "1").text


@given(st.lists(st.text(), min_size=1, max_size=4), st.data())
def test_a_ledger_round_trips_and_no_change_to_an_entry_goes_unseen(tmp_path_factory, reasons, data):
    chain = Chain().extended([Opened(id="0001"), *(Restored(problems=(each,), reason=each) for each in reasons)])
    file = tmp_path_factory.getbasetemp() / "ledger.jsonl"
    file.write_text(chain.text)
    assert Chain.read(file) == chain
    at = data.draw(st.sampled_from([at for at, letter in enumerate(chain.text) if letter.isalnum()]))
    file.write_text(chain.text[:at] + ("1" if chain.text[at] == "0" else "0") + chain.text[at + 1 :])
    assert Chain.read(file).damage
