"""`capsule config`."""

import json
import os
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Engine
from capsule_core.config import all_settings, find_setting, settings_path

FILE = "# mine\n[Output]\nLossless = true  # why\nexclude_commands = [\n  '^a',  # slow\n]\n\n[cache]\ngc = false\n"


@pytest.fixture
def file(engine):
    engine.state.write("settings.toml", FILE.encode())
    return settings_path(engine)


def test_the_list_says_where_each_value_comes_from(capsule, file):
    env = {**os.environ, "CAPSULE_CACHE_GC": "1"}
    lines = [" ".join(line.split()) for line in capsule("config", env=env).stdout.splitlines()]
    assert {
        "output.lossless = true # file",
        "cache.gc = true # CAPSULE_CACHE_GC",
        "advisor.strict = false # default",
        "advisor.reads = (unset) # default",
    } <= set(lines)
    listed = json.loads(capsule("config", "list", "--json").stdout)["settings"]
    assert [(each["value"], each["source"]) for each in listed if each["name"] == "cache.gc"] == [(False, "file")]


@pytest.mark.parametrize(
    ("name", "values", "printed"),
    [
        ("advisor.strict", ["On"], "true\n"),
        ("CAPSULE_TOOL_CALL_BUDGET", ["40"], "40\n"),
        ("Cache.TTL-days", ["0.5"], "0.5\n"),
        ("cache.backend", ["memory"], "memory\n"),
        ("output.never_store_commands", ["^a{1,2}", '--b"\\s'], '^a{1,2}\n--b"\\s\n'),
    ],
)
def test_a_value_can_be_set_read_and_unset(capsule, name, values, printed):
    default = capsule("config", "get", name).stdout
    assert capsule("config", "set", name, *values).stdout.endswith("# file\n")
    assert capsule("config", "get", name).stdout == printed != default
    assert capsule("config", "unset", name).stdout.endswith("# default\n")
    assert capsule("config", "get", name).stdout == default


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_change_keeps_comments_letter_case_and_line_ends(capsule, file, start, line_end):
    file.write_bytes((start + FILE.replace("\n", line_end)).encode())
    capsule("config", "set", "output.lossless", "false")
    capsule("config", "set", "output.exclude_commands", "^a", "^b")
    wanted = FILE.replace("true  #", "false  #").replace("# slow\n", '# slow\n  "^b",\n')
    assert file.read_bytes() == wanted.replace("\n", line_end).encode()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["output.losless", "1"], "Did you mean output.lossless?"),
        (["strict", "1"], "Did you mean advisor.strict?"),
        (["output.lossless", "maybe"], "0 or 1"),
        (["output.lossless", "1", "2"], "takes one value"),
        (["cache.max_entries", "-1"], "cache.max_entries"),
        (["cache.ttl_days", "nan"], "plain number"),
        (["cache.backend", "cloud"], "No plugin has a store"),
        (["output.exclude_commands", "("], "pattern"),
    ],
)
def test_a_wrong_value_is_named_and_not_written(capsule, file, words, cause):
    done = capsule("config", "set", *words)
    assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr
    assert file.read_text() == FILE


def test_a_wrong_value_in_the_file_is_named_and_can_be_unset(capsule, file):
    file.write_text('[cache]\ngc = "sometimes"\n')
    listed = capsule("config")
    assert listed.returncode == 1 and "gc: expected true|false" in listed.stderr and "advisor.strict" in listed.stdout
    assert capsule("config", "unset", "cache.gc").returncode == capsule("config").returncode == 0


@pytest.mark.parametrize("content", [b"[cache", "[cache]".encode("utf-16"), b"cache = 1"])
def test_a_file_that_cannot_be_understood_is_left_as_it_is(capsule, file, content):
    file.write_bytes(content)
    done = capsule("config", "set", "cache.gc", "0")
    assert (done.returncode, str(file) in done.stderr, file.read_bytes()) == (1, True, content)


def test_a_variable_that_hides_the_change_is_pointed_out(capsule):
    done = capsule("config", "set", "cache.gc", "0", env={**os.environ, "CAPSULE_CACHE_GC": "1"})
    assert "CAPSULE_CACHE_GC overrides it" in done.stdout
    assert capsule("config", "get", "cache.gc").stdout == "false\n"


def test_a_linked_file_stays_a_link(capsule, file, tmp_path):
    file.symlink_to(file.rename(tmp_path / "dotfiles.toml"))
    capsule("config", "set", "cache.gc", "1")
    assert capsule("config", "path").stdout == f"{file}\n"
    assert file.is_symlink() and "gc = true" in (tmp_path / "dotfiles.toml").read_text()


def test_every_default_can_be_written_and_reads_back_the_same(engine):
    defaults = {each.name: each.value for each in all_settings(engine)}
    for each in all_settings(engine):
        each.save(each.value)
    assert {each.name: each.value for each in all_settings(engine)} == defaults
    assert {each.source for each in all_settings(engine) if each.value is not None} == {"file"}


LAYOUTS = [FILE, "output.lossless = true", "output = { lossless = true }\n", "[output]\nlossless = true"]


@given(st.sampled_from(LAYOUTS), st.lists(st.lists(st.text(max_size=6), max_size=3), min_size=1, max_size=3))
def test_any_text_is_saved_as_text_and_no_other_setting_changes(tmp_path_factory, layout, changes):
    engine = Engine(tmp_path_factory.mktemp("state"), installed_plugins=False)
    engine.state.write("settings.toml", layout.encode())
    setting = find_setting("output.never_store_files", engine)
    for items in changes:
        setting.save(items)
        assert (setting.value, find_setting("output.lossless", engine).value) == (tuple(items), True)
    setting.save(None)
    assert tomllib.loads(settings_path(engine).read_text()) == tomllib.loads(layout)
