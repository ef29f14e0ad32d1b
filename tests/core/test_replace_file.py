import pytest

from capsule_core.plugin import replace_file


def test_a_new_file_gets_the_mode_asked_for_and_an_old_one_keeps_its_own(tmp_path):
    replace_file(path := tmp_path / "settings.json", b"first", mode=0o600)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    replace_file(path, b"second\r\n", mode=0o600)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"second\r\n", 0o640)


def test_a_replacement_that_fails_leaves_no_draft(tmp_path):
    (folder := tmp_path / "parent/folder").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        replace_file(folder, b"data")
    assert list(folder.parent.iterdir()) == [folder]
