"""Capsules in a git repository: private data, branches and colleagues."""

import shutil

import pytest

from capsule_plugins.research.record.ledger import Chain
from tests.plugins.research.cli_driver import (
    SVG,
    Driver,
    check,
    commit,
    experiment,
    git,
    path_without,
    plan,
    snapshot,
    writes,
)

PRIVATE = "name,diagnosis\nPRIVATE,F32.1\n"


@pytest.fixture
def lab(lab, need):
    need("git")
    git(lab.root, "init")
    commit(lab.root)
    return lab


def clone(lab, tmp_path):
    commit(lab.root)
    git(lab.root, "clone", ".", tmp_path / "clone")
    return lab.elsewhere(tmp_path / "clone") if lab.path else Driver(tmp_path / "clone")


def staged_with(lab, words):
    git(lab.root, "add", "-A")
    return [name for name in git(lab.root, "ls-files", "-z").split("\0")[:-1] if words in (lab.root / name).read_text()]


def pull(lab, other):
    commit(lab.root)
    commit(other.root)
    git(lab.root, "pull", "--no-rebase", "--no-edit", other.root, "main")


@pytest.mark.parametrize("rule", ["data/", "*.csv", r"/capsules/0001-trial/data/a \[1].csv"])
def test_ignored_data_is_in_no_copy_and_a_clone_without_it_keeps_the_verdict(lab, tmp_path, rule):
    (lab.root / ".gitignore").write_text(rule)
    lab.frozen(code=experiment(before="import shutil; shutil.copy('data/a [1].csv', 'results/renamed.txt')"))
    lab.write("data/a [1].csv", PRIVATE)
    lab.run("--pilot")
    lab.run()
    assert (lab.verify().code, staged_with(lab, "PRIVATE")) == (0, [])
    theirs = clone(lab, tmp_path)
    said = theirs.verify("--unqualified")
    assert (said.code, "not present here, so not compared with the record: data/a [1].csv" in said.text) == (0, True)
    theirs.write("data/a [1].csv", "other data")
    assert theirs.label == "stale (was verified)"


@pytest.mark.parametrize("rule", ["*.svg", "results/", "/capsules/*/results/figures/"])
def test_an_ignored_output_stays_out_and_its_check_goes_by_the_record(lab, tmp_path, rule):
    (lab.root / ".git/info/exclude").write_text(rule)
    figure = f"open('results/figures/x.svg', 'w').write({SVG!r} + 'priv'.upper() + 'ATE')"
    lab.decided(plan(more=check("artifact", "results/figures/x.svg", "figure")), experiment(before=figure))
    assert staged_with(lab, "PRIVATE") == []
    theirs = clone(lab, tmp_path)
    said = theirs.verify("--unqualified")
    assert (said.code, "not present here; it was whole when the run ended" in said.text) == (0, True), said.text
    assert git(theirs.root, "status", "--short") == ""


def test_a_rule_that_comes_later_reaches_the_copies(lab):
    lab.frozen().write("data/a.csv", PRIVATE)
    lab.run()
    (lab.root / ".gitignore").write_text("/capsules/*/data/")
    assert "git does not ignore these copies" in lab("doctor").text
    lab.verify()
    assert staged_with(lab, "PRIVATE") == []


def test_the_record_is_committed_whatever_is_ignored(lab, tmp_path):
    (lab.root / ".gitignore").write_text("*.json\n*.jsonl\n*.toml\n*.log\n*.lock\n*.md\n.*\nruns/\nresults/\ncells/\n")
    lab.frozen(plan("min(results.x) > 0.5", "[sweep]\nreplicates = 2\n"), writes("{'x': 1 + seed}"))
    lab.ok("unfreeze", "1", "-r", "a typo")
    lab.ok("freeze", "1")
    lab.run()
    verdict = lab.verify()
    assert (verdict.code, clone(lab, tmp_path).verify()) == (0, verdict)


def test_each_branch_shows_its_own_state_and_a_second_first_run_is_disclosed(lab):
    lab.frozen(code=experiment("0.1", before="open('model.pt', 'w')"))
    commit(lab.root)
    git(lab.root, "switch", "-c", "try")
    lab.run()
    lab.verify()
    lab.new("Only here")
    commit(lab.root)
    git(lab.root, "switch", "main")
    assert lab.ok("list") == "0001  implemented  Trial\n"
    lab.path = lab.root / "capsules/0001-trial"
    lab.run("--pilot")
    commit(lab.root)
    git(lab.root, "switch", "try")
    assert lab.label == "refuted"
    git(lab.root, "switch", "-c", "again", "main~1")
    lab.write("run.py", experiment())
    lab.run()
    said = lab.verify().text
    assert "Qualified: 1 confirming run on another git branch, or undone by git (predictions did not hold)" in said
    assert "other capsule" not in said
    assert "another git branch" in lab.ok("check", lab.data("export", "1")["path"])


def test_a_plan_that_is_frozen_after_git_threw_results_away_is_disclosed(lab):
    lab.new().write("prereg.toml", plan())
    lab.write("run.py", experiment())
    commit(lab.root)
    lab.run("--pilot")
    git(lab.root, "stash", "--include-untracked")
    assert "results existed before this freeze" in lab.ok("freeze", "1")


def test_git_does_not_undo_what_a_strict_verify_found(lab, monkeypatch):
    monkeypatch.setenv("PATH", path_without("pi"))
    lab.decided()
    commit(lab.root)
    assert lab("verify", "1", "--strict").code == 4
    git(lab.root, "checkout", ".")
    assert lab.label == "verified (qualified)"
    lab.verify()
    assert "a strict verify got no verdict" in lab.ok("check", lab.data("export", "1")["path"])


def test_cutting_a_ledger_below_its_commit_is_still_tampering(lab):
    lab.frozen().run("--pilot")
    commit(lab.root)
    shutil.rmtree(lab.path / "runs")
    lab.write("ledger.jsonl", "".join(lab.read("ledger.jsonl").splitlines(keepends=True)[:2]))
    assert lab.label == "tampered"


def test_verify_writes_nothing_twice_and_two_first_verdicts_merge(lab, tmp_path):
    lab.frozen().run()
    theirs = clone(lab, tmp_path)
    lab.verify()
    theirs.verify()
    pull(lab, theirs)
    before = snapshot(lab.path)
    assert (lab.verify("--unqualified").code, snapshot(lab.path)) == (0, before)


def test_two_peoples_pilots_of_one_capsule_merge(lab, tmp_path):
    theirs = clone(lab.frozen(), tmp_path)
    lab.run("--pilot")
    theirs.run("--pilot")
    pull(lab, theirs)
    lab.run()
    assert "Note: 2 pilot runs" in lab.verify("--unqualified").text
    chain = Chain.read(lab.path / "ledger.jsonl")
    assert (lab.label, chain.ends) == ("verified", (chain.head,))


def test_of_two_merged_deciding_runs_the_other_is_disclosed(lab, tmp_path):
    theirs = clone(lab.frozen(), tmp_path)
    theirs.write("run.py", experiment("0.1"))
    theirs.run()
    lab.run()
    with pytest.raises(AssertionError, match="CONFLICT"):
        pull(lab, theirs)
    git(lab.root, "checkout", "--theirs", ".")
    commit(lab.root)
    lab.ok("restore", "1", "--code")
    assert "Qualified: 1 later run ended otherwise (predictions did not hold)" in lab.verify().text


def test_two_capsules_with_one_id_merge_and_one_is_renumbered(lab, tmp_path):
    theirs = clone(lab, tmp_path)
    theirs.decided(plan("results.x > 0.6").replace("large", "big"), None, "Theirs")
    lab.decided()
    pull(lab, theirs)
    assert "capsule renumber" in lab.ok("list")
    assert "no free id" in lab("renumber", "theirs", "1").text
    lab.ok("renumber", "0001-trial")
    expected = "0001  verified  Theirs\n0002  verified  Trial\n"
    assert (lab.ok("list"), "it was capsule 0001" in lab.ok("show", "2")) == (expected, True)
    pull(theirs, lab)
    assert theirs.ok("list") == expected
    assert theirs("check", theirs.data("export", "2")["path"]).code == 0


def test_renumbering_hides_neither_a_loss_nor_a_copy(lab):
    lab.frozen(code=experiment("0.1"))
    shutil.copytree(lab.path, lab.path.with_name("0001-copy"))
    lab.ok("renumber", "copy")
    lab.ok("run", "1")
    lab.ok("renumber", "1", "7")
    lab.path = lab.path.with_name("0002-copy")
    lab.write("run.py", experiment())
    lab.run()
    said = lab.verify().text
    assert "this is a copy of capsule 0001" in said
    assert "the same claim did not hold in 1 other capsule: 0007" in said
