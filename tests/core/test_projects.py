"""A folder's project, and ids that belong to the projects that stored them."""

import subprocess

import pytest

from capsule_core import Caller, Engine, UnknownCapsuleError, project_of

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
