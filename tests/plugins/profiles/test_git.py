"""Real git: the change summary, log, blame and status."""

import difflib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import HostLimits
from capsule_core.patches import read_patch
from tests.plugins.profiles.helpers import omitted, run, text_of, view_of

SOURCE = [f"value_{n} = compute({n}, 'a name long enough to count')" for n in range(1, 101)]


@pytest.fixture
def changed(repository):
    """A commit that modifies, adds, deletes and renames files, and changes a mode and a binary file."""
    for name in ("edited file.py", "gone.py", "old.py", "tool.sh"):
        (repository / name).write_text(text_of(f"{line} # {name}" for line in SOURCE))
    (repository / "logo.png").write_bytes(b"\0one")
    run("git add . && git commit -qm First", repository)
    lines = (repository / "edited file.py").read_text().splitlines()
    lines[9:11] = ["-- a comment"]
    lines[80:80] = ["one", "two", "three"]
    (repository / "edited file.py").write_text(text_of(lines))
    (repository / "new.py").write_text("x = 1")
    (repository / "logo.png").write_bytes(b"\0two")
    run("rm gone.py; mv old.py moved.py; chmod +x tool.sh; git add -A; git commit -qm 'Change it all'", repository)
    return repository


def test_the_change_summary_gives_status_totals_and_hunk_ranges(engine, changed):
    output, view = view_of(engine, "git diff HEAD~ HEAD", changed, profile="diff")
    assert [re.sub(r" \(diff lines .*", "", line) for line in view.text.splitlines()[:-1]] == [
        "[Capsule change-summary v1]",
        "6 files, 4 hunks, +5 -102",
        "modified edited file.py +4 -2",
        "  old 7-14 new 7-13; old 79-84 new 78-86",
        "deleted gone.py +0 -100",
        "  old 1-100 new none",
        "modified logo.png (binary) +0 -0",
        "renamed old.py -> moved.py +0 -0",
        "added new.py +1 -0",
        "  old none new 1",
        "modified tool.sh (mode 100644 -> 100755) +0 -0",
    ]
    first, last = map(int, re.search(r"gone.py .* lines (\d+)-(\d+)", view.text).groups())
    stored = engine.expand(view.capsule_id).decode()
    assert stored == output
    assert text_of(stored.splitlines()[first - 1 : last]) == run("git diff HEAD~ HEAD -- gone.py", changed)[0]


def test_the_change_summary_keeps_the_commit_message(engine, changed):
    _, view = view_of(engine, "git show", changed, profile="diff")
    assert "Outside the diff:" in view.text
    assert "5:     Change it all" in view.text


@pytest.mark.parametrize("command", ["git diff HEAD~ HEAD", "git show", "git log -p"])
def test_unasked_a_diff_of_ordinary_size_keeps_every_line(engine, changed, command):
    _, view = view_of(engine, command, changed)
    assert all(f"-{line} # gone.py" in view.text for line in SOURCE)


def test_unasked_a_diff_too_large_to_show_becomes_a_bounded_summary(engine):
    file = "--- a/f{0}\n+++ b/f{0}\n" + "".join(f"@@ -{n} +{n} @@\n-old line\n+new line\n" for n in range(1, 90, 9))
    view = engine.reduce("".join(map(file.format, range(500))), command="diff -ru a b", exit_code=1)
    assert view.text.startswith("[Capsule change-summary v1]\n500 files, 5,000 hunks, +5000 -5000\n")
    assert "old 1 new 1; and 9 more" in view.text
    assert "[lines 6401-16000 omitted: 300 more files]" in view.text


@pytest.mark.parametrize("start", ["", "--- a/f\n+++ b/f\n@@ -1,900 +1,900 @@\n"])
def test_what_is_no_whole_unified_diff_falls_back_and_keeps_its_signal_lines(engine, start):
    output = start + text_of([*(f"< step {n} ok" for n in range(200)), "error: the patch does not apply"])
    view = engine.reduce(output, command="git diff", exit_code=1, profile="diff")
    assert "change-summary" not in view.text
    assert "error: the patch does not apply" in view.text
    assert len(omitted(view)) > 190


def test_on_request_a_broken_diff_of_varied_source_is_cut_to_its_headers(engine, changed):
    output = run("git diff HEAD~ HEAD", changed)[0].replace("@@ -1,100 ", "@@ -1,900 ")
    view = engine.reduce(output, command="git diff", profile="diff")
    assert all(line in view.text for line in output.splitlines() if line.startswith(("diff ", "@@")))
    assert len(omitted(view)) > 100


LINES = st.lists(st.sampled_from(["a", "b", "", "-- a", "++ b", "@@ -1 +1 @@", "diff --git a b"]), max_size=20)


@given(LINES, LINES, st.integers(0, 3))
def test_hunks_are_read_whatever_their_lines_look_like(old, new, context):
    diff = list(difflib.unified_diff(old, new, "old", "new", n=context, lineterm=""))
    patch = read_patch([*diff, *diff])
    assert not patch.malformed
    assert [(file.start, file.end) for file in patch.files] == [(0, len(diff)), (len(diff), 2 * len(diff))] * bool(diff)
    assert sum(hunk.added - hunk.deleted for file in patch.files for hunk in file.hunks) == 2 * (len(new) - len(old))


def test_a_log_keeps_bodies_and_file_statistics(engine, repository):
    commit = 'echo $n >> file$n; git add .; git commit -qm "Subject $n" -m "Reason $n"'
    run(f"for n in $(seq 9); do {commit}; done", repository)
    _, view = view_of(engine, "git log --stat", repository)
    assert re.search(
        r"\n\w{40} \w{3} \w{3} \d+ [\d:]{8} \d{4} \S+ Dev: Subject 4\n    Reason 4\n file4 \| 1, 1 file",
        view.text,
    )


def test_blame_names_each_commit_once_and_keeps_lines_and_numbers(engine, changed):
    _, view = view_of(engine, "git blame 'edited file.py'", changed)
    lines = view.text.splitlines()[:-1]
    source = (changed / "edited file.py").read_text().splitlines()
    assert [line for line in lines if line[0] != "["] == [f"{n}) {line}" for n, line in enumerate(source, 1)]
    head = run("git rev-parse HEAD", changed)[0][:8]
    assert lines[lines.index("10) -- a comment") - 1].startswith(f"[commit {head} Dev 20")
    assert lines[lines.index("81) one") - 1] == f"[commit {head}]"


def test_status_loses_only_advice(engine, changed):
    run("git reset -q HEAD~ && git add new.py", changed)
    output, view = view_of(engine, "LC_ALL=C git status", changed)
    missing = [line for line in output.splitlines() if line not in view.text.splitlines()]
    assert missing
    assert all(line.startswith('  (use "git ') for line in missing)


def test_a_commit_names_every_new_file(engine, repository):
    names = [*(f"vendored_part_{n}.py" for n in range(40)), "vendored_part_2.key"]
    run(f"touch {' '.join(names)}; git add .", repository)
    _, view = view_of(engine, "git commit -m Vendor", repository)
    assert view.text.count("create mode") == 1
    assert set(names) <= set(view.text.splitlines())


@pytest.mark.parametrize("command", ["git log -p", "git status -s && git show"])
def test_carriage_returns_in_a_diff_stay(engine, repository, command):
    (repository / "a.py").write_bytes(text_of(SOURCE).replace("\n", "\r\n").encode())
    run("git -c core.autocrlf=false add . && git commit -qm First", repository)
    output, described = run(command, repository)
    assert f"+{SOURCE[50]}\r\n" in engine.reduce(output, **described, host=HostLimits(max_chars=5_500)).text
