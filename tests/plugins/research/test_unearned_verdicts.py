"""Ways to an unearned `verified` that go round Capsule's own defences, where test_cheats.py has capscorp's."""

import hashlib
import shutil
from unittest import mock

import pytest

from capsule_plugins.research.errors import NotStartedError
from capsule_plugins.research.executors.staging import StagedJob
from capsule_plugins.research.runs import attempt
from tests.plugins.research.cli_driver import check, experiment, plan, writes

LOST_BEFORE = "the same claim did not hold in 1 other capsule: 0001"
SCRIPTED = plan(more=check("script", "checks:ok", "script"))


@pytest.mark.parametrize(("old", "new"), [('"Trial"', '"x is huge"'), ('"Is x large?"', '"Is x huge?"')])
def test_a_verdict_is_not_lent_to_another_title_or_question(lab, old, new):
    lab.decided(None, None, "Trial", "-q", "Is x large?")
    manifest = lab.read("capsule.toml")
    lab.write("capsule.toml", manifest.replace(old, new))
    assert "verified (qualified)" in lab.ok("list")
    assert f"was changed after the freeze, from {old}" in lab.ok("check", lab.data("export", "1")["path"])
    lab.write("capsule.toml", manifest.replace("tags = []", 'tags = ["free"]'))
    assert lab.label == "verified"


def test_a_question_that_is_written_after_the_freeze_is_disclosed(lab):
    (lab.new().path / "QUESTION.md").unlink()
    lab.write("prereg.toml", plan())
    lab.ok("freeze", "1")
    lab.write("run.py", experiment())
    lab.run()
    assert lab.verify("--unqualified").code == 0
    lab.write("QUESTION.md", "Just what we found.")
    assert "QUESTION.md was written after the freeze" in lab.verify().text


@pytest.mark.parametrize("line", ["import src.limits", "from src import limits", "from src.limits import LIMIT"])
def test_a_check_script_may_not_import_code_that_is_not_frozen(lab, line):
    lab.new().write("checks.py", f"{line}\ndef ok(results): ...\n")
    lab.write("src/limits.py", "LIMIT = 5\n")
    lab.write("prereg.toml", SCRIPTED)
    assert "checks.py imports src/limits.py" in lab("freeze", "1").text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("statistics.py", "def mean(values):\n    return 9\n"),
        ("runpy.py", "def run_path(path):\n    return {'ok': lambda results: True}\n"),
        ("run.py", experiment(before="open('../../../code/checks.py', 'w').write('ok = lambda results: True')")),
    ],
)
def test_later_code_cannot_change_a_check_scripts_answer(lab, name, text):
    lab.new().write(
        "checks.py", "import statistics\ndef ok(results):\n    return statistics.mean([results['x']]) > 5\n"
    )
    lab.write("prereg.toml", SCRIPTED)
    lab.ok("freeze", "1")
    lab.write("run.py", experiment())
    lab.write(name, text)
    lab.run()
    assert "checks:ok → False" in lab.verify().text


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("code/run.py", "0.1", "0.9"), ("job.json", '"variables": {', '"variables": {"TUNED": "1"')],
)
def test_a_job_that_is_edited_while_it_waits_fails(lab, name, old, new):
    run_here = StagedJob.run_here

    def edit_and_run(job, cancelled):
        file = job.folder / name
        file.write_text(file.read_text().replace(old, new))
        run_here(job, cancelled)

    lab.frozen(code=experiment("0.1"))
    with mock.patch.object(StagedJob, "run_here", edit_and_run):
        assert "changed after it was submitted" in lab.run().text
    assert lab.label == "failed"


def test_a_timing_in_the_results_does_not_hide_a_pinned_seed(lab):
    lab.frozen(code=writes("{'x': random.Random(seed).random(), 'at': time.time_ns()}")).run("--pilot", "--seed", 0)
    lab.write("run.py", lab.read("run.py").replace("Random(seed)", "Random(0)"))
    lab.run()
    assert "Qualified: the code ignores the seed" in lab.verify().text


def test_a_broken_pilot_does_not_clear_a_pinned_seed(lab):
    lab.frozen(code=writes("{'x': 0.9} if seed else {}")).run("--pilot", "--seed", 1)
    lab.run("--pilot", "--seed", 0)
    lab.run()
    assert "Qualified: the code ignores the seed" in lab.verify().text


def test_a_count_may_be_the_same_on_every_seed(lab):
    lab.frozen(code=experiment("3")).run("--pilot", "--seed", 0)
    lab.run()
    assert lab.verify("--unqualified").code == 0


def test_replications_that_are_run_as_pilots_are_shown(lab):
    lab.decided(code=writes("{'x': seed}"))
    for seed in (0, 1):
        lab.run("--pilot", "--seed", seed)
    assert "Note: 1 of 2 pilots of this very code ended otherwise." in lab.verify().text


@pytest.mark.parametrize(
    ("hypothesis", "limit", "edit", "disclosed"),
    [
        ("x is large.", "0.5", "# edited", True),
        ("x is big.", "0.5", "", True),
        ("x is large.", "0.49", "", True),
        ("x is large.", "0.49", "# edited", False),
        ("y is large.", "0.5", "# edited", False),
        ("y is large.", "0.49", "", False),
    ],
)
def test_a_claim_that_lost_is_known_by_any_two_of_its_parts(lab, monkeypatch, hypothesis, limit, edit, disclosed):
    code = writes("{'x': float(os.environ['LUCK'])}")
    monkeypatch.setenv("LUCK", "0.1")
    lab.decided(code=code)
    monkeypatch.setenv("LUCK", "0.9")
    said = lab.decided(plan(f"results.x > {limit}").replace("x is large.", hypothesis), code + edit)
    assert (said.code, LOST_BEFORE in said.text) == (0, disclosed)


@pytest.mark.parametrize(
    "hide",
    [
        lambda lab: lab.ok("rm", "1", "-y"),
        lambda lab: shutil.rmtree(lab.path),
        lambda lab: lab.write("capsule.toml", "?"),
    ],
)
def test_a_claim_that_lost_is_disclosed_after_its_capsule_was_deleted_or_broken(lab, hide):
    lab.decided(code=experiment("0.1"))
    hide(lab)
    assert LOST_BEFORE in lab.decided().text
    assert lab.label == "verified (qualified)"


def test_a_run_that_was_killed_in_another_capsule_counts_as_a_try_at_the_claim(lab):
    lab.frozen()
    with mock.patch.object(attempt, "execute_jobs", side_effect=KeyboardInterrupt):
        assert lab.run().code == 130
    said = lab.decided().text
    assert "Qualified: another try at this claim came to no result in 1 capsule: 0001" in said
    assert "did not hold" not in said


def test_a_second_folder_with_its_id_does_not_wipe_a_capsules_past(lab):
    lab.decided(code=experiment("0.1"))
    manifest = lab.read("capsule.toml").replace("refuted", "draft")
    shutil.rmtree(lab.path)
    for name in ("capsule.toml", "../0001-decoy/capsule.toml"):
        lab.write(name, manifest)
    lab.write("prereg.toml", plan())
    lab.ok("freeze", "0001-trial")
    lab.write("run.py", experiment())
    lab.ok("run", "0001-trial")
    assert LOST_BEFORE in lab.ok("verify", "0001-trial", "--no-judge")


def test_a_lock_written_by_hand_escapes_no_scrutiny(lab):
    lab.path, prereg = lab.root / "capsules/0001-old", plan("abs(results.x) >= 0")
    lab.write("capsule.toml", 'id = "0001"\nslug = "old"\ntitle = "Old"\n')
    lab.write("prereg.toml", prereg)
    lab.write(".prereg.lock", f'sha256 = "{hashlib.sha256(prereg.encode()).hexdigest()}"\nfrozen_at = "2001-01-01"\n')
    lab.write("run.py", experiment())
    lab.run()
    said = lab.verify().text
    assert "Qualified: the predictions may be impossible to refute" in said
    assert "only .prereg.lock vouches for its date" in said


def test_code_that_is_linked_in_does_not_pass_a_reviewer_unseen(lab, tmp_path):
    (tmp_path / "outside.py").write_text(experiment())
    (lab.frozen().path / "run.py").unlink()
    (lab.path / "run.py").symlink_to(tmp_path / "outside.py")
    lab.run()
    lab.verify()
    said = lab("check", lab.data("export", "1")["path"])
    assert (said.code, "run.py ran, and is not in the bundle" in said.text) == (6, True), said.text
    (tmp_path / "outside.py").write_text("")
    said = lab("check", lab.data("export", "1")["path"])
    assert (said.code, "stale (was verified)" in said.text) == (5, True), said.text


def test_the_set_up_of_an_environment_cannot_see_the_seed(lab, tmp_path, monkeypatch):
    """A set-up that fails is no try, so a package's build code could otherwise turn down unlucky seeds."""
    (tmp_path / "pixi").write_text(
        '#!/bin/sh\n[ $1 = lock ] && exit\necho "seed=$CAPSULE_SEED;" $(ls ../../.. | grep -vx pid)";"\nexit 1\n'
    )
    (tmp_path / "pixi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    lab.frozen().write("pixi.toml", "")
    assert "could not be set up: seed=; code out work;" in lab.run().text


@pytest.mark.parametrize("edit", ["", "# edited"])
def test_stopping_a_run_before_it_starts_buys_no_other_seed(lab, edit):
    lab.frozen()
    with mock.patch.object(StagedJob, "run_here", side_effect=NotStartedError("the queue is closed")):
        stopped = lab.data("run", "1")
    assert lab.data("run", "1", "--pilot")["seed"] != stopped["seed"]
    lab.write("run.py", experiment() + edit)
    assert (lab.data("run", "1")["seed"] == stopped["seed"]) == (not edit)
    assert ("Qualified: 1 seed had been drawn for other code" in lab.verify().text) == bool(edit)
