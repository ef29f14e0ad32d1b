import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from capsule_core import PayloadError
from capsule_plugins.files.operations import Operations
from capsule_plugins.kit.document import Document

WORDS = st.text("ab \t\x0c\u2028é", min_size=1, max_size=4)
LINES = st.lists(st.tuples(WORDS, st.sampled_from(["\n", "\r\n"])), min_size=1, max_size=8)


def apply(text, *ops):
    return Operations.parse(ops).apply(text)


@pytest.mark.parametrize(
    ("text", "ops", "expected"),
    [
        ("a\nb\nc\n", [["l", 2, 2, "x"]], "a\nx\nc\n"),
        ("a\nb\nc\n", [["L", 2, 2, "x\r\n"]], "a\nx\nc\n"),
        ("a\nb\nc\n", [["l", 2, 2, ""]], "a\nc\n"),
        ("a\nb\nc\n", [["l", 2, 2, "\n"]], "a\n\nc\n"),
        ("a\nb\nc\n", [["l", 3, 3, "z"], ["l", 1, 1, "x\ny"]], "x\ny\nb\nz\n"),
        ("a\r\nb", [["l", 2, 2, "x\ny\n"]], "a\r\nx\r\ny"),
        ("a\r\nb", [["l", 2, 2, ""]], "a"),
        ("a\r\nb\nc\r\n", [["l", 1, 3, "x\ny\nz"]], "x\r\ny\nz\r\n"),
        ("a\rb\r", [["l", 1, 1, "x\ny"]], "x\ry\rb\r"),
        ("a\nb\n", [["r", "b", r"\1$&"]], "a\n\\1$&\n"),
        ("a.c\nabc\n", [["d", "a.c\n"]], "abc\n"),
        ("a\nb\n", [["b", "b", "x\n"], ["a", "x", "y"]], "a\nxy\nb\n"),
        ("a\r\n", [["p", "x\n"], ["e", "y\n"]], "x\r\na\r\ny\r\n"),
        ("a\r\nb\nc\r\n", [["r", "a\nb\nc", "x\ny\nz\nw"]], "x\r\ny\nz\r\nw\r\n"),
        ("a\r\nb\r\n", [["d", "\nb"]], "a\r\n"),
        ("", [["e", "a\r\nb\n"]], "a\r\nb\n"),
    ],
)
def test_operations_keep_the_files_own_line_endings(text, ops, expected):
    assert apply(text, *ops) == expected


@pytest.mark.parametrize(
    ("ops", "cause"),
    [
        ([["l", 1, 2, "x"], ["l", 2, 3, "y"]], "Lines 1-2 overlap lines 2-3"),
        ([["l", 1, 1, "x"], ["e", "y"]], "cannot be mixed"),
        ([["l", 0, 1, "x"]], "start at 1"),
        ([["l", 2, 1, "x"]], "start at 1"),
        ([["l", 3, 4, "x"]], "has 3 lines"),
        ([["l", "1", True, "x"]], "first,last,text"),
        ([[]], "one of"),
        ([[["r"], "a"]], "one of"),
        ([["r", "", "x"]], "empty text"),
        ([["r", "aa", "x"]], r"more than once \(lines 1, 1\)"),
        ([["d", "b C"]], "white space or letter case from line 2"),
        ([["e", "x"], ["d", "zebra"]], "Op 2 .* is not in the file"),
        ([["e", "x"]] * 501, "at most 500"),
    ],
)
def test_a_bad_operation_is_refused_with_its_cause(ops, cause):
    with pytest.raises(PayloadError, match=cause):
        apply("aaa\nb\nc\n", *ops)


@given(LINES, st.booleans(), st.lists(WORDS, max_size=3), st.data())
def test_a_line_edit_changes_its_lines_and_nothing_else(pairs, terminated, new, data):
    if not terminated:
        pairs[-1] = (pairs[-1][0], "")
    first = data.draw(st.integers(1, len(pairs)))
    last = data.draw(st.integers(first, len(pairs)))
    assume(new or last < len(pairs))
    lines = ["".join(pair) for pair in pairs]
    edited = apply("".join(lines), ["l", first, last, "\n".join(new)])
    head, tail = "".join(lines[: first - 1]), "".join(lines[last:])
    assert edited.startswith(head)
    assert edited.endswith(tail)
    middle = edited[len(head) : len(edited) - len(tail)].replace("\r\n", "\n")
    assert middle == "\n".join(new) + "\n" * bool(new and pairs[last - 1][1])


@given(LINES)
def test_replacing_all_with_itself_typed_with_lf_changes_nothing(pairs):
    text = "".join(map("".join, pairs))
    typed = text.replace("\r\n", "\n")
    assert apply(text, ["l", 1, len(pairs), typed]) == apply(text, ["r", typed, typed]) == text


@given(st.sampled_from([b"", b"\xef\xbb\xbf"]), st.binary())
def test_any_bytes_survive_being_split_into_lines(mark, data):
    assume(mark or not data.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")))
    document = Document.parse(mark + data)
    assert document._replace(text="".join(document.lines)).encode() == mark + data


@pytest.mark.parametrize(
    ("text", "op", "expected"),
    [
        ("a\nb\n", ["l", 1, 1, "x\ry"], "x\ry\nb\n"),
        ("a\r\nb\r\n", ["r", "a", "x\ry"], "x\ry\r\nb\r\n"),
        ("a\rq\nb\n", ["r", "a\rq", "x\ny"], "x\ny\nb\n"),
        ("a\nb\r", ["l", 2, 2, "x\ny"], "a\nx\ny"),
        ("a\nb\r", ["l", 1, 1, "x"], "x\nb\r"),
        ("a\rb\rc\r", ["r", "b\nc", "x\ny"], "a\rx\ry\r"),
    ],
)
def test_a_lone_cr_ends_a_line_only_in_a_file_that_has_no_lf(text, op, expected):
    assert apply(text, op) == expected


def test_a_near_miss_in_repetitive_text_is_refused_without_quadratic_work():
    """A pattern would need some ten billion steps here."""
    with pytest.raises(PayloadError, match="is not in the file"):
        apply("a " * 500_000, ["r", "a " * 10_000 + "x", "y"])


@given(LINES, LINES, LINES)
def test_a_text_edit_changes_its_place_and_nothing_else(above, within, below):
    head, middle, tail = ("".join(map("".join, pairs)) for pairs in (above, within, below))
    typed = f"<{middle}>".replace("\r\n", "\n")
    assert apply(f"{head}<{middle}>{tail}", ["r", typed, "x"]) == f"{head}x{tail}"
