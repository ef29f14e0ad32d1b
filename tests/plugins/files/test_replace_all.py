import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Caller, Effect, PayloadError
from capsule_plugins.files.substitution import Substitution
from capsule_plugins.kit.document import LARGEST_FILE


@pytest.fixture
def replace(engine, workspace):
    def call(find, put, *paths, caller=None, **payload):
        return engine.call("replace", {"find": find, "put": put, "paths": paths, **payload}, caller=caller)

    return call


@pytest.fixture
def write(workspace):
    def files(contents):
        for name, content in contents.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    return files


def holding(word, workspace):
    return sorted(
        each.relative_to(workspace).as_posix() for each in workspace.rglob("*.*") if word in each.read_bytes()
    )


def test_the_shell_command_shows_the_changed_lines_and_leaves_what_git_ignores(capsule, workspace, write):
    subprocess.run(["git", "init", "-q"], check=True)
    write({".gitignore": "out\n", "out/a.js": "old\n", "a.sh": "x\nold older old\n", "src/b.md": "`old`"})
    (workspace / "a.sh").chmod(0o755)
    mode = (workspace / "a.sh").stat().st_mode
    done = capsule("replace", "--word", "old", "new", "--check", "git --version")
    assert done.stdout.startswith("Replaced 3 matches in 2 files:\na.sh\n2:new older new\nsrc/b.md\n1:`new`\nundo: ")
    assert "check: git --version" in done.stdout and (workspace / "out/a.js").read_text() == "old\n"
    assert (workspace / "a.sh").stat().st_mode == mode


@pytest.mark.parametrize(
    ("before", "find", "put", "options", "after"),
    [
        ("a.b axb", "a.b", r"\1&", "", r"\1& axb"),
        ("this.#id #idle", "#id", "#key", "word", "this.#key #idle"),
        ("id $id id$ éid id_ (id)", "id", "x", "word", "x $id id$ éid id_ (x)"),
        ("get getter gets", "get|getter", "x", "word regex", "x x gets"),
        ("é f(a, b)", r"f\((\w), (?P<second>\w)\)", r"g(\g<second>, \1)", "regex", "é g(b, a)"),
        ("a \r\n\r\nb\t\n", r"\s+$", "", "regex", "a\r\n\r\nb\n"),
        ("a\nb\n", "^", "# ", "regex", "# a\n# b\n"),
        ("a\nb\n", ".*", r"<\0>", "regex", "<a>\n<b>\n"),
        ("a\r\nb\r\nc\r\n", r"a\nb", r"x\ny\nz", "regex", "x\r\ny\r\nz\r\nc\r\n"),
        ("\ufeffa\r\nb\r\n", "a\n", "", "", "\ufeffb\r\n"),
        ("ab b", "(a)?b", r"[\1]", "regex", "[a] []"),
    ],
)
def test_only_the_matches_change(replace, write, workspace, before, find, put, options, after):
    write({"a.txt": before})
    replace(find, put, **dict.fromkeys(options.split(), True))
    assert (workspace / "a.txt").read_bytes() == after.encode()


TEXT = st.text("ab_ \n", max_size=12)


@given(TEXT, TEXT.filter(bool), TEXT, st.booleans())
def test_plain_text_is_replaced_as_python_does_whatever_the_line_endings(text, find, put, crlf):
    def saved(each):
        return each.replace("\n", "\r\n") if crlf and "\n" in text else each

    expected = saved(text.replace(find, put)), text.count(find)
    assert Substitution(find, put, regex=False, word=False).apply(saved(text)) == expected


def test_paths_lines_and_globs_narrow_it(replace, write, workspace):
    write({"a.txt": "x\n" * 5, **dict.fromkeys(["src/b.ts", "src/c.js", "src/d.py", "src/gen/e.ts", "f.ts"], "x\n")})
    replace("x", "y", "a.txt:1", "./a.txt:3-4")
    assert (workspace / "a.txt").read_text() == "y\nx\ny\ny\nx\n"
    replace("x", "z", "src", glob=["*.{ts,js}", "!gen/"])
    assert holding(b"z", workspace) == ["src/b.ts", "src/c.js"]


@pytest.mark.parametrize(
    ("call", "options", "cause"),
    [
        (("absent", "y"), {}, "no match for `absent` in 1 file"),
        ((r"x\d", "y"), {}, "needs --regex"),
        (("x", "x"), {}, "already"),
        (("x", "y", "b.txt"), {}, "does not exist"),
        (("x", "y", "a.txt:9"), {}, "has no line 9"),
        (("x", "y", ".."), {}, "outside the workspace"),
        (("(", "y"), {"regex": True}, "is invalid"),
        (("x", r"\1"), {"regex": True}, "does not have"),
        (("(x)", "$1"), {"regex": True}, r"Write \\1"),
        (("x", "y"), {"encoding": "nonsense"}, "nonsense"),
    ],
)
def test_a_call_that_changes_nothing_says_why(replace, write, workspace, call, options, cause):
    write({"a.txt": "x1\n"})
    with pytest.raises(PayloadError, match=cause):
        replace(*call, **options)
    assert (workspace / "a.txt").read_text() == "x1\n"


def test_no_file_with_a_match_is_left_in_silence(replace, write, workspace, engine):
    left = {
        "a.bin": "café\0",
        "latin.txt": "café".encode("cp1252"),
        "wide.txt": "café".encode("utf-16-le"),
        ".env": "NAME=café",
        "large.txt": "\n" * LARGEST_FILE + "café",
    }
    write({**left, "marked.txt": "café".encode("utf-16"), "other.bin": "\0", "unread.txt": "café", "kept.txt": "café"})
    barred = {Effect.READ: "unread.txt", Effect.WRITE: "kept.txt"}
    host = Caller(refusals=lambda effect, paths: {each: "no" for each in paths if each.endswith(barred[effect])})
    text = replace("café", "bar", caller=host).text
    assert set(re.findall(r"Left with a match, 1 file: (\S+)\. ", text)) == set(left)
    assert "1 file that the host does not let" in text and "Not searched: 1 file" in text
    assert not re.search("unread|kept|other.bin", text) and text.startswith("Replaced 1 match in 1 file")
    assert (workspace / "marked.txt").read_bytes() == "bar".encode("utf-16") and not holding(b"bar", workspace)
    with pytest.raises(PayloadError, match="does not write"):
        replace("café", "bar", "kept.txt", caller=host)
    assert "marked.txt" in engine.call("undo").text


def test_a_pre_approved_preview_does_not_tell_what_a_secret_holds(replace, write):
    write({".env": "KEY=hunter2", "a.py": f"KEY = 'ghp_{'aB3dE6gH9jK2' * 3}' # hunter2", "b.txt": "hunter"})
    answers = {
        replace(find, "x", regex=True, preview=True, caller=Caller(allowed=Effect.READ)).text
        for find in ("hunter2|r$", "hunter3|r$")
    }
    assert len(answers) == 1 and "Not searched: 2 files" in answers.pop()


def test_hundreds_of_files_are_one_transaction_with_a_bounded_answer(replace, write, workspace, engine):
    write({f"pkg/m{number:03}.txt": f"old {number}\nold\n" for number in range(200)})
    result = replace("old", "new", max_chars=1000)
    assert (
        len(result.text) < 1200 and f"more files; all changed lines: capsule expand {result.capsule_id}]" in result.text
    )
    assert engine.expand(result.capsule_id).count(b":new") == 400 and not holding(b"old", workspace)
    assert "and 180 more files" in engine.call("undo").text
    assert len(holding(b"old", workspace)) == len([*workspace.glob("pkg/*")]) == 200
