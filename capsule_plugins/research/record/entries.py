"""The entries of a ledger: one class for each thing that can happen to a capsule."""

import typing
from pathlib import PurePath
from typing import Any

import attrs

from capsule_plugins.research.plan.checks import Outcome
from capsule_plugins.research.record.files import Hashes, now


def _inside(_: object, field: "attrs.Attribute[Any]", value: str | dict[str, str]) -> None:
    """A ledger may come from a stranger's bundle, and its paths are opened."""
    for name in [value] if isinstance(value, str) else value:
        if PurePath(name).anchor or ".." in PurePath(name).parts:
            raise ValueError(f"{field.name} leads outside the capsule")


@attrs.frozen(kw_only=True)
class Provenance:
    runner: str | None = None
    runner_version: str | None = None
    provider: str | None = None
    model: str | None = None
    thinking: str | None = None
    executor: str | None = None
    host: str | None = None
    git_sha: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    total_tokens: int | None = None
    cost_usd: float | None = None

    def table(self) -> dict[str, Any]:
        return attrs.asdict(self, filter=lambda _, value: value is not None)


@attrs.frozen(kw_only=True)
class Judgement:
    supports_hypothesis: bool | None = None
    confidence: float | None = None
    reasoning: str = ""
    concerns: tuple[str, ...] = ()
    provenance: Provenance = attrs.Factory(Provenance)
    raw: str | None = None


@attrs.frozen(kw_only=True)
class _Timed:
    at: str = attrs.Factory(now)


@attrs.frozen(kw_only=True)
class Opened(_Timed):
    """The first entry. It is *adopted* if the capsule is older than its ledger."""

    id: str
    adopted: bool = False
    results_existed: bool = False
    verdict: Outcome | None = None


@attrs.frozen(kw_only=True)
class Phase(_Timed):
    """An agent worked on the capsule."""

    folder: str
    phase: str
    error: str | None = None
    provenance: Provenance
    blind: bool = False
    commands: int = 0
    """Shell commands that it ran: a lower bound on its own trials."""
    tampered: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Frozen(_Timed):
    hashes: Hashes = attrs.field(validator=_inside)
    """prereg.toml, its lock, the question and the check scripts."""
    texts: dict[str, str] = attrs.field(validator=_inside)
    """The same files in full, so that they can be put back."""
    title: str | None = None
    question: str | None = None
    """These two are as the manifest had them."""
    claim: str = ""
    code: str | None = None
    """The digest of the code, if run.py was there already."""
    results_existed: bool = False
    adopted: bool = False
    seems_irrefutable: bool = False


@attrs.frozen(kw_only=True)
class Unfrozen(_Timed):
    archive: str = attrs.field(validator=_inside)
    texts: dict[str, str] = attrs.field(validator=_inside)
    reason: str
    superseded_sha256: str
    results_existed: bool


@attrs.frozen(kw_only=True)
class Started(_Timed):
    """Written before the experiment starts, so a run that is killed still counts."""

    run: str = attrs.field(validator=_inside)
    pilot: bool
    plan: str | None
    code: Hashes = attrs.field(validator=_inside)
    seed: int
    reads_seed: bool
    executor: str
    git_sha: str | None = None
    unrecorded_results: bool = False
    """results/ held something that no recorded run had produced."""


@attrs.frozen(kw_only=True)
class Ended(_Timed):
    run: str = attrs.field(validator=_inside)
    error: str | None = None
    ran: bool = True
    """False if the experiment's own code was never reached."""
    exit_code: int | None = None
    outputs: Hashes = attrs.field(factory=dict, validator=_inside)
    control_outputs: Hashes = attrs.field(factory=dict, validator=_inside)
    scripts: dict[str, bool | str] = attrs.Factory(dict)
    control_scripts: dict[str, bool | str] = attrs.Factory(dict)
    outcome: Outcome | None = None
    values: str | None = None
    """A digest of the results that the seed should bear on."""
    environment: str = ""
    host: str = ""
    starts: tuple[str, ...] = ()
    """Each place where the executor started it."""


@attrs.frozen(kw_only=True)
class Verdict(_Timed):
    run: str
    status: Outcome
    strict: bool = False
    judge: Judgement | None = None
    faults: tuple[str, ...] = ()
    lost_elsewhere: tuple[str, ...] = ()
    """Other capsules in which the same claim did not hold."""
    verification: str = ""
    """verification.json in full."""


@attrs.frozen(kw_only=True)
class Restored(_Timed):
    problems: tuple[str, ...]
    reason: str | None = None
    """Given if something could not be put back. It qualifies every later verdict."""
    lost_runs: tuple[str, ...] = ()


Entry = Opened | Phase | Frozen | Unfrozen | Started | Ended | Verdict | Restored
ENTRY_TYPES: dict[str, type[Entry]] = {cls.__name__.lower(): cls for cls in typing.get_args(Entry)}
