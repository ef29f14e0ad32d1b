"""Every later version must open what 1.0.0 wrote, which format-1.zip holds. Never write that file again."""

import shutil
from pathlib import Path

import pytest

from capsule_core import Caller, Engine
from capsule_core.plugin import CacheSettings, Origin
from tests.plugins.research.cli_driver import Driver

FIRST, SECOND = "cap_14326d6fe690ca6b", "cap_f9cffb24b6692a51"
PART, PINNED_WHOLE = "cap_33d0f3bfc9b17dac", "cap_62a28eab455317c7"


@pytest.fixture
def engine(private_world):
    """The old state, as if its project had always been here: an index is named after its project's path."""
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), private_world)
    engine = Engine(private_world / "state")
    name = engine.state.fingerprint("project", str((private_world / "shop").resolve()))
    for pattern in ("knowledge/index-*.db", "projects/*.sqlite"):
        (file,) = engine.state.path.glob(pattern)
        file.rename(file.with_name(Path(pattern).name.replace("*", name)))
    yield engine
    assert not (engine.state.path / "errors.log").exists()


@pytest.fixture
def call(engine, private_world):
    return lambda action, **payload: engine.call(action, payload, caller=Caller(cwd=private_world / "shop"))


def test_the_key_gives_the_same_fingerprints(engine):
    assert engine.state.fingerprint("project", "shop") == "259b014f0a05cf4eca2ae79d19918e4b"


def test_the_store_keeps_its_bytes_origins_references_and_pins(engine):
    assert engine.expand(FIRST) == b"first run\r\n\xff\x00"
    assert engine.store.origins(SECOND) == [Origin("output", "job", FIRST)]
    assert engine.store.origins(engine.store.put(b"third run", series="job"))[0].predecessor == SECOND
    assert engine.store.collect(CacheSettings(max_entries=0, min_recent=0)) >= 3
    assert (engine.expand(PINNED_WHOLE), engine.expand(PART)) == (b"a whole\n", b"a part\n")


def test_the_search_index_keeps_its_documents_and_notes(call):
    assert "within fourteen days" in call("search", query="refunds").text
    assert "kept in cents" in call("search", query="prices").text


def test_the_project_index_is_read_and_not_just_built_again(call):
    assert call("project", operation="status").data["indexed"] == 2
    assert call("project", operation="query", query="gross_price").data["spans"][0] == ["prices.py", 1, 5]


def test_the_research_capsule_keeps_its_verdict_and_its_seal(engine, private_world):
    lab = Driver(private_world / "research")
    lab.path = lab.root / "capsules/0001-trial"
    assert lab.label == "verified"
    assert lab.verify().code == 0
    lab.write("prereg.toml", lab.read("prereg.toml").replace("0.5", "0.1"))
    assert lab.verify().code != 0
