import hashlib
import json
import shutil
import subprocess
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from capsule_core import Caller, CapsuleError
from tests.plugins.research import services
from tests.plugins.research.cli_driver import SEEDED, check, experiment, hangs_once, plan

WRITES = "pathlib.Path('results/results.json').write_text(json.dumps({}))\n"
CONTROL = '[negative_control]\ndescription = "No effect."\nenv = { EFFECT = "0" }\n'


def test_a_capsule_passes_through_the_statuses(lab):
    seen = [lab.new("Größe & Co.", "-f", "a/b", "-q", "Is it?").label]
    assert lab.path == lab.root / "capsules/a/b/0001-groe-co"
    steps = [
        lambda: lab.write("prereg.toml", plan()),
        lambda: lab.ok("freeze", "groe-co"),
        lambda: lab.write("run.py", experiment()),
        lambda: lab.ok("run", "groe-co"),
        lab.verify,
    ]
    for step in steps:
        step()
        seen.append(lab.label)
    assert seen == ["draft", "designed", "frozen", "implemented", "run", "verified"]
    assert tomllib.loads(lab.read("capsule.toml"))["status"] == "verified"
    assert tomllib.loads(lab.read(".prereg.lock"))["sha256"] == hashlib.sha256(plan().encode()).hexdigest()
    verification = json.loads(lab.read("verification.json"))
    assert (verification["predictions_held"], verification["artifacts_complete"]) == (True, True)
    assert (lab.path / "results/stdout.log").exists()


def test_the_manifest_keeps_comments_and_unknown_keys_and_its_status_is_not_believed(lab):
    lab.frozen().write("capsule.toml", f"# mine\ndoi = 'x'\n{lab.read('capsule.toml')}".replace("frozen", "verified"))
    assert lab.label == "implemented"
    lab.run()
    assert lab.read("capsule.toml").startswith("# mine\ndoi = 'x'\n")


def test_a_frozen_plan_cannot_be_designed_written_or_frozen_again(lab, engine):
    lab.frozen()
    for args in (["design", "1"], ["freeze", "1"], ["design", "1", "--from", lab.path / "prereg.toml"]):
        assert "is frozen" in lab(*args).text
    with pytest.raises(CapsuleError, match="is frozen"):
        engine.call("research", {"operation": "design", "ident": "1", "prereg": plan("results.x > 0")})
    assert lab.read("prereg.toml") == plan()


@pytest.mark.parametrize("name", ["prereg.toml", "QUESTION.md", ".prereg.lock"])
def test_a_changed_frozen_file_stops_every_later_step(lab, name):
    lab.frozen().write(name, lab.read(name) + "# more\n")
    for command, code in (("run", 1), ("implement", 1), ("verify", 5)):
        said = lab(command, "1")
        assert (said.code, "changed after freezing (expected " in said.text) == (code, True)


def test_unfreezing_before_results_is_housekeeping(lab):
    lab.frozen()
    assert "Give a reason" in lab("unfreeze", "1", "-r", " ").text
    assert "Warning" not in lab.ok("unfreeze", "1", "-r", 'a "typo"')
    [archive] = (lab.path / ".prereg-history").iterdir()
    record = tomllib.loads((archive / "record.toml").read_text())
    assert (record["reason"], record["results_existed"]) == ('a "typo"', False)
    assert record["superseded_sha256"] == hashlib.sha256((archive / "prereg.toml").read_bytes()).hexdigest()
    assert lab.label == "designed"
    lab.ok("freeze", "1")
    lab.run()
    assert "verified: 1 of 1 check passed" in lab.verify("--unqualified").text
    assert "1 revision (before any results)" in lab.ok("show", "1")


def test_unfreezing_an_edited_plan_says_so_and_archives_the_frozen_one(lab):
    lab.frozen().write("prereg.toml", plan("results.x > 0"))
    assert "Note: pre-registration of capsule 0001 changed after freezing" in lab.ok("unfreeze", "1", "-r", "hm")
    assert next(lab.path.glob(".prereg-history/*/prereg.toml")).read_text() == plan()
    assert lab.read("prereg.toml") == plan("results.x > 0")


def test_unfreezing_after_results_asks_first_and_archives_the_verdict(lab, engine):
    lab.decided(code=experiment("0.1"))
    assert "Nothing was changed" in lab("unfreeze", "1", "-r", "hm").text
    asked = []
    payload = {"operation": "unfreeze", "ident": "1", "reason": "hm"}
    engine.call("research", payload, caller=Caller(confirm=lambda question: not asked.append(question)))
    assert "prefer a new capsule" in asked[0]
    [old] = lab.path.glob(".prereg-history/*/verification.json")
    assert json.loads(old.read_text())["status"] == "refuted"
    assert not (lab.path / "verification.json").exists()
    lab.write("prereg.toml", plan("results.x > 0"))
    lab.ok("freeze", "1")
    assert "no recorded confirming run" in lab.verify().text
    lab.run()
    assert lab.verify("--unqualified").code == 6


def test_a_false_validity_check_fails_and_never_refutes(lab):
    validity = check("expr", "results.x < 0.05", "sane", 'role = "validity"')
    said = lab.decided(plan(more=validity), experiment("0.1"))
    assert (said.code, lab.label) == (4, "failed")
    assert "validity check sane is false" in said.text


@pytest.mark.parametrize(
    ("promise", "x", "code"), [("integer", "2.0", 0), ("integer", "2.5", 4), ("number", "2", 0), ("string", "2", 4)]
)
def test_the_contract_is_enforced_with_its_types(lab, promise, x, code):
    assert lab.decided(plan().replace('"The measurement."', f'{{ type = "{promise}" }}'), experiment(x)).code == code


def test_a_promised_key_that_no_check_reads_must_still_be_there(lab):
    said = lab.decided(plan().replace("[results_contract]", '[results_contract]\nn = "Size."'))
    assert (said.code, "lacks the key n" in said.text) == (4, True)


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("return results['x'] > 0.5", 0, "checks:ok → True"),
        ("return results['x'] > 5", 3, "checks:ok → False"),
        ("return math.isclose(results['x'], 0.9)", 0, "checks:ok → True"),
        ("return 'yes'", 4, "it returned 'yes', not True or False"),
        ("raise KeyError('y')", 4, "KeyError: 'y'"),
        ("import os; os._exit(0)", 4, "the script gave no answer"),
    ],
)
def test_a_script_check_is_frozen_with_the_plan_and_decides(lab, body, code, words):
    lab.new().write("checks.py", f"import math\ndef ok(results):\n    {body}\n")
    lab.write("prereg.toml", plan(more=check("script", "checks:ok", "script")))
    lab.ok("freeze", "1")
    lab.write("run.py", experiment())
    lab.write("checks/__init__.py", "def ok(results):\n    return True\n")
    lab.run()
    said = lab.verify()
    assert (said.code, words in said.text) == (code, True), said.text
    lab.write("checks.py", "def ok(results):\n    return True\n")
    assert "checks.py of capsule 0001 changed after freezing" in lab.verify().text


@pytest.mark.parametrize(
    ("x", "code", "words"),
    [
        ("float(os.environ.get('EFFECT', 1)) + seed / 1e12", 0, "verified:"),
        ("0.9 + seed / 1e12", 4, "also hold under the negative control"),
        ("None if os.environ.get('CAPSULE_CONTROL') else 0.9", 4, "negative control: check main could not be decided"),
        ("1 / float(os.environ.get('EFFECT', 1))", 4, "negative control: run.py exited 1"),
    ],
)
def test_the_negative_control_must_fail_and_must_not_break(lab, x, code, words):
    said = lab.decided(plan(more=CONTROL), SEEDED + WRITES.format(f"{{'x': {x}}}"))
    assert (said.code, words in said.text) == (code, True), said.text


def test_pilots_are_free_counted_and_kept(lab):
    lab.frozen(code=experiment("0.1"))
    assert "FAIL  main" in lab.run("--pilot").text
    lab.write("run.py", experiment())
    assert "with seed 7 " in lab.run("--pilot", "--seed", 7).text
    assert (lab.label, (lab.path / "results").exists()) == ("implemented", False)
    assert lab.run("--seed", 7).code == 2
    lab.run()
    assert "Note: 2 pilot runs, on 2 versions of the code." in lab.verify().text
    assert lab.label == "verified"
    assert len(list(lab.path.glob("runs/*/results/results.json"))) == 3
    assert {file.read_text() for file in lab.path.glob("runs/code-*/run.py")} == {experiment("0.1"), experiment()}


def test_a_pilot_before_the_freeze_is_disclosed(lab):
    lab.new().write("run.py", experiment())
    assert "is not frozen" in lab.run().text
    assert lab.run("--pilot").code == 0
    lab.write("prereg.toml", plan())
    assert "results existed before this freeze" in lab.ok("freeze", "1")


def test_the_seed_is_fresh_recorded_and_not_the_callers(lab, monkeypatch):
    monkeypatch.setenv("CAPSULE_SEED", "7")
    lab.frozen(code=SEEDED + WRITES.format("{'x': seed}"))
    first, second = lab.data("run", "1"), lab.data("run", "1")
    assert len({first["seed"], second["seed"], 7}) == 3
    assert (first["role"], second["role"]) == ("decides", "later run, does not decide")
    assert json.loads(lab.read("results/results.json")) == {"x": first["seed"]}


def test_code_that_never_reads_the_seed_is_shown_as_such(lab):
    code = '"""CAPSULE_SEED"""\nimport json, pathlib  # CAPSULE_SEED\n' + WRITES.format("{'x': 1}")
    assert "it never reads CAPSULE_SEED" in lab.decided(code=code).text
    assert lab.label == "verified (qualified)"


def test_code_that_reads_the_seed_and_drops_it_is_caught_by_a_second_run(lab):
    said = lab.decided(code=SEEDED + WRITES.format("{'x': 1, 'used': seed}"))
    assert "ran on one seed only" in said.text
    lab.run("--pilot")
    assert "had another and gave the same results" in lab.ok("show", "1")


def test_a_crash_fails_the_capsule_and_qualifies_the_run_that_follows(lab):
    lab.frozen(code=experiment(before="print('so far'); 1 / 0"))
    said = lab.run()
    assert (said.code, "ZeroDivisionError" in said.text, lab.label) == (4, True, "failed")
    assert lab.verify().code == 4
    assert "so far" in next(lab.path.glob("runs/*-run/results/stdout.log")).read_text()
    lab.write("run.py", experiment())
    lab.run()
    assert "Qualified: 1 earlier confirming run did not finish." in lab.verify().text


def test_a_run_that_times_out_is_ended_and_recorded(lab):
    lab.frozen(code=experiment(before="import time; time.sleep(600)"))
    assert "timed out after 0.3 s" in lab.run("--timeout", 0.3).text
    assert lab.label == "failed"


def test_a_run_that_kills_capsule_itself_still_counts(lab, capsule):
    lab.frozen(code=experiment(before="os.kill(os.getppid(), 9)"))
    assert capsule("run", "1").returncode == -9
    lab.write("run.py", experiment())
    lab.run()
    assert "1 earlier confirming run did not finish" in lab.verify().text


@pytest.mark.parametrize("where", ["its own copy", "the capsule"])
def test_the_hash_is_checked_after_a_run_even_one_that_failed(lab, where):
    lab.frozen()
    target = "prereg.toml" if where == "its own copy" else str(lab.path / "prereg.toml")
    lab.write("run.py", f"open({target!r}, 'a').write('# looser')\nraise SystemExit(2)")
    said = lab.run()
    words = "changed the frozen file" if where == "its own copy" else "changed after freezing"
    assert (bool(said.code), words in said.text) == (True, True), said.text


def test_a_run_starts_from_the_code_alone_and_sets_unrecorded_results_aside(lab):
    lab.frozen(code=SEEDED).write("results/results.json", '{"x": 0.9}')
    lab.run()
    said = lab.verify().text
    assert "the run wrote no results/results.json" in said
    assert "already held outputs from outside Capsule" in said
    assert next(lab.path.glob("runs/*-set-aside/results/results.json")).read_text() == '{"x": 0.9}'


@pytest.mark.parametrize("name", ["src/helper.py", "data/input.csv", "n:10.csv"])
def test_a_verdict_goes_stale_with_any_code_or_input_and_comes_back_with_it(lab, name):
    lab.frozen().write(name, "# 1\n")
    lab.run()
    lab.verify()
    lab.write("REPORT.md", "Prose is free.")
    lab.write("__pycache__/x.pyc", "")
    assert lab.label == "verified"
    lab.write(name, "# 2\n")
    lab.write("added.py", "")
    assert (lab.label, lab.verify().code) == ("stale (was verified)", 5)
    lab.ok("restore", "1", "--code")
    assert lab.label == "verified"
    assert next(lab.path.glob(f"runs/*-set-aside/{name}")).read_text() == "# 2\n"


def test_linked_input_data_is_hashed_but_not_kept(lab, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/in.txt").write_text("1")
    lab.frozen(code=experiment(before="assert open('data/in.txt').read() == '1'"))
    (lab.path / "data").symlink_to(tmp_path / "data")
    (lab.path / "loop").symlink_to(lab.path)
    lab.run()
    assert lab.verify().code == 0
    assert not list(lab.path.glob("runs/code-*/data"))
    (tmp_path / "data/in.txt").write_text("2")
    assert "data/in.txt changed" in lab.verify().text


def test_a_second_run_is_refused_while_the_first_is_going(lab, engine, tmp_path):
    lab.frozen(code=hangs_once(tmp_path / "started"))
    gone, payload = threading.Event(), {"operation": "run", "ident": "1"}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(engine.call, "research", payload, caller=Caller(cancelled=gone))
        pid, _ = services.noted_pids(tmp_path / "started")
        second = lab.run()
        gone.set()
    assert "Another command is working on capsule 0001" in second.text
    assert "it was cancelled" in first.result().text
    assert len(lab.data("show", "1")["runs"]) == 1
    services.wait_for_end(pid)


def test_a_verdict_survives_git_with_autocrlf_and_names_the_commit(lab, need, tmp_path):
    def git(*args):
        command = [need("git"), "-c", "core.autocrlf=true", "-c", "user.name=t", "-c", "user.email=t@t", *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    (lab.root / ".gitignore").write_text("*.log\n*.jsonl\nruns/\nresults/\n")
    git("commit", "--allow-empty", "-m", "start")
    lab.decided()
    assert tomllib.loads(lab.read(".prereg.lock"))["git_sha"] == git("rev-parse", "HEAD")
    git("add", "-A")
    git("commit", "-m", "decided")
    git("clone", ".", tmp_path / "clone")
    shutil.rmtree(lab.root / "capsules")
    lab.root = tmp_path / "clone"
    assert lab.verify().text.startswith("0001 verified:")
