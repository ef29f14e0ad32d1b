import pytest

from capsule_core import Caller, Effect, Engine, PayloadError, hookimpl
from capsule_plugins.kit.workspace import (
    RefusedPathError,
    display_path,
    read_refusal,
    resolve_path,
    workspace_root,
)


@pytest.fixture
def outside(workspace):
    path = workspace.parent / "outside.txt"
    path.write_text("private")
    (workspace / "link").symlink_to(path)
    (workspace / "up").symlink_to(workspace.parent)
    return path


@pytest.fixture
def confined(workspace):
    return Caller(cwd=workspace, allowed=Effect.READ)


@pytest.mark.parametrize("path", ["../outside.txt", "link", "up/outside.txt", "up/new.txt", "gone/../link", "~/x"])
def test_a_path_that_leaves_the_workspace_is_refused_by_default(engine, outside, path):
    with pytest.raises(RefusedPathError, match="outside the workspace"):
        resolve_path(path, engine, Caller())


def test_a_sibling_whose_name_starts_alike_is_outside(engine, workspace):
    with pytest.raises(RefusedPathError):
        resolve_path(f"{workspace}-old/a.py", engine, Caller())


@pytest.mark.parametrize("path", ["loop", "loop/../link", "gone/../loop/../link"])
def test_a_loop_of_links_does_not_hide_the_links_after_it(engine, workspace, outside, path):
    (workspace / "loop").symlink_to("loop")
    with pytest.raises(RefusedPathError):
        resolve_path(path, engine, Caller())


def test_links_inside_resolve_and_the_workspace_may_itself_be_a_link(engine, workspace):
    (workspace / "alias").symlink_to("real.py")
    (workspace.parent / "door").symlink_to(workspace)
    caller = Caller(cwd=workspace.parent / "door")
    assert resolve_path("alias", engine, caller) == workspace / "real.py"
    assert resolve_path("~draft", engine, caller) == workspace / "~draft"


def test_an_approved_call_may_widen_its_workspace(engine, workspace, outside):
    assert resolve_path("link", engine, Caller(), allow_outside_root=True) == outside
    assert resolve_path("outside.txt", engine, Caller(), root="..") == outside


@pytest.mark.parametrize("widening", [{"root": ".."}, {"root": "up"}, {"allow_outside_root": True}])
def test_a_confined_call_cannot_widen_its_workspace(engine, outside, confined, widening):
    with pytest.raises(RefusedPathError, match="stays inside"):
        resolve_path(outside, engine, confined, **widening)


def test_a_confined_call_may_narrow_its_workspace(workspace, confined):
    (workspace / "src").mkdir()
    assert workspace_root(confined, "src") == workspace / "src"


@pytest.mark.parametrize("path", [".env", "notes.txt", "prod.env"])
def test_only_a_confined_call_is_kept_from_secrets_under_any_name(engine, workspace, confined, path):
    (workspace / "notes.txt").symlink_to(".env")
    (workspace / "prod.env").symlink_to("values")
    with pytest.raises(RefusedPathError, match="never-store"):
        resolve_path(path, engine, confined)
    assert resolve_path(path, engine, Caller()).parent == workspace


def test_a_confined_call_obeys_the_rules_of_its_host(workspace, confined):
    class Rules:
        @hookimpl
        def capsule_read_denied(self, path):
            return "Read(./private.txt)" if path.name == "private.txt" else None

    engine = Engine(plugins=[Rules()], installed_plugins=False)
    with pytest.raises(RefusedPathError, match=r"denied by Read\(./private.txt\)"):
        resolve_path("private.txt", engine, confined)
    assert read_refusal(workspace / "public.txt", engine, confined) is None


def test_a_confined_call_cannot_read_state_that_lies_in_its_workspace(workspace, confined):
    with pytest.raises(RefusedPathError, match="private state"):
        resolve_path("state/key", Engine(workspace / "state", installed_plugins=False), confined)


def test_bad_roots_and_paths_are_named(engine, workspace):
    with pytest.raises(PayloadError, match="not a folder"):
        workspace_root(Caller(), "nowhere")
    with pytest.raises(PayloadError, match="not a valid path"):
        resolve_path("a\0b", engine, Caller())


def test_paths_are_displayed_from_the_root_where_they_can_be(workspace, outside):
    assert display_path(workspace / "src/a.py", workspace) == "src/a.py"
    assert display_path(outside, workspace) == str(outside)
