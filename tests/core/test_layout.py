"""The same information in fewer tokens: layout, and references to what a reader has."""

import itertools
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capsule_core import HostLimits, Profile, Reader, Selection, hookimpl
from capsule_core.events import AfterTool, BeforeCompaction, Prompt, Start, ToolCall
from capsule_core.testing import isolated_engine
from tests.core.rebuilding import Rebuilder
from tests.core.samples import PAD, OmitSteps, numbered, source

READER = Reader("session")


@pytest.fixture
def read(core, tmp_path):
    def run(lines, first=1, reader=READER, **more):
        return core.reduce(numbered(lines, first), tool="read", path="a.py", cwd=tmp_path, reader=reader, **more)

    return run


def body(view):
    return [line for line in view.text.splitlines() if "capsule expand" not in line]


def test_a_read_is_numbered_every_ten_lines_and_each_line_is_verbatim(read, core):
    lines = [f"\t{line}  \r" for line in source(1, 55)]
    view = read(lines, first=5)
    expected = [f"{n}\t{line}" if n % 10 == 5 else line for n, line in enumerate(lines, 5)]
    assert view.text.split("\n") == [*expected, f"[capsule expand {view.capsule_id}]"]
    assert core.expand(view.capsule_id) == numbered(lines, 5).encode()


@pytest.mark.parametrize(
    "command", ["git log -p", "git format-patch --stdout -1", "git fetch && git diff", "make; cat a.patch"]
)
def test_source_among_other_output_keeps_its_carriage_returns(core, command):
    progress = "".join(f"\rReceiving objects: {percent}%" for percent in range(101))
    hunk = ["@@ -1,2 +1,2 @@", " kept = 1\r", "-price = 2\r", "+price = 3\r"]
    view = core.reduce("\n".join([progress, *hunk, ""]), command=command)
    assert view.text.split("\n")[:5] == ["Receiving objects: 100%", *hunk]


def test_a_line_that_looks_like_a_number_keeps_its_own(read):
    assert "4\t99\tcolumn" in body(read([*source(1, 3), "99\tcolumn", *source(5, 30)]))


def test_a_data_file_that_looks_numbered_is_left_alone(core):
    assert not core.reduce(numbered(source(1, 40)), command="cat table.tsv", reader=READER).shortened


def test_hits_stand_under_their_file(core):
    hits = [("src/a.py", 3), ("src/a.py", 40), ("src/b.py", 7)] + [("lib/deep/er/c.py", n) for n in range(1, 20, 2)]
    hits += [("lib/deep/er/d.py", 1), ("lib/deep/er/d.py", 5)]
    output = "".join(f"{path}:{number}:    use({number})\n" for path, number in hits) + "grep: x: No such file\n"
    lines = body(core.reduce(output, command="grep -rn thing . x"))
    assert lines[:5] == [
        "src/a.py:",
        "3\t    use(3)",
        "40\t    use(40)",
        "src/b.py:7:    use(7)",
        "lib/deep/er/c.py:",
    ]
    assert lines[-5:] == ["…/d.py:", "1\t    use(1)", "5\t    use(5)", "--", "grep: x: No such file"]


@pytest.mark.parametrize("root", ["src/main/java/shop/", "/srv/app/shop/"])
def test_a_deep_folder_that_all_hits_share_is_named_once(core, root):
    names = [f"cart{'s' * (n % 2)}/Item{n}.java" for n in range(12)]
    view = core.reduce("".join(f"{root}{name}:3:class X\n" for name in names), command="rg -n class")
    assert body(view) == [f"[paths under {root}]", *(f"{name}:3:class X" for name in names)]


def test_equal_hits_of_a_file_share_a_line_unless_they_have_a_neighbour(core):
    end, other = "    return NO_MORE_DOCUMENTS_IN_THIS_SEGMENT;", "    if (doc == NO_MORE_DOCUMENTS_IN_THIS_SEGMENT)"
    hits = [("A.java", 9, end), ("A.java", 20, other), ("A.java", 31, end), ("A.java", 50, other), ("A.java", 51, end)]
    hits += [("B.java", number, end) for number in (4, 8, 15)]
    view = core.reduce("".join(f"src/{path}:{number}:{text}\n" for path, number, text in hits), command="rg -n NO_MORE")
    in_a = ["src/A.java:", f"9,31\t{end}", f"20\t{other}", f"50\t{other}", f"51\t{end}"]
    assert body(view) == [*in_a, f"src/B.java:4,8,15:{end}"]


def test_hits_that_were_apart_are_not_referred_to_as_following_each_other(core):
    lines = source(1, 12) * 2
    core.reduce(
        "".join(f"a/b.py:{3 * n}:{line}\n" for n, line in enumerate(lines, 1)), command="rg -n x", reader=READER
    )
    assert "shown earlier" not in core.reduce("\n".join(lines[:12]), command="job", reader=READER).text


def test_a_search_of_one_file_refers_to_what_was_read_of_it(read, core, tmp_path):
    read(source(1, 30))
    output = "".join(f"{number}:{line}\n" for number, line in enumerate(source(11, 20), 11))
    views = [core.reduce(output, command=f"rg -n x {name}", cwd=tmp_path, reader=READER) for name in ("b.py", "a.py")]
    assert [body(view) == ["[hits 11-20 shown earlier]"] for view in views] == [False, True]


def test_context_is_laid_out_though_its_path_is_written_in_full(core, tmp_path):
    context = [f"{tmp_path}/src/a.py-{number}-{line}" for number, line in enumerate(source(8, 15), 8)]
    view = core.reduce("\n".join(["src/a.py:7:def f():", *context]), tool="search", cwd=tmp_path)
    assert body(view) == ["src/a.py:", "7\tdef f():", *source(8, 15)]


def test_a_clipped_hit_leaves_the_others_their_layout(make_engine):
    class Clip:
        @hookimpl
        def capsule_profiles(self):
            return [Profile("clip", lambda capture: Selection(reworded={0: "src/min.js:1:[… 900 characters omitted]"}))]

    hits = [f"src/min.js:1:{'x;' * 550}", *(f"src/a.py:{n}:{line}" for n, line in enumerate(source(1, 3), 1))]
    view = make_engine(Clip()).reduce("\n".join(hits), command="rg -n x")
    assert body(view)[:3] == ["src/min.js:1:[… 900 characters omitted]", "src/a.py:", f"1\t{source(1, 1)[0]}"]


def test_a_listing_names_each_folder_once(core):
    output = "".join(f"src/package/{folder}/module_{n}.py\n" for folder in "ab" for n in range(9)) + "src/a b.txt\n"
    names = " ".join(f"module_{n}.py" for n in range(9))
    view = core.reduce(output, command="find src -type f | sed -n '1,99p'")
    assert body(view) == [f"src/package/a/: {names}", f"src/package/b/: {names}", "src/a b.txt"]


def test_a_long_listing_names_its_folder_again(core):
    lines = body(core.reduce("".join(f"src/data/image_{n}.png\n" for n in range(900)), command="find src"))
    assert all(line.startswith("src/data/: ") and len(line) < 2_100 for line in lines)
    assert [name for line in lines for name in line.split()[1:]] == [f"image_{n}.png" for n in range(900)]


@pytest.mark.parametrize(
    ("call", "line"),
    [
        ({"command": "grep 2024 dates.txt"}, "2024/01/{n}"),
        ({"command": "find . -newer x -exec grep -H x {} +"}, "var/logs/app.txt:{n}:30:00 started"),
        ({"tool": "search"}, "var/logs/app.txt:12:{n}:00 started"),
    ],
)
def test_dates_and_times_are_not_taken_for_paths_and_line_numbers(core, call, line):
    output = "".join(line.format(n=n) + "\n" for n in range(10, 60))
    assert core.reduce(output, **call).text == output


def test_a_gap_in_a_read_with_an_offset_gives_both_its_ranges(read, core):
    view = read(source(500, 699), first=500, max_chars=700)
    marker = re.search(r"\[lines (\d+)-(\d+) omitted from this output: file lines (\d+)-(\d+)\]", view.text)
    start, end, first, last = map(int, marker.groups())
    page = core.call("expand", {"capsule_id": view.capsule_id, "start_line": start, "end_line": end}).text
    missing = [line for line in source(500, 699) if line not in view.text]
    assert [line.split("\t")[2] for line in page.split("\n")] == missing == source(first, last)


def test_a_gap_among_hits_is_not_given_as_lines_of_their_file(core):
    output = "".join(f"src/a.py:{3 * n}:{line}\n" for n, line in enumerate(source(1, 90), 1))
    assert " omitted from this output]" in core.reduce(output, command="rg -n value", max_chars=700).text


def test_an_overlapping_read_shows_only_what_is_new(read):
    read(source(1, 40))
    assert body(read(source(20, 42), first=20)) == ["[a.py lines 20-40 shown earlier]", *source(41, 42)]


def test_repeated_hits_are_listed_with_their_runs(core):
    output = "".join(f"src/a.py:{n}:{source(n, n)[0]}\n" for n in (3, 4, *range(9, 99), 120, 121))
    for _ in range(2):
        view = core.reduce(output, command="rg -n value", reader=READER)
    assert body(view) == ["src/a.py:", "[hits 3,4,9-98,120,121 shown earlier]"]


def test_a_read_after_an_edit_gives_the_new_numbers(read):
    read(source(1, 40))
    lines = body(read([*source(1, 20), "    added = 1", *source(21, 40)]))
    assert lines == ["[a.py lines 1-20 shown earlier]", "    added = 1", "[a.py lines 22-41 shown earlier as 21-40]"]


def test_the_agents_own_edit_counts_as_shown_only_in_that_file(core, read, tmp_path):
    common = {"host": "test", "reader": READER, "cwd": tmp_path}
    for path in ("a.py", "b.py"):
        call = ToolCall(kind="edit", paths=(path,), written="\n".join(source(1, 10, path)))
        core.notify(AfterTool(call=call, **common))
    lines = body(read(source(1, 10, "a.py") + source(1, 10, "b.py")))
    assert lines[1] == "[a.py lines 2-10 shown earlier, in your edit]"
    assert len(lines) == 12


def test_lines_that_were_seen_only_elsewhere_are_shown(core, read, tmp_path):
    core.notify(Prompt(text="\n".join(source(1, 40)), host="test", reader=READER, cwd=tmp_path))
    core.reduce(numbered(source(1, 40)), tool="read", path="b.py", cwd=tmp_path, reader=READER)
    assert len(body(read(source(1, 40) * 2))) == 80


def test_another_function_with_the_same_text_is_shown(read):
    read(source(1, 40))
    assert len(body(read(source(1, 40), first=101))) == 40


def test_a_few_lines_are_not_worth_a_look_back(read):
    read(source(1, 40))
    assert len(body(read(source(38, 80), first=38))) == 43


def test_the_changed_lines_of_a_diff_are_always_shown(core):
    changes = [f"{mark}{line}" for mark in "-+" for line in source(1, 20, mark)]
    for _ in range(2):
        view = core.reduce("\n".join(["@@ -1,20 +1,20 @@", *changes]), command="git diff", reader=READER)
    assert body(view)[1:] == changes


def test_asking_for_numbers_gives_lines_that_were_seen_without(core):
    core.reduce("\n".join(source(1, 40)), command="cat a.py", reader=READER)
    assert len(body(core.reduce(numbered(source(1, 40)), command="nl -ba a.py", reader=READER))) == 40


@pytest.mark.parametrize("other", [Reader("session", "subagent"), Reader("new session"), None])
def test_another_or_an_unknown_reader_gets_content(read, other):
    read(source(1, 40))
    assert len(body(read(source(1, 40), reader=other))) == 40


@pytest.mark.parametrize("event", [BeforeCompaction, Start])
def test_after_a_compaction_content_comes_again_even_if_capsule_was_off(core, read, tmp_path, event):
    late = read(source(1, 40), record=False)
    read(source(1, 40))
    core.mark_shown(READER, "a key")
    assert core.was_shown(READER, "a key")
    core.enabled = False
    time.sleep(0.002)
    core.notify(event(host="test", reader=READER, cwd=tmp_path))
    core.enabled = True
    core.record(late)
    assert not core.was_shown(READER, "a key")
    assert len(body(read(source(1, 40)))) == 40


def test_only_what_was_really_sent_counts(read):
    read(source(1, 90), record=False)
    cut = body(read(source(1, 90), max_chars=1_000))
    assert source(45, 45)[0] not in "\n".join(cut)
    assert source(45, 45)[0] in read(source(1, 90)).text


def test_references_expire(read, monkeypatch):
    read(source(1, 40))
    later = time.time() + 56 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert len(body(read(source(1, 40)))) == 40


def test_a_reference_does_not_renew_what_it_refers_to(read, monkeypatch):
    start, shown = time.time(), []
    for minutes in (0, 40, 80, 90):
        monkeypatch.setattr(time, "time", lambda minutes=minutes: start + minutes * 60)
        shown.append(len(body(read(source(1, 40)))))
    assert shown == [40, 1, 40, 1]


def test_a_repeated_failure_whose_status_a_pipe_swallowed_keeps_its_count(core):
    output = "\n".join([*source(1, 20), "3 failed, 9 passed"])
    for _ in range(2):
        view = core.reduce(output, command="job | tail -21", exit_code=0, reader=READER)
    assert body(view)[1:] == ["[next 19 lines shown earlier]", "3 failed, 9 passed"]


def test_a_repeated_failure_keeps_its_status_its_count_and_each_name(make_engine):
    engine = make_engine(OmitSteps())
    failures = [f"FAILED test_{number} - wrong answer for case {number}" for number in range(30)]
    for seconds in (1, 2, 2):
        output = "\n".join(["the session starts", PAD, *failures, f"30 failed in {seconds}s", "make: Error 1"])
        view = engine.reduce(output, command="make test", exit_code=2, reader=READER)
    assert view.text.split("\n")[-33:] == [
        *failures,
        "30 failed in 2s",
        "make: Error 1",
        f"[exit 2; capsule expand {view.capsule_id}]",
    ]


def test_for_a_host_that_numbers_lines_only_the_ends_go(read):
    host = HostLimits(ends_only=True)
    for first in (1, 25, 50):
        assert not read(source(first, first + 10), first=first, host=host).shortened
    assert body(read(source(1, 60), host=host)) == [
        "[a.py lines 1-11 shown earlier]",
        *numbered(source(12, 49), 12).split("\n"),
        "[a.py lines 50-60 shown earlier]",
    ]


TRICKY = [
    "",
    "--",
    "12\tx",
    "1,2\tx",
    "7-8",
    "a/b.py:",
    "a/b.py:3:x",
    "[next 2 lines shown earlier]",
    "x/: y",
    "else:",
    "+x",
    " ",
]
FILES = st.lists(st.sampled_from(source(1, 12) * 3 + TRICKY), min_size=12, max_size=40)
PATHS = ["a.py", "src/b.py", "src/very/deep/folder/c.py", "src/very/deep/folder/d-1-x.py"]


def call_of(kind, path, lines, first, picks):
    """One call as an agent would make it, and its output."""
    window = lines[first - 1 :]
    rows = list(enumerate(lines, 1))
    hits = {number for number, _ in rows if number % picks == 0}
    if kind == "read":
        return {"tool": "read", "path": path}, numbered(window, first)
    if kind == "sed":
        return {"command": f"sed -n '{first},99p' {path}"}, "".join(f"{line}\n" for line in window)
    if kind == "nl":
        return {"command": f"nl -ba {path}"}, "".join(f"{number:6}\t{line}\n" for number, line in rows)
    if kind == "diff":
        marked = [f"{' +'[number // picks % 2]}{line}\n" for number, line in rows]
        old = sum(line[0] == " " for line in marked)
        head = f"diff --git a/{path} b/{path}\nindex 1..2\n--- a/{path}\n+++ b/{path}\n@@ -1,{old} +1,{len(rows)} @@\n"
        return {"command": "git diff"}, head + "".join(marked)
    if kind == "find":
        return {"command": "find ."}, "".join(f"{each}{number}\n" for each in PATHS for number in range(picks + 3))
    if kind == "grep":
        return {"command": "grep -r x"}, "".join(f"{each}:{line}\n" for each in PATHS[1:] for line in window)
    if kind == "rg FILE":
        return {"command": f"rg -n x {path}"}, "".join(f"{number}:{line}\n" for number, line in rows if number in hits)
    near = {number + offset for number in hits for offset in range(-(kind == "rg -C1"), 1 + (kind == "rg -C1"))}
    output = "".join(
        f"{each}{(mark := ':' if number in hits else '-')}{number}{mark}{line}\n"
        for each in PATHS[PATHS.index(path) :]
        for number, line in rows
        if number in near
    )
    return {"command": f"{kind} -n x"}, output + "rg: gone: No such file\n"


def test_every_lossless_view_of_a_conversation_can_be_rebuilt_from_the_shown_text():
    rebuilder, sessions, shortened = Rebuilder(), itertools.count(), []
    kinds = st.sampled_from(["read", "sed", "nl", "diff", "find", "grep", "rg", "rg -C1", "rg FILE"])
    steps = st.tuples(kinds, st.sampled_from(PATHS), st.integers(1, 6), st.integers(1, 5), st.integers(0, 60))
    with isolated_engine(rebuilder, environ={"CAPSULE_LOSSLESS": "1", "CAPSULE_CACHE_BACKEND": "memory"}) as engine:

        @settings(max_examples=120)
        @given(FILES, st.lists(steps, min_size=3, max_size=10))
        def check(lines, conversation):
            reader, rebuilder.history = Reader(str(next(sessions))), []
            for kind, path, first, picks, edited in conversation:
                if edited < len(lines):
                    lines = [*lines[:edited], f"    edited = {edited}", *lines[edited:]]
                call, output = call_of(kind, path, lines, first, picks)
                view = engine.reduce(output, reader=reader, **call)
                rebuilt, original = rebuilder.read(view.text, shortened=view.shortened)
                assert rebuilt == original, view.text
                shortened.append("shown earlier" in view.text and view.shortened)

        check()
    assert sum(shortened) > 50
