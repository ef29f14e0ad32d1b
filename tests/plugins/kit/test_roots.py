import os

from capsule_plugins.kit.roots import spelled_as_on_disk


def test_a_path_takes_the_listed_case_only_where_the_volume_ignores_case(workspace, monkeypatch):
    (workspace / "Docs").mkdir()
    (workspace / "Docs/ReadMe.md").touch()
    typed = workspace / "DOCS/readme.MD"
    if not typed.exists():
        assert spelled_as_on_disk(typed) == typed
        present = {str(path).casefold() for path in workspace.rglob("*")}
        monkeypatch.setattr(os.path, "lexists", lambda path: str(path).casefold() in present)
    assert str(spelled_as_on_disk(typed)) == str(workspace / "Docs/ReadMe.md")
    assert str(spelled_as_on_disk(workspace / "docs/New.md")) == str(workspace / "Docs/New.md")
