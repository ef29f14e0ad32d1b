"""Evaluate a recorded run from the files in its folder."""

import attrs

from capsule_plugins.research.plan.checks import Evaluation, Outputs, evaluate
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.record import integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.history import Attempt


def evaluate_attempt(capsule: Capsule, prereg: Prereg, attempt: Attempt) -> Evaluation:
    """Evaluate the plan's checks on a run that has ended, and on its negative control."""
    end, folder = attempt.end, capsule.run_folder(attempt.name)
    assert end
    was_sound = end.outcome != "failed"
    outputs = Outputs(
        folder=folder / "results",
        seed=attempt.start.seed,
        scripts=end.scripts,
        absent=integrity.absent_outputs(capsule, attempt, f"runs/{attempt.name}/results") if was_sound else (),
        all_finite=end.rules == 1,
    )
    control = attrs.evolve(outputs, folder=folder / "control", scripts=end.control_scripts)
    evaluation = evaluate(prereg, outputs, control if prereg.negative_control else None)
    if not (was_sound or evaluation.faults):
        return attrs.evolve(evaluation, faults=("its outputs were broken when the run ended",))
    return evaluation
