"""The contents of prereg.toml, and how they are read."""

import hashlib
from pathlib import PurePosixPath
from typing import Literal

import attrs

from capsule_plugins.research.documents import Toml
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.plan.refutability import seems_always_true
from capsule_plugins.research.plan.sample_sizes import compares_a_count, compares_a_sample_size
from capsule_plugins.research.plan.sweep import Sweep

MAX_CHECKS = 200
_MANY_ASSUMPTIONS = 6


@attrs.frozen(kw_only=True)
class Promise:
    """One key of the results contract, with how closely a reproduction must match it."""

    description: str = ""
    type: Literal["any", "number", "integer", "boolean", "string", "array", "object"] = "any"
    tolerance: float = attrs.field(default=0.0, validator=attrs.validators.ge(0))
    relative_tolerance: float = attrs.field(default=1e-9, validator=attrs.validators.ge(0))
    reproducible: bool = True
    """False for a value that is expected to differ, such as a timing."""


@attrs.frozen(kw_only=True)
class Check:
    """One condition on the outputs of a run."""

    id: str
    kind: Literal["expr", "artifact", "script"]
    description: str = ""
    role: Literal["prediction", "validity"] | None = None
    predictions: tuple[int, ...] = ()
    """The predictions that it tests, counted from 1."""
    each: bool = False
    """In a sweep, the expression reads one cell's results and must hold in every cell."""
    expr: str = ""
    path: str = ""
    script: str = ""

    @property
    def predicts(self) -> bool:
        """Whether it refutes the hypothesis when false. Any other check shows a broken experiment."""
        return self.role == "prediction" or (self.role is None and self.kind != "artifact")

    @property
    def subject(self) -> str:
        return self.expr or self.path or self.script

    @property
    def script_file(self) -> str:
        return self.script.partition(":")[0].replace(".", "/") + ".py"

    @property
    def artifact(self) -> PurePosixPath:
        return PurePosixPath(self.path.replace("\\", "/"))


@attrs.frozen(kw_only=True)
class NegativeControl:
    """A setting with no effect to find, under which the predictions must not all hold."""

    description: str
    env: dict[str, str] = attrs.Factory(dict)


def _lower_case(text: str) -> str:
    return text.strip().lower()


@attrs.frozen(kw_only=True)
class Input:
    """A file or folder that the experiment reads. It is hashed, and never copied into the capsule."""

    description: str = ""
    path: str = ""
    """Relative to the capsule's folder, unless it is absolute or starts with `~`."""
    url: str = ""
    sha256: str = attrs.field(default="", converter=_lower_case)


@attrs.frozen(kw_only=True)
class Deterministic:
    """The declaration that an experiment gives the same results on every run."""

    reason: str


@attrs.frozen(kw_only=True)
class Prereg:
    """A pre-registration."""

    hypothesis: str
    predictions: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    analysis_plan: str = ""
    results_contract: dict[str, Promise] = attrs.Factory(dict)
    checks: tuple[Check, ...] = ()
    negative_control: NegativeControl | None = None
    inputs: dict[str, Input] = attrs.Factory(dict)
    sweep: Sweep | None = None
    deterministic: Deterministic | None = None

    @property
    def prediction_checks(self) -> list[Check]:
        return [check for check in self.checks if check.predicts]

    @property
    def script_files(self) -> list[str]:
        return sorted({check.script_file for check in self.checks if check.kind == "script"})

    @property
    def claim(self) -> str:
        """A digest of the hypothesis, a colon, and a digest of the prediction checks."""
        checks = "\0".join(sorted(check.subject for check in self.prediction_checks))
        texts = ("".join(text.casefold().split()) for text in (self.hypothesis, checks))
        return ":".join(hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts)

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if len(self.assumptions) > _MANY_ASSUMPTIONS:
            warnings.append(f"{len(self.assumptions)} assumptions leave much room to explain a result away.")
        if self.seems_irrefutable:
            warnings.append(
                "every value that was tried passes the prediction checks, which qualifies the verdict. "
                "Revise them before any run, or add a negative control to show that they can fail."
            )
        return warnings

    @property
    def seems_irrefutable(self) -> bool:
        """Whether no trial value makes a prediction check false. A negative control settles that by experiment."""
        if self.negative_control:
            return False
        return all(
            check.expr and seems_always_true(check.expr, lists=bool(self.sweep) and not check.each)
            for check in self.prediction_checks
        )


def parse_prereg(document: Toml) -> Prereg:
    """Read a plan, and give each sample-size check its role. `validation.valid_prereg` also finds its faults."""
    data = dict(document.data)
    if "check" in data and "checks" not in data:
        data["checks"] = data.pop("check")
    for table, short_form in (("results_contract", "description"), ("inputs", "path")):
        if isinstance(entries := data.get(table), dict):
            data[table] = {key: {short_form: each} if isinstance(each, str) else each for key, each in entries.items()}
    if isinstance(data.get("checks"), list) and len(data["checks"]) > MAX_CHECKS:
        raise ResearchError(f"{document.name} has more than {MAX_CHECKS} checks. Split it into several capsules.")
    prereg = document.build(Prereg, data)
    sizes = _sample_size_checks(prereg)
    checks = tuple(attrs.evolve(check, role="validity") if check in sizes else check for check in prereg.checks)
    return attrs.evolve(prereg, checks=checks)


def _sample_size_checks(prereg: Prereg) -> list[Check]:
    """Find the checks with no stated role that only say how much data there was.

    A count under another name, such as `n_failures`, may be the prediction itself. So it is taken for a size only
    where the other checks are enough for all the predictions, and none of those gives its number.
    """
    unstated = [check for check in prereg.checks if check.expr and check.role is None and not check.predictions]
    sizes = [check for check in unstated if compares_a_sample_size(check.expr)]
    claims = " ".join((prereg.hypothesis, *prereg.predictions))
    counts = [check for check in unstated if check not in sizes and compares_a_count(check.expr, absent_from=claims)]
    others = len(prereg.prediction_checks) - len(sizes) - len(counts)
    if prereg.predictions and others >= len(prereg.predictions):
        return sizes + counts
    return sizes if others or counts else []
