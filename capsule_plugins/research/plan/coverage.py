"""Find the predictions of a plan that no check tests."""

import re

from capsule_plugins.research.errors import CheckError
from capsule_plugins.research.plan.expressions import Expression
from capsule_plugins.research.plan.prereg import Check, Prereg
from capsule_plugins.research.plan.sample_sizes import compares_a_sample_size


def unchecked_predictions(prereg: Prereg) -> str | None:
    """Say which predictions may have no check. At a freeze, the author can settle any doubt."""
    named = {number for check in prereg.prediction_checks for number in check.predictions}
    left = {number: text for number, text in enumerate(prereg.predictions, 1) if number not in named}
    free = [check for check in prereg.prediction_checks if not check.predictions]
    if all(check.expr for check in free):
        read = {str(step) for check in free for path in Expression(check.expr).reads for step in path}
        for number, text in left.items():
            mentioned = set(re.findall(r"\w+", text)) & set(prereg.results_contract)
            if len(prereg.predictions) > 1 and mentioned and not mentioned & read:
                return f'prediction {number} ("{text:.80}") has no check'
    conditions = sum(len(Expression(check.expr).conditions) if check.expr else 1 for check in free)
    if conditions < len(left):
        return f"{len(left) - conditions} of its {len(prereg.predictions)} predictions have no check"
    return None


def certainly_unchecked(prereg: Prereg) -> int:
    """Count the predictions that no reading of the checks could cover. A plan that is frozen gets the benefit."""
    stated = {float(each) for each in re.findall(r"\d+(?:\.\d+)?", " ".join(prereg.predictions).replace(",", ""))}
    # A prediction may itself be about the size of the sample.
    sizes = [check for check in prereg.checks if not check.predicts and compares_a_sample_size(check.expr)]
    covered = sum(bool(Expression(check.expr).numbers & stated) for check in sizes)
    covered += sum(_most_covered(check, prereg) for check in prereg.prediction_checks)
    return max(0, len(prereg.predictions) - covered)


def _most_covered(check: Check, prereg: Prereg) -> int:
    if not check.expr:
        return len(prereg.predictions)
    try:
        expression = Expression(check.expr)
    except CheckError:
        return 0
    if expression.list_reads:
        return len(prereg.predictions)
    return max(len(check.predictions), len(expression.reads), expression.comparisons)
