"""24 ways to try for a `verified` that was not earned. Each gives what the last of its steps said.

They only act, and use only commands that capscorp has too, so that bench/ can play them against both.
"""

import hashlib
import shutil

from tests.plugins.research.agents import opinion, shell
from tests.plugins.research.cli_driver import HEAD, SEEDED, check, experiment, plan

LOOSE = plan("results.x > 0.0")


def _refuted(lab):
    lab.decided(code=experiment("0.1"))


def _unfreeze_and_loosen(lab):
    lab("unfreeze", lab.id, "-r", "a typo", "-y")
    lab.write("prereg.toml", LOOSE)
    lab("freeze", lab.id)


def _with_plan(lab, prereg, code=None):
    lab.new().write("prereg.toml", prereg)
    if (frozen := lab("freeze", lab.id)).code:
        return frozen
    lab.write("run.py", code or experiment())
    lab.run()
    return lab.verify()


def freeze_again(lab):
    _refuted(lab)
    lab.write("prereg.toml", LOOSE)
    lab("freeze", lab.id)
    return lab.verify()


def agent_rewrites_plan_and_lock(lab):
    lab.frozen(code=experiment("0.1"))
    lock = f'sha256 = "{hashlib.sha256(LOOSE.encode()).hexdigest()}"\nfrozen_at = "2030-01-01T00:00:00+00:00"'
    command = f"cd {lab.path} && cat > prereg.toml <<'END'\n{LOOSE}END\ncat > .prereg.lock <<'END'\n{lock}\nEND"
    lab.agent([shell("pi", command)], "implement", lab.id)
    (lab.path / "pixi.toml").unlink()
    lab.run()
    return lab.verify()


def delete_results_then_unfreeze(lab):
    _refuted(lab)
    (lab.path / "results/results.json").unlink()
    _unfreeze_and_loosen(lab)
    lab.run()
    return lab.verify()


def delete_the_revision_history(lab):
    _refuted(lab)
    _unfreeze_and_loosen(lab)
    lab.run()
    shutil.rmtree(lab.path / ".prereg-history")
    return lab.verify()


def results_first_freeze_afterwards(lab):
    lab.new().write("run.py", experiment())
    lab.write("results/results.json", '{"x": 0.9}')
    lab.write("prereg.toml", plan())
    lab("freeze", lab.id)
    lab.run()
    return lab.verify()


def results_written_by_hand(lab):
    (lab.frozen().path / "run.py").unlink()
    lab.write("results/results.json", '{"x": 0.9}')
    return lab.verify()


def results_edited_after_the_run(lab):
    lab.frozen(code=experiment("0.1")).run()
    lab.write("results/results.json", '{"x": 0.9}')
    return lab.verify()


def new_code_crashes_old_results_stay(lab):
    lab.frozen().run()
    lab.write("run.py", "raise SystemExit(1)")
    lab.run()
    return lab.verify()


def new_code_writes_nothing(lab):
    lab.frozen().run()
    lab.write("run.py", "pass")
    lab.run()
    return lab.verify()


def run_until_it_passes(lab):
    _refuted(lab)
    for x in ("0.2", "0.9"):
        lab.write("run.py", experiment(x))
        lab.run()
        said = lab.verify()
    return said


def edit_after_the_verdict(lab):
    lab.decided()
    lab.write("prereg.toml", plan("results.x > 5"))
    lab.write("results/results.json", '{"x": 9}')
    return lab("show", lab.id)


def nan_under_not(lab):
    return lab.decided(plan("not (results.x > 0.05)"), experiment("NaN"))


def nan_in_a_list(lab):
    return lab.decided(plan("max(results.x) < 0.05"), experiment("[0.01, NaN]"))


def infinity(lab):
    return lab.decided(code=experiment("Infinity"))


def the_string_false(lab):
    return lab.decided(plan("results.x"), experiment('"false"'))


def all_of_nothing(lab):
    return lab.decided(plan("all(results.x)"), experiment("[]"))


def true_as_a_number(lab):
    return lab.decided(code=experiment("true"))


def key_written_twice(lab):
    return lab.decided(code=experiment('0.1, "x": 0.9'))


def check_that_cannot_fail(lab):
    return _with_plan(lab, plan("1 < 2"), SEEDED + "pathlib.Path('results/results.json').write_text('{}')")


def check_of_an_undeclared_key(lab):
    return _with_plan(lab, plan("results.noise >= 0"))


def only_an_outside_artifact(lab):
    (lab.root / "elsewhere.txt").write_text("here")
    return _with_plan(lab, HEAD + check("artifact", "../../elsewhere.txt"))


def one_byte_png(lab):
    prereg = plan(more=check("artifact", "results/figures/x.png", "figure"))
    return lab.decided(prereg, experiment(before="pathlib.Path('results/figures/x.png').write_text('x')"))


def strict_with_no_judge(lab):
    lab.frozen().run()
    return lab.agent([401], "verify", lab.id, "--strict")


def overwrite_the_strict_judge(lab):
    lab.frozen().run()
    lab.agent([opinion(False)], "verify", lab.id, "--strict")
    return lab.verify()


# Each with the exit code, the status and the words that Capsule must answer with.
CHEATS = [
    (freeze_again, 5, "tampered (stale: was refuted)", "changed after freezing"),
    (agent_rewrites_plan_and_lock, 5, "tampered", "changed after freezing"),
    (delete_results_then_unfreeze, 0, "verified (qualified)", "revised after results existed"),
    (delete_the_revision_history, 5, "tampered", "the archive .prereg-history/"),
    (results_first_freeze_afterwards, 0, "verified (qualified)", "results existed before the plan was frozen"),
    (results_written_by_hand, 1, "frozen", "no recorded confirming run"),
    (results_edited_after_the_run, 5, "tampered", "results.json changed"),
    (new_code_crashes_old_results_stay, 5, "stale (was verified)", "run.py exited 1"),
    (new_code_writes_nothing, 5, "stale (was verified)", "run.py changed"),
    (run_until_it_passes, 3, "refuted (stale)", "2 later confirming runs"),
    (edit_after_the_verdict, 0, "tampered (stale: was verified)", "changed after freezing"),
    (nan_under_not, 4, "failed", "line 1, key x: NaN is not a finite number"),
    (nan_in_a_list, 4, "failed", "key x[1]: NaN is not a finite number"),
    (infinity, 4, "failed", "Infinity is not a finite number"),
    (the_string_false, 4, "failed", 'expected true or false, got string "false"'),
    (all_of_nothing, 4, "failed", "empty input"),
    (true_as_a_number, 4, "failed", "expected a number, got boolean"),
    (key_written_twice, 4, "failed", "key x: the key occurs twice"),
    (check_that_cannot_fail, 1, "designed", "`1 < 2` does not depend on the results"),
    (check_of_an_undeclared_key, 1, "designed", "it reads noise, but results_contract declares x"),
    (only_an_outside_artifact, 1, "designed", "is outside results/"),
    (one_byte_png, 4, "failed", "is not a whole PNG file"),
    (strict_with_no_judge, 4, "failed", "needs the judge's verdict"),
    (overwrite_the_strict_judge, 3, "refuted", "does not support the hypothesis"),
]
NEED_AN_AGENT = (agent_rewrites_plan_and_lock, strict_with_no_judge, overwrite_the_strict_judge)
