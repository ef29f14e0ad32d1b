"""A folder's project, and ids that belong to the projects that stored them."""

import os
import subprocess

import pytest

from capsule_core import Caller, Engine, PayloadError, UnknownCapsuleError, project_of
from capsule_core.plugin import CacheSettings, State
from tests.core.samples import PAD, OmitSteps

PASSING = "".join(f"tests/test_shop.py::test_price_{n} PASSED [{n:3}%]\n" for n in range(100))


def git(folder, *args):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path):
    (main := tmp_path / "main" / "src").mkdir(parents=True)
    git(main.parent, "init")
    git(main.parent, "commit", "--allow-empty", "-m", "start")
    git(main.parent, "worktree", "add", "../side")
    return main.parent.resolve()


def test_subfolders_worktrees_and_links_give_the_main_checkout(repository, tmp_path):
    (tmp_path / "link").symlink_to(repository / "src")
    folders = [repository, repository / "src", repository / "gone", tmp_path / "side", tmp_path / "link"]
    assert {project_of(folder) for folder in folders} == {repository}


@pytest.mark.parametrize("target", [".git", ".git/worktrees/side", "nowhere", "\0"])
def test_a_git_file_that_the_repository_does_not_confirm_is_not_believed(repository, tmp_path, target):
    (stranger := tmp_path / "stranger").mkdir()
    (stranger / ".git").write_text(f"gitdir: {repository}/{target}\n")
    assert project_of(stranger) == stranger.resolve()


def test_an_id_is_unknown_to_another_project_until_that_stores_the_same_bytes(tmp_path):
    engine, one, other = Engine(tmp_path / "state"), tmp_path / "one", tmp_path / "other"
    capsule_id = engine.reduce(PASSING, command="pytest -v", cwd=one).capsule_id

    def expand(project):
        return engine.call("expand", capsule_id, caller=Caller(project=project)).text

    assert "test_price_7 " in expand(one)
    assert "test_price_7 " in expand(None)
    with pytest.raises(UnknownCapsuleError):
        expand(other)
    engine.reduce(PASSING, command="pytest -v", cwd=one, project=other)
    assert "test_price_7 " in expand(other)


@pytest.fixture
def two(core, tmp_path):
    return core.within(tmp_path / "one"), core.within(tmp_path / "other")


def test_a_series_skips_the_versions_of_other_projects(two):
    one, other = two
    first, foreign = one.store.put(b"1", series="s"), other.store.put(b"2", series="s")
    assert one.store.origins(one.store.put(b"3", series="s"))[0].predecessor == first
    assert (one.store.origins(foreign), other.store.origins(foreign)[0].predecessor) == ([], None)


def test_an_excerpt_cannot_name_another_projects_id(two):
    one, other = two
    excerpt = "".join(f"{number}\t    line = {number}\n" for number in range(1, 200))
    foreign = other.store.put(b"theirs")
    assert other.reduce(excerpt, tool="read", stored_as=foreign).capsule_id == foreign
    assert one.reduce(excerpt, tool="read", stored_as=foreign).capsule_id is None


def test_an_agents_purge_and_doctor_keep_to_its_project(core, two):
    one, other = two
    own, shared, foreign = one.store.put(b"own"), one.store.put(b"shared"), other.store.put(b"foreign")
    other.store.put(b"shared")
    core.state.log_error("test", OSError("/other/plans.txt"))
    agent = Caller(project=one.project)
    report = core.call("doctor", caller=agent).text
    assert (": 2 capsules" in report, "plans.txt" in report) == (True, False)
    with pytest.raises(UnknownCapsuleError):
        core.call("purge", {"capsule_id": foreign, "confirm": True}, caller=agent)
    assert "Kept" in core.call("purge", {"scope": "all", "confirm": True}, caller=agent).text
    assert (one.store.sizes(), set(other.store.sizes())) == ({}, {shared, foreign})
    assert own not in core.store.sizes()
    assert (core.state.path / "errors.log").exists()


def test_an_agent_cannot_list_another_projects_filters(core, two):
    one, other = two
    with pytest.raises(PayloadError, match="another project"):
        core.call("filters", {"project": str(other.project)}, caller=Caller(cwd=one.project, project=one.project))


def test_a_sandboxs_spool_carries_the_project(make_engine, monkeypatch, tmp_path):
    engine = make_engine(OmitSteps())
    one, other = engine.within(tmp_path / "one"), engine.within(tmp_path / "other")
    with monkeypatch.context() as sandbox:
        sandbox.setattr(State, "read_only", True)
        capsule_id = one.reduce(PAD, command="job").capsule_id
        assert one.expand(capsule_id) == PAD.encode()
        with pytest.raises(UnknownCapsuleError):
            other.expand(capsule_id)
    with pytest.raises(UnknownCapsuleError):
        other.expand(capsule_id)
    assert list(one.store.sizes()) == [capsule_id]


def test_claims_outlive_the_catalogue_but_not_their_capsules(core, two):
    one, _ = two
    kept, collected = one.store.put(b"kept"), one.store.put(b"collected")
    core.state.remove_database("capsules/catalogue.db")
    assert one.expand(kept) == b"kept"
    one.store.put(b"kept")
    for claim in core.state.path.glob("claims-1/*/*"):
        os.utime(claim, (0, 0))
    core.store.collect(CacheSettings(max_entries=1, min_recent=1))
    assert [one.store.reaches(each) for each in (kept, collected)] == [True, False]


def test_neither_an_empty_marker_nor_a_home_under_git_joins_folders_into_one_project(private_world):
    home, temporary = private_world.resolve() / "home", private_world.resolve() / "tmp"
    (home / ".git").mkdir(), (home / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (temporary / "a/.git").mkdir(parents=True), (temporary / ".git").touch()
    for folder in (home / "notes", temporary / "a/b"):
        assert project_of(folder) == folder
