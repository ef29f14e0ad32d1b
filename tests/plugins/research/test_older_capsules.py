"""Capsules that Capsule 1.0.0 really wrote. The archive is never made again."""

import shutil
from pathlib import Path

import pytest

from capsule_plugins.research.documents import Toml
from capsule_plugins.research.plan.coverage import certainly_unchecked
from capsule_plugins.research.plan.prereg import parse_prereg
from tests.plugins.research.cli_driver import check, commit, git, plan, snapshot


@pytest.fixture
def old(lab):
    shutil.unpack_archive(Path(__file__).with_name("written-by-1.0.0.zip"), lab.root)
    return lab


@pytest.mark.parametrize(
    ("name", "label", "code", "why"),
    [
        ("honest", "verified", 0, ""),
        ("refuted", "refuted", 3, ""),
        ("nan", "failed", 4, "NaN is not a finite number"),
        ("too-few", "failed", 4, "Unearned: it was refuted only because a sample-size check counted as a prediction"),
        ("control", "failed", 4, "Unearned: it was verified only because a sample-size check"),
        ("unchecked", "unconfirmed (was verified)", 4, "none covers 1 of the 2 predictions"),
        ("dead-line", "verified (qualified)", 0, "the code ignores the seed"),
    ],
)
def test_a_verdict_is_kept_unless_it_was_unearned(old, name, label, code, why):
    before = snapshot(old.root / "capsules")
    assert (old.data("show", name)["label"], why in old.ok("show", name)) == (label, True)
    assert old("check", old.data("export", name)["path"]).code == code
    assert snapshot(old.root / "capsules") == before
    assert old("verify", name, "--no-judge").code == code
    assert (snapshot(old.root / "capsules") == before) == ("Unearned" not in why)


def test_an_old_capsule_is_reproduced_and_an_old_plan_is_run(old):
    assert old("reproduce", "honest").code == 0
    old.ok("run", "not-run")
    assert old("verify", "not-run", "--no-judge", "--unqualified").code == 0


@pytest.mark.parametrize("step", [("doctor", "--repair"), ("verify", "8", "--no-judge"), ("list",)])
def test_copies_of_ignored_files_that_were_committed_are_taken_out_of_git(old, tmp_path, step):
    def tracked():
        return [name for name in git(old.root, "ls-files").split() if name.endswith(".csv")]

    (old.root / ".gitignore").write_text("*.csv\n")
    git(old.root, "init")
    commit(old.root)
    copies = tracked()
    assert (len(copies), "Earlier commits may hold them" in old(*step).text) == (3, True)
    commit(old.root)
    assert (tracked(), all((old.root / name).exists() for name in copies)) == ([], True)
    git(old.root, "clone", ".", tmp_path / "clone")
    old.root = tmp_path / "clone"
    assert old("verify", "8", "--no-judge", "--unqualified").code == 0


@pytest.mark.parametrize(("second", "unchecked"), [("There are 1,000 rows.", 0), ("y is above 2.", 1)])
def test_a_sample_size_check_covers_only_a_prediction_of_that_size(second, unchecked):
    text = plan(more=check("expr", "results.n >= 1000", "size")).replace('0.5."]', f'0.5.", "{second}"]')
    assert certainly_unchecked(parse_prereg(Toml.parse(text, "prereg.toml"))) == unchecked
