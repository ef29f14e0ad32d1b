"""What git ignores is in no export, by any way; the record is in every bundle."""

import json
import shutil
import subprocess
import zipfile

import pytest

from tests.plugins.research.cli_driver import SVG, check, experiment, plan

PRIVATE = "name,diagnosis\nPRIVATE,F32.1\n"
RULES_OF_1_0 = "!/results/\n!/results/**\n!/runs/\n!/runs/**\n!/ledger.jsonl\n.env\n.pixi/\n__pycache__/\n"


def git(lab, *args):
    subprocess.run(["git", *args], cwd=lab.root, check=True, capture_output=True)


@pytest.fixture
def lab(lab):
    git(lab, "init")
    return lab


def ignore(lab, rules):
    (lab.root / ".gitignore").write_bytes(rules.encode())


def decide(lab):
    lab.run()
    lab.verify()


def bundled(lab, *options):
    with zipfile.ZipFile(lab.data("export", lab.id, *options)["path"]) as bundle:
        return {name.partition("/")[2] or name: bundle.read(name) for name in bundle.namelist()}


def leaks(lab, *options):
    found = [name for name, data in bundled(lab, *options).items() if b"PRIVATE" in data]
    for form in ("html", "markdown"):
        if "PRIVATE" in (lab.root / lab.data("export", lab.id, "--format", form)["path"]).read_text():
            found.append(form)
    return found


@pytest.mark.parametrize(
    ("file", "rules"),
    [
        (".gitignore", "data/\n"),
        (".gitignore", "\ufeff*.csv\r\n"),
        (".gitignore", "/capsules/*/data/patients.csv\n"),
        (".git/info/exclude", "patients.*\n"),
        ("capsules/0001-trial/.gitignore", f"{RULES_OF_1_0}/data\n"),
        ("capsules/0001-trial/data/.gitignore", "*\n"),
        ("~/.config/git/ignore", "*.csv\n"),
    ],
)
def test_ignored_data_and_its_snapshot_stay_out_wherever_the_rule_stands(lab, private_world, file, rules):
    lab.frozen().write("data/patients.csv", PRIVATE)
    lab.write(".gitignore", RULES_OF_1_0)
    decide(lab)
    assert "data/patients.csv" in leaks(lab)
    path = lab.root / file.replace("~", str(private_world / "home"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(rules.encode())
    assert leaks(lab) == []
    assert "Left out: data/patients.csv (git ignores it)" in lab.ok("export", "1")
    assert "run.py" in bundled(lab)


def test_a_reviewer_learns_what_is_missing_and_the_verdict_stands(lab):
    ignore(lab, "data/\n")
    lab.frozen().write("data/patients.csv", PRIVATE)
    decide(lab)
    contents = bundled(lab)
    assert json.loads(contents["EXPORT.json"])["withheld"]["data/patients.csv"] == "git ignores it"
    assert b"data/patients.csv: git ignores it. Running again needs it: SHA-256 " in contents["EXPORT.md"]
    assert "Not checked: data/patients.csv was left out" in lab.ok("check", "0001-trial.zip")


@pytest.mark.parametrize(
    "copy",
    [
        "runs/code-0123456789ab/data/gone.txt",
        "runs/20300101T000000-implement/replaced/data/gone.txt",
        "runs/20300101T000000-set-aside-2/data/gone.txt",
        "runs/20300101T000000-set-aside/results/rows.csv",
        "runs/20300101T000000-draft/data/gone.txt",
    ],
)
def test_each_kind_of_copy_stays_out_even_if_it_was_committed(lab, copy):
    ignore(lab, "/capsules/*/data/\n*.csv\n")
    lab.frozen().write(".gitignore", RULES_OF_1_0)
    lab.write(copy, PRIVATE)
    git(lab, "add", "--all", "--force")
    assert leaks(lab) == []


def test_a_link_a_renamed_snapshot_and_a_copying_run_let_nothing_through(lab):
    ignore(lab, "data/\n")
    lab.frozen(code=experiment(before="import shutil; shutil.copy('link.txt', 'results/input.csv')"))
    lab.write("data/patients.txt", PRIVATE)
    lab.write("runs/code-0123456789ab/before-the-move.txt", PRIVATE)
    (lab.path / "link.txt").symlink_to("data/patients.txt")
    decide(lab)
    assert lab.read("results/input.csv") == PRIVATE
    assert leaks(lab) == []


def test_a_prompt_or_transcript_that_may_quote_ignored_data_stays_out(lab):
    from capsule_plugins.research.plan.prereg import Prereg
    from capsule_plugins.research.runners import prompts

    ignore(lab, "data/\n")
    lab.frozen().write("data/it's.csv", PRIVATE)
    prompt = prompts.judge(Prereg(hypothesis="h"), "", {"data/it's.csv": PRIVATE})
    lab.write("runs/20300101T000000-judge/prompt.md", prompt)
    lab.write("runs/20300101T000000-implement/events.jsonl", json.dumps({"output": PRIVATE}))
    lab.write("runs/20300101T000000-implement/prompt.md", "Write run.py.")
    assert leaks(lab, "--include-transcripts") == []
    assert "runs/20300101T000000-implement/prompt.md" in bundled(lab)


def test_ignored_outputs_are_not_shown_and_their_checks_do_not_read_as_tampering(lab):
    ignore(lab, "*.csv\n*.svg\nREPORT.md\n")
    writes = f"open('results/rows.csv', 'w').write('PRI' 'VATE'); open('results/figures/a.svg', 'w').write({SVG!r})"
    lab.frozen(plan(more=check("artifact", "results/rows.csv", "rows")), experiment(before=writes))
    lab.write(".gitignore", RULES_OF_1_0)
    decide(lab)
    lab.write("REPORT.md", "PRIVATE")
    assert leaks(lab) == []
    assert "<img" not in (lab.root / "0001-trial.html").read_text()
    assert "Trial: verified" in lab.ok("check", "0001-trial.zip")
    lab.write(".gitignore", f"{RULES_OF_1_0}!/results/figures/*.svg\n")
    assert "results/figures/a.svg" in bundled(lab)


def test_a_withheld_artifact_that_was_broken_still_fails_the_capsule(lab):
    ignore(lab, "*.png\n")
    writes = "open('results/a.png', 'w').write('no image')"
    lab.decided(plan(more=check("artifact", "results/a.png", "figure")), experiment(before=writes))
    assert "results/a.png" not in bundled(lab)
    assert lab("check", "0001-trial.zip").code == 4


@pytest.mark.parametrize("rules", ["*.json\n*.jsonl\n*.toml\n*.log\n*.lock\n*.md\n.*\nruns/\nresults/\n", "capsules/"])
def test_the_record_survives_any_rule(lab, rules):
    lab.frozen().ok("unfreeze", "1", "-r", "a typo")
    lab.ok("freeze", "1")
    decide(lab)
    everything = set(bundled(lab))
    ignore(lab, rules)
    assert {name.rpartition("/")[2] for name in everything - set(bundled(lab))} <= {"run.py"}
    said = lab.data("check", "0001-trial.zip")
    assert (said["label"], said["problems"]) == ("verified", [])
    assert said["flags"] == (["run.py ran, and is not in the bundle"] if rules == "capsules/" else [])


def test_a_file_that_the_user_added_by_force_is_shared(lab):
    ignore(lab, "*.csv\n")
    lab.frozen().write("public.csv", "a\n")
    lab.write(":(odd) name*.csv", PRIVATE)
    git(lab, "add", "--force", lab.path / "public.csv")
    assert ("public.csv" in bundled(lab), leaks(lab)) == (True, [])


def test_rules_hold_before_git_init_and_a_broken_repository_stops_the_export(lab):
    ignore(lab, "data/\n")
    lab.frozen().write("data/patients.csv", PRIVATE)
    (lab.root / ".git/config").write_text("[broken")
    said = lab("export", "1")
    assert (said.code, "Nothing was copied or exported" in said.text, list(lab.root.glob("*.zip"))) == (1, True, [])
    shutil.rmtree(lab.root / ".git")
    assert leaks(lab) == []
