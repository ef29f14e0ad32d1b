import os
import subprocess
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_plugins.kit.ignore import walk


def make(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode())


def paths(root, **options):
    return [entry.path for entry in walk(root, **options)]


def as_git_sees(root):
    command = ["git", "ls-files", "-z", "--others", "--exclude-standard"]
    return sorted(subprocess.check_output(command, cwd=root, text=True).split("\0")[:-1])


PATTERNS = st.builds(
    lambda negation, anchor, parts, slash: negation + anchor + "/".join(parts) + slash,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(st.sampled_from(["a", "b", "*", "*.log", "x.*", "[ab]", "?", "**"]), min_size=1, max_size=2),
    st.sampled_from(["", "", "/"]),
).filter(lambda pattern: "**/**" not in pattern)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(outer=st.lists(PATTERNS, max_size=4), inner=st.lists(PATTERNS, max_size=3))
def test_nested_rules_select_the_files_that_git_does(workspace, need, outer, inner):
    if not (workspace / ".git").exists():
        subprocess.run([need("git"), "init", "-q"], check=True)
        folders = ["", "a/", "b/", "a/a/", "a/b/", "a/b/a/"]
        make(workspace, {folder + name: "" for folder in folders for name in ("x.log", "x.py", "y")})
    make(workspace, {".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)})
    assert sorted(paths(workspace)) == as_git_sees(workspace)


def test_a_subfolder_inherits_the_rules_of_its_repository_and_user(workspace, need, private_world):
    subprocess.run([need("git"), "init", "-q"], check=True)
    make(private_world, {"home/.gitconfig": "[core]\nexcludesFile = ~/mine", "home/mine": "*.swp"})
    make(workspace, {".gitignore": "/src/made.py", ".git/info/exclude": "notes"})
    make(workspace / "src", dict.fromkeys(["made.py", "kept.py", "notes", "kept.swp"], ""))
    assert paths(workspace / "src") == as_git_sees(workspace / "src") == ["kept.py"]


@pytest.mark.parametrize("rules", ["\ufeff*.log\r\nout/\r\n", "!\nbad\\\n[z-a]\n*.log\nout/"])
def test_a_bom_crlf_or_malformed_line_does_not_disable_the_rules(workspace, rules):
    make(workspace, {".gitignore": rules, "a.log": "", "out/b": "", "c": ""})
    assert paths(workspace) == [".gitignore", "c"]
    assert len(paths(workspace, respect_ignore=False)) == 4


def test_installed_packages_are_left_out_without_any_rule(workspace):
    make(workspace, dict.fromkeys(["node_modules/a.js", "env/pyvenv.cfg", "env/b.py", ".hg/c", "d"], ""))
    assert paths(workspace) == ["d"]


def test_link_loops_and_pipes_are_counted_and_end(workspace):
    make(workspace, {"a/file": ""})
    (workspace / "a/up").symlink_to("..")
    (workspace / "self").symlink_to("self")
    os.mkfifo(workspace / "pipe")
    plain, following = Counter(), Counter()
    assert paths(workspace, skipped=plain) == ["a/file"]
    assert paths(workspace, follow_symlinks=True, skipped=following) == ["a/file"]
    assert plain == {"link": 2, "special": 1}
    assert following == {"link loop": 1, "unreadable": 1, "special": 1}


def test_depth_is_limited(workspace):
    make(workspace, dict.fromkeys(["top", "a/one", "a/b/two"], ""))
    assert paths(workspace, max_depth=1) == ["top", "a/one"]


def test_tracked_files_are_walked_though_git_would_ignore_them(workspace, need):
    for repository in (workspace, workspace / "nested"):
        make(repository, dict.fromkeys(["a.log", "b.log", "out/kept", "out/made", "out/private"], ""))
        make(repository, {".gitignore": "*.log\nout/", ".capsuleignore": "private\n.*"})
        subprocess.run([need("git"), "init", "-q"], cwd=repository, check=True)
        subprocess.run(["git", "add", "-f", "a.log", "out/kept", "out/private"], cwd=repository, check=True)
    assert paths(workspace) == ["a.log", "nested/a.log", "nested/out/kept", "out/kept"]
    assert paths(workspace / "out") == ["kept"]


def test_an_ignored_folder_is_walked_when_it_is_the_root(workspace, need):
    subprocess.run([need("git"), "init", "-q"], check=True)
    make(workspace, {".gitignore": "*.log\nout/", "out/a": "", "out/b.log": "", "out/in/c": ""})
    assert paths(workspace / "out") == ["a", "in/c"]
    assert paths(workspace / "out/in") == ["c"]


def test_a_walk_runs_no_program_that_the_repository_names(workspace, need):
    subprocess.run([need("git"), "init", "-q"], check=True)
    make(workspace, {"a": ""})
    subprocess.run(["git", "add", "a"], check=True)
    subprocess.run(["git", "config", "core.fsmonitor", "touch ran #"], check=True)
    assert paths(workspace) == ["a"] and not (workspace / "ran").exists()
