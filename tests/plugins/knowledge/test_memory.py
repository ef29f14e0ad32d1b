import subprocess

import pytest

from capsule_core import Caller, Engine, PayloadError, UnknownCapsuleError


def listed(engine, caller=None, **fields):
    return [
        note["content"]
        for note in engine.call("remember", {"operation": "list", **fields}, caller=caller).data["notes"]
    ]


def test_a_note_outlives_its_engine_and_is_listed_found_and_expanded(engine, hits):
    note = "Releases are cut\r\nfrom main'); --"
    capsule_id = Engine(engine.state.path).call("remember", {"content": note, "tag": "Decision"}).capsule_id
    engine.call("remember", "Tests run nightly"), engine.call("remember", "Tests run nightly")
    assert listed(engine) == ["Tests run nightly", note]
    assert listed(engine, tag="decision") == [note]
    assert "1 older note not shown" in engine.call("remember", {"operation": "list", "limit": 1}).text
    assert hits("release")[0]["capsule_id"] == capsule_id
    assert engine.expand(capsule_id) == note.encode()


def test_memory_belongs_to_a_project_from_any_of_its_folders(engine, workspace, hits, tmp_path, need):
    subprocess.run([need("git"), "init", "-q", workspace], check=True)
    for folder in (workspace / "sub/.git", tmp_path / "other"):
        folder.mkdir(parents=True)
    engine.call("remember", "quokka")
    assert listed(engine, Caller(cwd=workspace / "sub")) == ["quokka"]
    assert listed(engine, Caller(cwd=tmp_path / "other")) == hits("quokka", Caller(cwd=tmp_path / "other")) == []


def test_a_title_replaces_and_says_what_it_replaced(engine, workspace):
    old = engine.call("remember", {"content": "port 80", "title": "Port"}).capsule_id
    assert f"in place of {old}" in engine.call("remember", {"content": "port 8080", "title": "port"}).text
    assert listed(engine) == ["port 8080"]


@pytest.mark.parametrize("by", ["id", "tag", "title"])
def test_forgetting_leaves_no_copy(engine, hits, files_holding, by):
    engine.call("remember", "another note")
    capsule_id = engine.call("remember", {"content": "zanzibar", "tag": "trip", "title": "plan"}).capsule_id
    assert files_holding("zanzibar")
    engine.call("remember", {"operation": "forget", by: {"id": capsule_id, "tag": "trip", "title": "plan"}[by].upper()})
    assert listed(engine) == ["another note"]
    assert hits("zanzibar") == files_holding("zanzibar") == []
    with pytest.raises(UnknownCapsuleError):
        engine.expand(capsule_id)


def test_forgetting_spares_an_output_with_the_same_bytes(engine, workspace):
    capsule_id = engine.store.put(b"same bytes")
    engine.call("remember", "same bytes")
    engine.call("remember", {"operation": "forget", "id": capsule_id})
    assert engine.expand(capsule_id) == b"same bytes"


def test_a_full_memory_refuses_and_drops_nothing(engine, workspace, monkeypatch):
    monkeypatch.setenv("CAPSULE_INDEX_MAX_NOTES", "2")
    engine.call("remember", "one"), engine.call("remember", "two")
    with pytest.raises(PayloadError, match=r"memory is full.*Forget one"):
        engine.call("remember", "three")
    assert listed(engine) == ["two", "one"]


@pytest.mark.parametrize(
    "payload, cause",
    [
        ({}, "give the note"),
        ({"content": "x" * 8001}, "8,000 characters"),
        ({"operation": "forget"}, "needs an id"),
        ({"operation": "forget", "id": "cap_0123456789abcdef"}, "nothing was forgotten"),
        ({"content": "-----BEGIN PRIVATE KEY-----\n" + "QUJD" * 16}, "private key"),
    ],
)
def test_a_bad_call_names_its_cause(engine, workspace, payload, cause):
    with pytest.raises(PayloadError, match=cause):
        engine.call("remember", payload)
