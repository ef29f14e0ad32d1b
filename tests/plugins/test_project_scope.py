"""A model reaches its own project's notes, index, jobs, undo records and code index, from any of its worktrees."""

import shutil
import subprocess
from pathlib import Path

import pytest

from capsule_core import Caller, PayloadError, UnknownCapsuleError, project_of


@pytest.fixture
def folders(private_world, need):
    """A repository, a worktree inside it, and another project."""
    main, other = private_world.resolve() / "main", private_world.resolve() / "other"
    main.mkdir(), other.mkdir()
    (main / "guide.md").write_text("The quokka sleeps.\n")
    for command in ("init -q", "add .", "commit -qm first", "worktree add -q trees/side"):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"]
        subprocess.run([need("git"), *identity, *command.split()], cwd=main, check=True)
    return main, main / "trees/side", other


@pytest.fixture
def model(engine):
    def call(cwd, action, project=None, **payload):
        return engine.call(action, payload, caller=Caller(cwd=cwd, project=project or project_of(cwd)))

    return call


def hits(result):
    return result.data["results"][0]["hits"]


def test_notes_and_indexed_output_follow_the_project_and_not_the_folder(folders, model):
    main, side, other = folders
    model(side, "remember", content="wombats dig")
    model(main, "batch", commands=["echo wombats climb"])
    assert len(hits(model(main, "search", query="wombats"))) == len(hits(model(side, "search", query="wombats"))) == 2
    assert hits(model(other, "search", query="wombats")) == []
    assert hits(model(main, "search", project=other, query="wombats")) == [], "changing folder gains nothing"
    assert model(main, "remember", project=other, operation="list").text == "No notes."


def test_a_hit_names_the_file_in_the_callers_own_checkout(folders, model):
    main, side, _ = folders
    model(main, "index", path="guide.md")
    (hit,) = hits(model(side, "search", query="quokka"))
    assert (hit["path"], hit["source"], hit["stale"]) == (str(side / "guide.md"), "guide.md", False)
    (side / "guide.md").write_text("The quokka wakes.\n")
    assert hits(model(side, "search", query="quokka"))[0]["stale"]
    model(side, "index", path="guide.md")
    for folder, verb in ((main, "sleeps"), (side, "wakes")):
        assert [hit["snippet"] for hit in hits(model(folder, "search", query="quokka"))] == [f"The quokka {verb}."]


def test_another_projects_job_and_edit_are_unknown_but_a_person_reaches_them(folders, model, engine):
    main, side, other = folders
    job = model(main, "execute", code="print(6 * 7)", background=True).data["job_id"]
    edit = model(main, "file", operation="edit", path="guide.md", ops=[["d", "quokka"]]).data["transaction_id"]
    undo = {"operation": "undo", "transaction_id": edit, "confirm": True, "allow_outside_root": True}
    for action, payload in (("execute", {"job_id": job}), ("execute", {"job_id": job, "cancel": True}), ("file", undo)):
        with pytest.raises(PayloadError, match=r"There is no (job|transaction)"):
            model(other, action, **payload)
    assert model(side, "execute", job_id=job).text.startswith("42")
    assert engine.call("execute", {"job_id": job}, caller=Caller(cwd=other)).text.startswith("42")
    engine.call("file", undo, caller=Caller(cwd=other))
    assert "quokka" in (main / "guide.md").read_text()


def test_a_models_purge_and_gc_leave_other_projects_whole(folders, model):
    main, _, other = folders
    made = {}
    for folder in (main, other):
        model(folder, "remember", content=f"note of {folder.name}")
        edit = model(folder, "file", operation="edit", path="a.py", create=True, ops=[["e", "x = 1"]])
        job = model(folder, "execute", code="print(1)", background=True).data["job_id"]
        model(folder, "execute", job_id=job), model(folder, "project", operation="scan")
        made[folder] = job, edit.data["transaction_id"]
    assert model(other, "project", operation="gc", max_projects=0).data["removed"] == 1
    model(other, "project", operation="scan")
    for scope in ("index", "jobs", "projects", "capsules"):
        model(other, "purge", scope=scope, confirm=True)
    assert model(other, "remember", operation="list").text == "No notes."
    assert model(other, "project", operation="status").data["state"] == "absent"
    with pytest.raises(PayloadError, match="There is no job"):
        model(other, "execute", job_id=made[other][0])
    assert "note of main" in model(main, "remember", operation="list").text
    assert model(main, "project", operation="status").data["state"] == "fresh"
    assert model(main, "execute", job_id=made[main][0]).exit_code == 0
    assert "Undid" in model(main, "file", operation="undo", transaction_id=made[main][1], confirm=True).text


@pytest.mark.parametrize("checkout", [0, 1], ids=["main", "worktree"])
def test_an_index_of_1_0_0_joins_its_project_whole(folders, private_world, model, engine, checkout):
    shutil.unpack_archive(Path(__file__).parents[1] / "release/format-1.zip", private_world)
    (old,) = engine.state.path.glob("knowledge/index-*.db")
    old.rename(old.with_name(f"index-{engine.state.fingerprint('project', str(folders[checkout]))}.db"))
    main, _, other = folders
    model(main, "remember", content="Refunds need a receipt")
    found = hits(model(main, "search", query="refunsd"))
    assert len(found) == 2 and "kept in cents" in model(main, "remember", operation="list").text
    (document,) = (hit["capsule_id"] for hit in found if hit["kind"] != "memory")
    assert "within fourteen days" in model(main, "expand", capsule_id=document).text
    assert len(list(engine.state.path.glob("knowledge/index-*.db"))) == 1
    with pytest.raises(UnknownCapsuleError, match=document):
        model(other, "expand", capsule_id=document)
