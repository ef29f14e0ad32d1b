"""Rules that are data: the built-in files, and the reader that an outside package uses for its own."""

import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capsule_core._internal.pipeline.select import combine
from capsule_core._internal.rule_files import cue_of
from capsule_core.plugin import SettingsError
from capsule_core.rules import Draft, RuleFiles
from capsule_plugins.profiles.registry import RULE_FOLDERS, runner_files
from tests.plugins.profiles.helpers import BUILT_IN, capture_of, text_of

FILES = sorted(RULE_FOLDERS.glob("*/*.toml"))
RULE = "label = \"uploads\"\nsteps = ['uploaded \\S+']\n"
UPLOADS = text_of(f"uploaded {name}.css" for name in "abcdef")


def hidden_by(files, output=UPLOADS, **facts):
    draft = Draft(capture_of(output, **{"exit_code": 0, **facts}))
    files(draft)
    return draft.hidden


@pytest.mark.parametrize("files", [RuleFiles(RULE_FOLDERS / "build"), RuleFiles(RULE_FOLDERS / "deps"), runner_files()])
def test_every_built_in_pattern_matches_a_line_of_its_sample(files):
    assert files.check() == []


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_each_sample_triggers_its_own_rule_unasked(path):
    output = path.with_suffix(".txt").read_text(encoding="utf-8") * 100
    name, selection = combine(capture_of(output, exit_code=0), BUILT_IN)
    assert name == path.parent.name
    assert len(selection.hidden) >= output.count("\n") / 4


@pytest.mark.parametrize("tag", ["CC", "CXX", "AR", "LD", "CCLD", "CXXLD", "GEN", "AS"])
def test_each_of_automakes_tags_is_a_build_step(engine, tag):
    steps = [f"  {tag:8} src/parts/part{number}.o" for number in range(60)]
    view = engine.reduce(text_of(steps), command="make", exit_code=0)
    assert view.text.splitlines()[:2] == ["[lines 1-59 omitted: build steps]", steps[-1]]


@pytest.mark.parametrize(
    ("regex", "cue"),
    [(r"\s*Fetching \S+", "Fetching "), (r"g?make\[\d", "make["), ("ab|cd", ""), ("(?i)abc", ""), ("abc{0,2}d", "ab")],
)
def test_the_cue_is_the_longest_text_that_a_match_must_hold(regex, cue):
    assert cue_of(regex) == cue


ATOMS = [
    "a",
    "b",
    "ab",
    ".",
    r"\.",
    r"\x61",
    r"\141",
    r"\w",
    "[ab]",
    "[])a]",
    "(a|b)",
    "(?:b|(a))",
    "(?!b)",
    "|",
    "(?#a)",
]


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(ATOMS), st.sampled_from(["", "", "?", "*", "+", "{0,2}", "*?"])), max_size=5))
def test_every_match_holds_the_cue(parts):
    regex = "".join(atom + ("" if atom in ("|", "(?!b)", "(?#a)") else repeat) for atom, repeat in parts)
    texts = [""]
    for _ in range(5):
        texts += [text + letter for text in texts for letter in "ab."]
    cue, matches = cue_of(regex), re.compile(regex).fullmatch
    assert [text for text in set(texts) if matches(text) and cue not in text] == []


def test_a_failed_command_keeps_the_step_that_went_wrong_and_the_one_that_never_ended(tmp_path):
    (tmp_path / "upload.toml").write_text(RULE)
    output = f"{UPLOADS}access denied\n{UPLOADS}"
    assert set(range(13)) - hidden_by(RuleFiles(tmp_path), output, exit_code=1).keys() == {5, 6, 12}
    assert set(range(13)) - hidden_by(RuleFiles(tmp_path), output).keys() == {6}


def test_a_pattern_must_match_the_whole_line(tmp_path):
    (tmp_path / "upload.toml").write_text(RULE)
    assert 6 not in hidden_by(RuleFiles(tmp_path), f"{UPLOADS}uploaded g.css but it is public\n")


def test_a_file_can_be_tied_to_a_program_and_stand_down_for_an_argument(tmp_path):
    (tmp_path / "upload.toml").write_text(f'{RULE}programs = ["ship"]\nunless_args = ["--dry-run"]\n')
    commands = ["cd site && ship", "ship --dry-run", "./other"]
    assert [len(hidden_by(RuleFiles(tmp_path), command=command)) for command in commands] == [6, 0, 0]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "UPLOAD.TOML").write_text(RULE.replace("label", "Label"), encoding="utf-8-sig", newline="\r\n")
    assert hidden_by(RuleFiles(tmp_path)) == dict.fromkeys(range(6), "uploads")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps = [", "is not TOML"),
        ("step = ['a']", "unknown key step"),
        ("steps = 'a'", "must be a list of strings"),
        ("label = 3", "label must be a string"),
        ("steps = ['a(']", "the pattern 'a\\(' is invalid"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, cause):
    (tmp_path / "upload.toml").write_text(text)
    with pytest.raises(SettingsError, match=f"upload.toml.*{cause}"):
        hidden_by(RuleFiles(tmp_path))


def test_the_check_finds_a_missing_folder_a_missing_sample_and_an_untried_pattern(tmp_path):
    assert "no rule file" in RuleFiles(tmp_path / "absent").check()[0]
    (tmp_path / "upload.toml").write_text(RULE)
    assert "has no sample" in RuleFiles(tmp_path).check()[0]
    (tmp_path / "upload.txt").write_text("sent a.css\n")
    assert "matches no whole line" in RuleFiles(tmp_path).check()[0]
    (tmp_path / "upload.txt").write_text(UPLOADS)
    assert RuleFiles(tmp_path).check() == []


def test_the_cache_spares_the_parsing_until_a_file_changes_and_survives_damage(tmp_path, engine, monkeypatch):
    (tmp_path / "upload.toml").write_text(RULE)
    assert len(hidden_by(RuleFiles(tmp_path, cache=engine.state))) == 6
    with monkeypatch.context() as patch:
        patch.delattr(tomllib, "loads")
        assert len(hidden_by(RuleFiles(tmp_path, cache=engine.state))) == 6
    (tmp_path / "upload.toml").write_text(RULE.replace("uploads", "sent files"))
    assert hidden_by(RuleFiles(tmp_path, cache=engine.state))[0] == "sent files"
    [cache] = engine.state.path.glob("rules-*.json")
    cache.write_text("[{")
    assert hidden_by(RuleFiles(tmp_path, cache=engine.state))[0] == "sent files"
