from capsule_plugins.kit.formatting import counted, printable


def test_only_one_thing_is_singular():
    assert [counted(n, "entry", "entries") for n in (0, 1, 1200)] == ["0 entries", "1 entry", "1,200 entries"]
    assert counted(2, "file") == "2 files"


def test_text_cannot_drive_the_terminal():
    assert printable("a\x1b[2J\tb\r\n\u202eç") == "a\ufffd[2J\tb\n\ufffdç"
