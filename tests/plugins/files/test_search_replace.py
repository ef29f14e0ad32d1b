import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Caller, CapsuleError, Effect, PayloadError
from capsule_plugins.files import blocks, matching
from tests.conftest import SCRIPTS
from tests.plugins.files.conftest import block

TWICE = "def f(x):\n    return x\n\n\ndef g(x):\n    return x\n"


@pytest.fixture
def edit(engine, workspace):
    return lambda text, caller=None, **payload: engine.call("edit", {"text": text, **payload}, caller=caller)


def test_several_files_change_and_are_checked_in_one_shell_command(capsule, workspace):
    (workspace / "a.py").write_text(TWICE)
    text = "a.py\n" + block("def g(x):", "def g(y):") + block("", "z = 1") + "\nnew/b.txt\n" + block("", "one\ntwo")
    checks = ["--check", """[[ "$WHO" == 'a b' ]] && tail -1 a.py""", "--check", "exit 3", "--check", "touch never"]
    done = capsule("edit", *checks, input=text, env={**os.environ, "WHO": "a b"})
    assert re.sub(r"tx_\w+", "TX", done.stdout).splitlines() == [
        "a.py: +2 -1 at 5,7",
        "new/b.txt: created, +2",
        "undo: capsule undo TX",
        f"check: {checks[1]}",
        "z = 1",
        "[exit 0]",
        "check: exit 3",
        "[exit 3]",
        "check: touch never [skipped]",
    ]
    assert done.returncode == 3 and (workspace / "new/b.txt").read_text() == "one\ntwo\n"
    assert "new/b.txt: deleted" in capsule("undo").stdout
    assert (workspace / "a.py").read_text() == TWICE and not (workspace / "new").exists()


def test_the_path_can_be_an_argument_and_a_bare_string_is_the_text(capsule, engine, workspace):
    assert capsule("edit", "[id].json", input=block("", '{"path": 1}')).returncode == 0
    engine.call("edit", "[id].json\n" + block('{"path": 1}', '{"text": 2}'))
    assert (workspace / "[id].json").read_text() == '{"text": 2}\n'


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("make", ["pipe", "openpty"])
def test_a_stdin_that_stays_open_and_silent_is_not_waited_for(workspace, make):
    ends = getattr(os, make)()
    done = subprocess.run(
        [SCRIPTS / "capsule", "edit"], stdin=ends[make == "openpty"], capture_output=True, timeout=60, check=False
    )
    for end in ends:
        os.close(end)
    assert done.returncode == 2 and b"Nothing came on stdin" in done.stderr


def test_every_failing_block_is_reported_with_true_line_numbers_and_nothing_is_written(edit, workspace):
    (workspace / "a.py").write_text(TWICE)
    (workspace / "b.py").write_text("import os\n\nlimit = compute(10, 20)\n")
    text = "a.py\n" + block("def f(x):", "# One.\n# Two.\ndef f(x):") + block("    return x", "    pass")
    text += (
        "b.py\n" + block("limit = compute(10, 30)", "") + block("nothing of the kind", "") + "c.py\n" + block("x", "y")
    )
    with pytest.raises(PayloadError) as refusal:
        edit(text)
    for part in (
        "a.py, block 2: the old text stands more than once (lines 2, 6)",
        "\n5:def g(x):\n6:    return x\n",
        "b.py, block 3: the old text is not in the file",
        "\n3:limit = compute(10, 20)\n",
        "b.py, block 4: the old text is not in the file. Nothing there is like it.",
        "c.py does not exist",
    ):
        assert part in str(refusal.value)
    assert (workspace / "a.py").read_text() == TWICE


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("x = 1\n  x = 1 # y\n", "x = 1", "x = 2", "x = 2\n  x = 1 # y\n"),
        ("max = 10\nf(x = 1)\n", "x = 1", "x = 2", "max = 10\nf(x = 2)\n"),
        ("a\nb\nc\n", "b", "", "a\nc\n"),
        ("a\nb", "b", "c\nd", "a\nc\nd"),
        ("a", "", "b", "a\nb\n"),
        ("\ufeffa\r\nb\r\n", "a\nb", "a\nx\nb", "\ufeffa\r\nx\r\nb\r\n"),
        ("a\r\n", "", "b", "a\r\nb\r\n"),
        ("a\rb\r", "b", "c\nd", "a\rc\rd\r"),
    ],
)
def test_a_block_changes_only_what_it_names(edit, workspace, before, old, new, after):
    (workspace / "a.txt").write_bytes(before.encode())
    edit("a.txt\n" + block(old, new))
    assert (workspace / "a.txt").read_bytes() == after.encode()


def test_text_with_a_divider_of_its_own_is_refused_and_the_markers_that_are_advised_work(edit, workspace):
    (workspace / "a.rst").write_text("Install\n=======\n")
    with pytest.raises(PayloadError, match="any could divide it") as refusal:
        edit("a.rst\n" + block("Install\n=======", "Upgrading\n========="))
    width = len(re.search("use (<+) SEARCH", str(refusal.value))[1])
    edit("a.rst\n" + block("Install\n=======", "Upgrading\n=========", width))
    assert (workspace / "a.rst").read_text() == "Upgrading\n=========\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (block("a", "b"), "has no path"),
        ("a.txt\n<<<<<<< SEARCH\na\n=======\nb\n", "does not end"),
        ("a.txt\n<<<<<<< SEARCH\na\n>>>>>>> REPLACE\n", "has no line ======="),
        ("a.txt\n<<<<<<< SEARCH\na\n=======\n" + block("c", "d"), "before the SEARCH at line 5"),
        ("a.txt\n" + block("", "x\n>>>>>>> REPLACE\ny"), "outside a block"),
        ("a.txt\n  <<<<<<< SEARCH\n", "is indented"),
        ("Now add this:\n" + block("", "b"), "not a bare path"),
        ("a.txt\nb.txt\n" + block("", "b"), "has no block after it"),
        ("../out.txt\n" + block("", "b"), "outside the workspace"),
    ],
)
def test_a_text_that_is_not_plain_is_refused_with_the_cause(edit, workspace, text, cause):
    with pytest.raises(PayloadError, match=cause):
        edit(text)
    assert not list(workspace.iterdir())


LINES = st.lists(st.sampled_from(["a", " b", "", "=======", "<<<<<<< SEARCH", ">>>>>>> REPLACE", "c.py"]), max_size=4)


@given(LINES, LINES, st.sampled_from(["\n", "\r\n"]))
def test_longer_markers_carry_any_text(old, new, ending):
    text = ending.join(["a.py", "<" * 9 + " SEARCH", *old, "=" * 9, *new, ">" * 9 + " REPLACE"])
    assert blocks.parse(text) == [blocks.Block(1, "a.py", old, new)]


@given(st.integers(0, 5), st.integers(1, 3), LINES, st.sampled_from(["\n", "\r\n"]))
def test_a_block_is_a_slice_assignment(first, size, new, ending):
    lines = [f"line {number}" for number in range(8)]
    text, faults = matching.apply(ending.join([*lines, ""]), [blocks.Block(1, "a", lines[first : first + size], new)])
    lines[first : first + size] = new
    assert (text, faults) == (ending.join([*lines, ""]), [])


def test_a_preview_needs_no_right_to_write_and_runs_nothing(edit, workspace):
    (workspace / "a.py").write_text("x = 1\n")
    text, reader = "a.py\n" + block("x = 1", "x = ("), Caller(allowed=Effect.READ)
    shown = edit(text, reader, preview=True, check="touch ran").text
    assert "-x = 1\n+x = (\na.py no longer parses" in shown
    with pytest.raises(PayloadError, match="needs write rights"):
        edit(text, reader)
    assert [*workspace.iterdir()] == [workspace / "a.py"] and (workspace / "a.py").read_text() == "x = 1\n"


def test_the_host_is_asked_about_each_path_and_check(edit, workspace):
    host = Caller(refusals=lambda effect, targets: {each: "no" for each in targets if "kept" in each})
    with pytest.raises(PayloadError, match=r"kept\.txt"):
        edit("a.txt\n" + block("", "a") + "kept.txt\n" + block("", "b"), host)
    result = edit("a.txt\n" + block("", "a"), host, check="touch kept")
    assert "[not run: " in result.text and result.exit_code == 1 and [*workspace.iterdir()] == [workspace / "a.txt"]


@pytest.mark.parametrize("name", ["edit", "replace", "undo"])
def test_a_flow_makes_no_edit(engine, workspace, name):
    payload = {"edit": {"text": "a\n" + block("", "a")}, "replace": {"find": "a", "put": "b"}, "undo": {}}[name]
    with pytest.raises(PayloadError, match="makes no edits"):
        engine.call("flow", {"steps": [{"id": "a", "action": name, "payload": payload}]})


def test_a_secret_is_edited_but_neither_stored_nor_quoted(edit, engine, workspace):
    (workspace / ".env").write_text("DEBUG=0\nKEY=hunter2\n")
    with pytest.raises(PayloadError, match="Closest") as refusal:
        edit(".env\n" + block("DEBUG=2", "DEBUG=1"))
    answer = edit(".env\n" + block("DEBUG=0", "DEBUG=1")).text
    assert "hunter2" not in str(refusal.value) and "no undo" in answer and "capsule undo" not in answer
    assert engine.store.usage().entries == 0


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a.js", "let a = f(1);"),
        ("a.ts", "let a: number = f(1);"),
        ("a.tsx", "let a = <b>{f(1)}</b>;"),
        ("a.go", "var a = f(1)"),
        ("a.rs", "const A: u8 = f(1);"),
        ("A.java", "class A { int a = f(1); }"),
        ("a.c", "int a = f(1);"),
        ("a.cpp", "auto a = f(1);"),
    ],
)
def test_broken_syntax_is_reported_with_its_line_and_only_once(edit, workspace, name, line):
    (workspace / name).write_text(f"// One.\n{line}\n")
    assert "parse" not in edit(f"{name}\n" + block("f(1)", "f(2)")).text
    broken = edit(f"{name}\n" + block("f(2)", "f(2))")).text
    assert f"{name} no longer parses: syntax error near line 2\n2:{line.replace('1)', '2))')}\n" in broken
    assert "parse" not in edit(f"{name}\n" + block("// One.", "// One.\n// Two.")).text


def test_one_more_macro_that_the_grammar_cannot_read_is_no_alarm_but_a_lost_bracket_is(edit, workspace):
    function = "void f(__unused int a, __unused short b) {}"
    (workspace / "a.c").write_text(f"{function}\n")
    assert "parse" not in edit("a.c\n" + block("", function)).text
    assert "near line 3" in edit("a.c\n" + block("", "int g = h(1));")).text


def test_without_the_grammars_an_edit_says_nothing_of_syntax(edit, workspace, monkeypatch, engine):
    monkeypatch.setitem(sys.modules, "tree_sitter_go", None)
    (workspace / "a.js").write_text("f(1)\n")
    assert "parse" not in edit("a.js\n" + block("f(1)", "f(1")).text
    assert not engine.state.read("errors.log")


def test_undo_walks_back_through_the_edits_and_can_be_redone(edit, engine, workspace):
    for line in "abc":
        edit("a.txt\n" + block("", line))
    assert "-c" in engine.call("undo", {"preview": True}).text
    engine.call("undo")
    redo = engine.call("undo").text.split()[-1]
    assert (workspace / "a.txt").read_text() == "a\n"
    engine.call("undo", redo)
    assert (workspace / "a.txt").read_text() == "a\nb\n"
    engine.call("undo")
    (workspace / "a.txt").write_text("by hand\n")
    with pytest.raises(CapsuleError, match="has changed since"):
        engine.call("undo")


def test_undo_keeps_to_its_own_work_tree_and_works_from_any_folder_of_it(edit, engine, workspace):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in ("init -q", "commit -q --allow-empty -m a", "worktree add -q ../other"):
        subprocess.run([*git, *words.split()], check=True)
    other = Caller(cwd=workspace.parent / "other")
    with pytest.raises(PayloadError, match="no edit here"):
        engine.call("undo")
    edit("a.txt\n" + block("", "a"))
    edit("b.txt\n" + block("", "b"), other)
    (workspace / "sub").mkdir()
    engine.call("undo", caller=Caller(cwd=workspace / "sub"))
    assert not (workspace / "a.txt").exists() and (other.cwd / "b.txt").exists()


def test_before_tells_old_failures_from_new_ones(edit, workspace):
    (workspace / "a.txt").write_text("old\n")
    checks = ["echo took $RANDOM ms", "cat a.txt", "echo 1 failed; exit 1"]
    result = edit("a.txt\n" + block("old", "new"), None, check=checks, before=True)
    assert re.sub(r"took \d+", "took N", result.text).splitlines()[3:] == [
        *("took N ms", "[exit 0]", "before the edit: the same"),
        *("check: cat a.txt", "before the edit:", "old", "[exit 0]", "after the edit:", "new", "[exit 0]"),
        *("check: echo 1 failed; exit 1", "1 failed", "[exit 1]", "before the edit: the same"),
    ]
    with pytest.raises(PayloadError, match="Nothing was written"):
        edit("a.txt\n" + block("absent", "new"), None, check="touch ran", before=True)
    assert result.exit_code == 1 and not (workspace / "ran").exists()


def test_before_runs_an_edits_new_tests_on_the_old_code(edit, engine, workspace):
    (workspace / "a.txt").write_text("old\n")
    text = "a.txt\n" + block("old", "new") + "tests/check.sh\n" + block("", "grep new a.txt")
    result = edit(text, None, check="sh tests/check.sh", before=True)
    assert (
        result.text.endswith("the old code with the new tests:\n[exit 1]\nafter the edit:\nnew\n[exit 0]")
        and not result.exit_code
    )
    for transaction in reversed(re.findall(r"capsule undo (tx_\w+)", result.text)):
        engine.call("undo", transaction)
    assert [(each.name, each.read_text()) for each in workspace.iterdir()] == [("a.txt", "old\n")]


def test_a_file_saved_during_the_earlier_run_is_not_overwritten(edit, workspace):
    (workspace / "a.txt").write_text("old\n")
    text = "a.txt\n" + block("old", "new") + "test_a.py\n" + block("", "pass")
    with pytest.raises(CapsuleError, match=r"(?s)a\.txt.*tests were written first:\ntest_a\.py: created.*capsule undo"):
        edit(text, None, check="echo mine >> a.txt", before=True)
    assert (workspace / "a.txt").read_text() == "old\nmine\n"


@pytest.mark.parametrize("indentation", ["", "    "])
def test_lines_do_not_fall_out_of_a_block_when_the_old_text_lacks_indentation(indentation):
    text = "def f():\n    if x:\n        a = 1\n"
    block = blocks.Block(1, "a", [f"{indentation}a = 1"], [f"{indentation}a = 1", f"{indentation}b = 2"])
    after, (fault,) = matching.apply(text, [block])
    assert after == text and fault.endswith("indentation:\n3:        a = 1")
    whole = block._replace(new=[f"{indentation}a = 1", "        b = 2"])
    assert matching.apply(text, [whole]) == (f"{text}        b = 2\n", [])


def test_a_word_with_accents_is_not_split():
    assert matching.apply("größe = 1\n", [blocks.Block(1, "a", ["e = 1"], ["e = 2"])])[1]
