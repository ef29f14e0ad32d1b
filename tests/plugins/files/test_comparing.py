import random
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import CapsuleError, PayloadError
from capsule_plugins.files.diff import Differences


def patched(before, patch, folder, git):
    (folder / "f").write_bytes(before.encode())
    subprocess.run([git, "apply", "--unidiff-zero"], input=patch.encode(), cwd=folder, check=True, capture_output=True)
    return (folder / "f").read_bytes().decode()


def test_a_capsule_is_compared_with_the_version_before_it(file, engine, source):
    before = file("app.py").capsule_id
    source.write_text(source.read_text().replace("task_7(", "job_7("))
    after = file("app.py").capsule_id
    result = engine.call("diff", {"capsule_id": after, "context_lines": 0})
    assert result.text == f"--- {before}\n+++ {after}\n@@ -22,1 +22,1 @@\n-def task_7(load):\n+def job_7(load):\n"
    assert "-def job_7" in engine.call("diff", {"before_id": after, "after_id": before}).text


def test_two_runs_of_one_command_can_be_compared(engine, workspace):
    for last in ("old", "new"):
        (workspace / "log").write_text("".join(f"step {n} ok\n" for n in range(2_000)) + f"{last}\n")
        capsule_id = engine.call("run", {"command": "cat log", "max_chars": 500}).capsule_id
    assert engine.call("diff", capsule_id).text.endswith("-old\n+new\n")


def test_a_long_diff_is_cut_and_can_be_expanded(engine, workspace, need):
    before, after = ("".join(f"{word} {n}\nsame {n}\n" for n in range(2_000)) for word in ("old", "new"))
    ids = {"before_id": engine.store.put(before.encode()), "after_id": engine.store.put(after.encode())}
    result = engine.call("diff", {**ids, "max_chars": 1_000})
    assert len(result.text) <= 1_000
    assert result.capsule_id in result.text
    patch = re.sub(r"cap_\w+", "a/f", engine.expand(result.capsule_id).decode())
    assert patched(before, patch, workspace, need("git")) == after


@pytest.mark.parametrize(
    ("after", "verdict"),
    [(b"a\n", "No difference"), (b"a\r\n", "line endings"), (b"\xef\xbb\xbfa\n", "byte-order"), (b"\0", "binary")],
)
def test_a_difference_that_lines_cannot_show_is_put_in_words(engine, after, verdict):
    ids = {"before_id": engine.store.put(b"a\n"), "after_id": engine.store.put(after)}
    assert verdict in engine.call("diff", ids).text


def test_ids_that_cannot_be_compared_are_refused(engine):
    for payload, cause in [
        ({"capsule_id": engine.store.put(b"a")}, "no predecessor"),
        ({"capsule_id": "cap_0123456789abcdef"}, "not in the store"),
        ({"capsule_id": "latest"}, "no capsule id"),
        ({}, "give capsule_id"),
    ]:
        with pytest.raises(CapsuleError, match=cause):
            engine.call("diff", payload)


TEXTS = st.builds(
    list.__add__, st.lists(st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "-- x\n"])), st.sampled_from([[], ["z"]])
)


@given(before=TEXTS, after=TEXTS, context=st.integers(0, 3))
def test_git_applies_every_diff(tmp_path_factory, need, before, after, context):
    patch = Differences(before, after).unified("a/f", "b/f", context)
    assert bool(patch) == (before != after)
    if patch:
        assert patched("".join(before), patch, tmp_path_factory.mktemp("patch"), need("git")) == "".join(after)


@pytest.mark.parametrize("variety", [3, 300, 10**9])
def test_long_repetitive_logs_get_a_right_and_small_diff(workspace, need, variety):
    chance = random.Random(variety)
    before = [f"line {chance.randrange(variety)}\n" for _ in range(20_000)]
    after = list(before)
    for n in range(30):
        at = chance.randrange(len(after))
        after[at : at + n % 3] = [f"new {n}\n"] * (n % 2)
    differences = Differences(before, after)
    assert patched("".join(before), differences.unified("a/f", "b/f", 3), workspace, need("git")) == "".join(after)
    assert differences.added + differences.removed <= 200


def test_a_file_does_not_inherit_the_past_of_another_with_the_same_bytes(engine, file, workspace):
    for name, text in [("other", "private\n"), ("other", "same\n"), ("mine", "same\n")]:
        (workspace / name).write_text(text)
        capsule_id = file(name).capsule_id
    with pytest.raises(PayloadError, match="no predecessor"):
        engine.call("diff", {"capsule_id": capsule_id})
