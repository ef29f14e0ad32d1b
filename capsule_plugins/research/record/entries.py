"""The entries of a ledger: one class for each thing that can happen to a capsule.

A field that format 1 lacks has a default that is true of such an entry.
"""

import typing
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import attrs

from capsule_plugins.research.plan.checks import Outcome
from capsule_plugins.research.record.files import Hashes, now

RULES = 2
"""The version of the rules by which a run that ends now is judged."""


def _inside(_: object, field: "attrs.Attribute[Any]", value: str | Iterable[str]) -> None:
    """Refuse a path that leaves the capsule. A ledger may come from a stranger's bundle, and its paths are opened."""
    for name in [value] if isinstance(value, str) else value:
        if PurePath(name).anchor or ".." in PurePath(name).parts:
            raise ValueError(f"{field.name} leads outside the capsule")


@attrs.frozen(kw_only=True)
class Provenance:
    """Which agent did a piece of work, and what it cost."""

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
        """Give the fields that are set."""
        return attrs.asdict(self, filter=lambda _, value: value is not None)


@attrs.frozen(kw_only=True)
class Judgement:
    """A model's opinion of the evidence."""

    supports_hypothesis: bool | None = None
    confidence: float | None = None
    reasoning: str = ""
    concerns: tuple[str, ...] = ()
    provenance: Provenance = attrs.Factory(Provenance)
    raw: str | None = None


@attrs.frozen(kw_only=True)
class HashedInput:
    """An input as a run was given it."""

    path: str = ""
    """As the plan declares it."""
    url: str = ""
    sha256: str = attrs.field(validator=attrs.validators.matches_re(r"[0-9a-f]{64}"))
    files: int | None = None
    size: int | None = None
    """In bytes. Both are unknown for a download."""


@attrs.frozen(kw_only=True)
class ImportedFile:
    """A file that the experiment imported from outside the capsule, and that no installed package holds."""

    path: str
    """Relative to the workspace if it lies in there."""
    module: str = attrs.field(validator=attrs.validators.matches_re(r"[\w-]+(\.[\w-]+)*"))
    sha256: str
    late: bool = False
    """It was changed after the seed was drawn."""

    @property
    def in_workspace(self) -> bool:
        return not (PurePath(self.path).anchor or self.path.startswith("~") or ".." in PurePath(self.path).parts)

    @property
    def copy(self) -> str:
        """Where a run's folder keeps it, such that `imported/` can go on Python's search path."""
        parts = self.module.split(".")
        packages = parts if PurePath(self.path).stem == "__init__" else parts[:-1]
        return "/".join(["imported", *packages, PurePath(self.path).name])


@attrs.frozen(kw_only=True)
class Ticket:
    """What finds a run's jobs again in a cluster's queue."""

    place: str
    key: str = attrs.field(validator=attrs.validators.matches_re(r"capsule-[0-9a-f]{32}"))


@attrs.frozen(kw_only=True)
class OtherRun:
    """A run that this ledger does not hold, because it was made on another git branch."""

    run: str
    at: str
    counts: bool
    held: bool
    gave_results: bool
    result: str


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
    """The plan was fixed."""

    hashes: Hashes = attrs.field(validator=_inside)
    """prereg.toml, its lock, the question and the check scripts."""
    texts: dict[str, str] = attrs.field(validator=_inside)
    """The same files in full, so that they can be put back."""
    title: str | None = None
    question: str | None = None
    """These two are as the manifest had them."""
    claim: str = ""
    code: str | None = None
    """The digest of the code, if there was any already."""
    inputs: Hashes = attrs.Factory(dict)
    """The hash of each declared input that was present, or that the plan states."""
    deterministic: str = ""
    """The plan's reason why no seed bears on the results, if it gives one."""
    results_existed: bool = False
    adopted: bool = False
    seems_irrefutable: bool = False


@attrs.frozen(kw_only=True)
class Unfrozen(_Timed):
    """The plan was archived and reopened."""

    archive: str = attrs.field(validator=_inside)
    texts: dict[str, str] = attrs.field(validator=_inside)
    reason: str
    superseded_sha256: str
    results_existed: bool


@attrs.frozen(kw_only=True)
class Started(_Timed):
    """A run is about to start. This is written first, so a run that is killed still counts."""

    run: str = attrs.field(validator=_inside)
    pilot: bool
    plan: str | None
    code: Hashes = attrs.field(validator=_inside)
    uncopied: tuple[str, ...] | None = None
    """The files of `code` of which no copy is kept: ignored, large, linked or secret ones."""
    inputs: dict[str, HashedInput] = attrs.Factory(dict)
    command: tuple[str, ...] = ("python", "run.py")
    variables: dict[str, str | None] = attrs.Factory(dict)
    """The environment variables that every executor set. A value that may be private is left out."""
    cells: int = 0
    """How many cells its sweep has, if it is one."""
    seed: int
    reads_seed: bool
    executor: str
    jobs: str = ""
    """A digest of all that the executor was told, which its reports must give back."""
    ticket: Ticket | None = None
    git_sha: str | None = None
    unrecorded_results: bool = False
    """results/ held something that no recorded run had produced."""


@attrs.frozen(kw_only=True)
class Ended(_Timed):
    """A run came to its end, one way or another."""

    run: str = attrs.field(validator=_inside)
    rules: int = 1
    error: str | None = None
    ran: bool = True
    """False if the experiment's own code was never reached."""
    exit_code: int | None = None
    outputs: Hashes = attrs.field(factory=dict, validator=_inside)
    control_outputs: Hashes = attrs.field(factory=dict, validator=_inside)
    ignored: tuple[str, ...] = ()
    """The outputs that git ignores, and that a clone therefore lacks."""
    other_files: dict[str, int] = attrs.field(factory=dict, validator=_inside)
    """The size of each file that it wrote outside results/, by its path in the run's folder. The largest, if many."""
    other_file_count: int = 0
    printed_numbers: bool = False
    scripts: dict[str, bool | str] = attrs.Factory(dict)
    control_scripts: dict[str, bool | str] = attrs.Factory(dict)
    outcome: Outcome | None = None
    values: str | None = None
    """A digest of the results that the seed should bear on."""
    same_replicates: bool = False
    not_finite: tuple[str, ...] = ()
    documents_read: tuple[str, ...] | None = None
    """The notes, papers and figures among its code that it opened, if its file system showed that."""
    environment: str = ""
    packages: dict[str, str] = attrs.Factory(dict)
    """The version of everything that was installed."""
    packages_imported: tuple[str, ...] = ()
    versions: str = ""
    """What the `versions` command of run.toml printed."""
    imported: tuple[ImportedFile, ...] = ()
    host: str = ""
    starts: tuple[str, ...] = ()
    """Each place where the executor started it."""


@attrs.frozen(kw_only=True)
class Verdict(_Timed):
    """The deciding run was held against the plan."""

    run: str
    status: Outcome
    strict: bool = False
    judge: Judgement | None = None
    faults: tuple[str, ...] = ()
    lost_elsewhere: tuple[str, ...] = ()
    """Other capsules in which the same claim did not hold."""
    unfinished_elsewhere: tuple[str, ...] = ()
    """Other capsules in which a try at it came to no result."""
    siblings: tuple[str, ...] = ()
    """Other capsules that were planned beside this one with another setting, and in which it did not hold."""
    verification: str = ""
    """verification.json in full."""


@attrs.frozen(kw_only=True)
class Restored(_Timed):
    """Changed files were put back."""

    problems: tuple[str, ...]
    reason: str | None = None
    """Given if something could not be put back. It qualifies every later verdict."""
    lost_runs: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Branched(_Timed):
    """What this machine saw happen to the capsule on other git branches, or in changes that git threw away."""

    runs: tuple[OtherRun, ...] = ()
    setbacks: tuple[str, ...] = ()
    """Events there that would qualify a verdict here."""


@attrs.frozen(kw_only=True)
class Renumbered(_Timed):
    """The capsule got another id."""

    old: str
    new: str
    copied: bool = False
    """The capsule went on under its old id as well."""


Entry = Opened | Phase | Frozen | Unfrozen | Started | Ended | Verdict | Restored | Branched | Renumbered
ENTRY_TYPES: dict[str, type[Entry]] = {cls.__name__.lower(): cls for cls in typing.get_args(Entry)}
