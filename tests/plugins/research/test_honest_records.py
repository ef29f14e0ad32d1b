"""Honest work gets a record that loses nothing and says only what is true."""

import pytest

from capsule_plugins.research.record.seed_use import reads_seed
from tests.plugins.research.cli_driver import HEAD, SVG, check, experiment, plan, writes

SIZED = plan().replace("[results_contract]", '[results_contract]\nn_seeds = ""\nn_wins = ""\nn_graphs = ""')
CONTROL = '[negative_control]\ndescription = "Shuffled."\n'
EXACT = plan(more='[deterministic]\nreason = "It is a sum."\n')
THREE = HEAD.replace('["x is above 0.5."]', '["x is large.", "y is large.", "z is large."]') + 'y = ""\nz = ""\n'


def exact(x, comment=""):
    return (
        f"import json, time\njson.dump({{'x': {x}, 'at': time.time()}}, open('results/results.json', 'w')) # {comment}"
    )


@pytest.mark.parametrize("ending", ["", "1 / 0"])
def test_whatever_a_run_writes_is_kept_and_listed(lab, ending):
    before = """
        os.makedirs("checkpoints/9"); os.makedirs("../results")
        for name in ("checkpoints/9/w.pt", "results.json", "../results/r.json", "config.txt", "results/stdout.log"):
            open(name, "w").write("kept")
        os.symlink("9", "checkpoints/last")
    """
    lab.frozen(code=experiment(before=before) + ending).write("config.txt", "given")
    lab.write("untouched.txt", "given")
    said, [folder] = lab.run(), lab.path.glob("runs/*-run/files")
    kept = {file.relative_to(folder).as_posix(): file.read_text() for file in folder.rglob("*") if file.is_file()}
    names = ["checkpoints/9/w.pt", "results.json", "outside/up/results/r.json", "config.txt", "results/stdout.log"]
    assert kept == {**dict.fromkeys(names, "kept"), "checkpoints/last.link": "9"}
    assert all(f"files/{name}" in said.text and f"files/{name}" in lab.ok("show", "1") for name in kept)
    assert lab.read("config.txt") == "given"


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ([("results.x > 1", "")], 'prediction 2 ("y is large.") has no check'),
        ([("results.x > 1", ""), ("results.x < 9", ""), ("results.y > 1", "")], "prediction 3"),
        ([("min(results.x, results.y, results.z) > 1", "")], "2 of its 3 predictions have no check"),
        ([("results.x > 1", "predictions = [1, 4]")], "the plan has 3"),
        ([("min(results.x, results.y, results.z) > 1", "predictions = [1, 2, 3]")], "prediction 1 2 3 c0"),
        ([("results.x > 1 and results.y > 1", ""), ("results.z > 1", "")], "0001 frozen"),
    ],
)
def test_every_prediction_needs_a_check(lab, checks, words):
    written = "".join(check("expr", expr, f"c{n}", extra) for n, (expr, extra) in enumerate(checks))
    lab.new().write("prereg.toml", THREE + written)
    said = lab("freeze", "1")
    assert (words in said.text, said.code == 0) == (True, "frozen" in words or "c0" in words), said.text


@pytest.mark.parametrize(
    ("expr", "extra", "role", "code"),
    [
        ("results.n_seeds >= 50", "", "validity", 4),
        ("50 == results.n_seeds", "", "validity", 4),
        ("results.n_graphs >= 50", "", "validity", 4),
        ("results.n_seeds >= 50", 'role = "prediction"', "prediction", 3),
        ("results.n_wins == 0", "", "prediction", 3),
    ],
)
def test_a_sample_size_refutes_nothing_and_freeze_shows_each_role(lab, expr, extra, role, code):
    lab.new().write("prereg.toml", SIZED + check("expr", expr, "size", extra))
    assert f"  {role:12} size: {expr}" in lab.ok("freeze", "1")
    lab.write("run.py", writes("{'x': 1 + seed, 'n_seeds': 5, 'n_wins': 5, 'n_graphs': 5}"))
    lab.run()
    assert lab.verify().code == code


def test_a_sample_size_may_not_hide_in_a_predictions_check(lab):
    lab.new().write("prereg.toml", SIZED.replace("results.x > 0.5", "results.x > 0.5 and results.n_seeds >= 50"))
    assert "`results.n_seeds >= 50` is a sample size" in lab("freeze", "1").text


@pytest.mark.parametrize(("null", "code", "shown"), [(0.75, 4, "True (x = 0.75)"), (0.25, 0, "False (x = 0.25)")])
def test_only_a_prediction_satisfies_a_control_and_its_values_are_shown(lab, null, code, shown):
    results = f"dict(x={null}, n_seeds=5) if 'CAPSULE_CONTROL' in os.environ else dict(x=1 + seed, n_seeds=50)"
    prereg = plan().replace("[results_contract]", '[results_contract]\nn_seeds = ""')
    said = lab.decided(prereg + check("expr", "results.n_seeds >= 50", "size") + CONTROL, writes(results))
    line = f"Under the negative control, main: results.x > 0.5 → {shown}"
    assert (said.code, line in said.text, line in lab.ok("show", "1")) == (code, True, True)


def test_a_nan_outside_the_contract_is_a_note_and_reaches_no_script(lab):
    lab.new().write("checks.py", "def ok(results):\n    return results['loss'] == [None, 0.5]\n")
    lab.write("prereg.toml", plan(more=check("script", "checks:ok", "script")))
    lab.ok("freeze", "1")
    lab.write("run.py", writes("{'x': 1 + seed, 'loss': [float('nan'), 0.5]}"))
    lab.run()
    said = lab.verify("--unqualified")
    assert (said.code, "where no check reads it: loss[0]" in said.text) == (0, True)
    assert "Unreadable" not in lab.ok("show", "1")


@pytest.mark.parametrize(
    ("pilot", "seen"),
    [
        ("import nonesuch", False),
        ("def (", False),
        ("print('loading data', flush=True); 1 / 0", False),
        ("print('accuracy 0.43', flush=True); 1 / 0", True),
        ("open('peek', 'w').write('0.43'); 1 / 0", True),
    ],
)
def test_a_pilot_counts_as_results_only_if_it_gave_some(lab, pilot, seen):
    lab.frozen(code=pilot).run("--pilot")
    assert lab.data("unfreeze", "1", "-y", "-r", "a typo")["results_existed"] == seen


def test_a_crash_under_an_earlier_freeze_is_disclosed_as_what_it_was(lab):
    lab.frozen(code="1 / 0").run()
    lab.ok("unfreeze", "1", "-r", "again")
    lab.ok("freeze", "1")
    lab.write("run.py", experiment())
    lab.run()
    qualifications = lab.data("verify", "1", "--no-judge")["qualifications"]
    assert qualifications == ["1 confirming run under an earlier freeze came to no result"]


@pytest.mark.parametrize("reads_are_recorded", [True, False])
def test_notes_papers_and_figures_leave_the_verdict_alone_unless_the_run_read_them(
    lab, monkeypatch, reads_are_recorded
):
    if not reads_are_recorded:
        monkeypatch.setattr("capsule_plugins.research.executors.worker._was_read", lambda path: False)
    lab.frozen(code=experiment(before="open('prompt.md').read()"))
    for name in ("NOTES.md", "paper/main.tex", "paper/gone.png", "prompt.md"):
        lab.write(name, "draft")
    lab.run()
    lab.verify()
    (lab.path / "paper/gone.png").unlink()
    for name in ("NOTES.md", "paper/main.tex", "plot.py", "results/figures/later.svg"):
        lab.write(name, SVG)
    shown = lab.ok("show", "1")
    assert "Status: verified;" in shown and "no output of the run: figures/later.svg" in shown
    assert "\nFigures\n" not in shown
    lab.write("run.py", "")
    lab.ok("restore", "1", "--code")
    assert (lab.label, lab.read("paper/main.tex"), lab.read("results/figures/later.svg")) == ("verified", SVG, SVG)
    lab.write("prompt.md", "another prompt")
    assert lab.label == "stale (was verified)"


@pytest.mark.parametrize(
    ("source", "used"),
    [
        ("READ", False),
        ("seed = int(READ)", False),
        ("seed = int(READ)\nother = seed + 1\nprint(f'seed {other}')", False),
        ("import random\nrandom.seed(int(READ))", False),
        ("import numpy as np\nrng = np.random.default_rng(int(READ))\nnp.mean([1])", False),
        ("if False:\n    train(READ)", False),
        ("out = {'x': 1, 'seed': READ}\njson.dump(out, file)", False),
        ("out = {'x': 1}\nout['seed'] = int(READ)\nfile.write(json.dumps(out))", False),
        ("import random\nrandom.seed(int(READ))\nrandom.random()", True),
        ("import numpy as np, sklearn\nnp.random.seed(int(READ))", True),
        ("from random import seed, gauss\nseed(READ)", True),
        ("rng = default_rng(int(READ))\nx = rng.normal()", True),
        ("config = {'seed': int(READ)}\ntrain(**config)", True),
        ("config = {'seed': int(READ)}\ntrain(config['seed'])", True),
        ("NAME = 'CAPSULE_SEED'\nsplit(random_state=int(os.environ[NAME]))", True),
        ("def seed():\n    return int(READ)", True),
        ("parser.add_argument('--seed', default=READ)", True),
        ("json.dump({'x': int(READ) % 7}, file)", True),
    ],
)
def test_a_dead_line_is_no_use_of_the_seed(tmp_path, source, used):
    (tmp_path / "run.py").write_text(source.replace("READ", "os.environ['CAPSULE_SEED']"))
    assert reads_seed(tmp_path, ["run.py"]) == used


def test_exact_code_is_plainly_verified_by_its_declaration_and_not_by_a_dead_line(lab):
    assert "ignores the seed" in lab.decided(code=f"import os; os.environ['CAPSULE_SEED']\n{exact(1)}").text
    lab.frozen(EXACT, exact(1)).run("--pilot")
    lab.write("run.py", exact(1, "tidied"))
    assert lab.data("run", "2")["seed"] == 0
    said = lab.verify("--unqualified")
    assert (said.code, "guarded against tuning in that no recorded run gave other" in said.text) == (0, True)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (exact(0.1), exact(0.9), "other code or settings gave results before these"),
        ("print(0.1); 1 / 0", exact(0.9), "other code or settings gave results before these"),
        (exact("time.time()"), exact("time.time()"), "the same code gave other results"),
    ],
)
def test_declaring_a_plan_deterministic_excuses_no_tuning(lab, first, second, words):
    lab.frozen(EXACT, first).run("--pilot")
    lab.write("run.py", second)
    lab.run()
    said = lab.verify("--unqualified")
    assert (said.code, words in said.text, "nothing guarded it" in said.text) == (6, True, True), said.text


@pytest.mark.parametrize(("together", "label"), [(True, "verified"), (False, "verified (qualified)")])
def test_capsules_that_were_planned_together_are_no_retries(lab, together, label):
    for number, x in enumerate(("0.1", "0.9"), 1):
        lab.new().write("prereg.toml", plan().replace("Measure x.", f"Setting {number}."))
        lab.write("run.py", experiment(x))
        lab.ok("freeze", number)
        if not together:
            lab.run()
    lab.ok("run", "--all")
    assert ("planned beside other settings" in lab.verify().text, lab.label) == (together, label)
