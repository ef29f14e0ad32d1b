"""The `research` action. This module loads with every action, so it holds only the declaration."""

from typing import Literal

import attrs

from capsule_core import Action, Caller, Effect, Engine, Result, option

Operation = Literal[
    "list",
    "search",
    "get",
    "new",
    "design",
    "freeze",
    "unfreeze",
    "implement",
    "run",
    "log",
    "collect",
    "cancel",
    "verify",
    "compare",
    "reproduce",
    "export",
    "check",
]
Status = Literal[
    "draft",
    "designed",
    "frozen",
    "implemented",
    "run",
    "verified",
    "refuted",
    "failed",
    "stale",
    "tampered",
    "unconfirmed",
    "unreadable",
]

# For each operation: the field that it needs, and the others that it takes.
_FIELDS = {
    "list": ("", "folder status limit"),
    "search": ("query", "limit"),
    "get": ("ident", ""),
    "new": ("title", "question folder"),
    "design": ("ident", "prereg note fresh runner"),
    "freeze": ("ident", ""),
    "unfreeze": ("ident", "reason confirm"),
    "implement": ("ident", "runner"),
    "run": ("", "ident all folder on jobs pilot seed timeout no_pixi detach inputs"),
    "log": ("ident", "limit"),
    "collect": ("", "ident all folder wait"),
    "cancel": ("ident", "confirm"),
    "compare": ("", "idents folder keys out"),
    "reproduce": ("ident", "on jobs timeout no_pixi inputs tolerance out"),
    "verify": ("ident", "strict skip_judge unqualified runner"),
    "export": ("ident", "format out include_transcripts"),
    "check": ("bundle", "head"),
}


@attrs.frozen(kw_only=True)
class Research:
    """Pre-registered experiments: list, search, get, new, design, freeze, implement, run, verify.

    Also unfreeze, log, collect, cancel, compare, reproduce, export and check.
    Write run.py yourself or have `implement` do so; it must write
    results/results.json and take its seed from CAPSULE_SEED. Pilots are free; the first plain run decides.
    """

    operation: Operation = option("What to do.", positional=True, example="list")
    ident: str | None = option(
        "A capsule's id, slug or folder name; for reproduce also a bundle.", default=None, positional=True
    )
    title: str | None = option("new: its title.", default=None)
    question: str = option("new: the question.", default="")
    folder: str = option("new, list, compare, and with all: a folder under capsules/.", default="")
    status: Status | None = option("list: only this status.", default=None)
    query: str | None = option("search: the words.", default=None)
    limit: int | None = option(
        "list (the newest 100; 0 for all), search (20), log (100).", default=None, minimum=0, maximum=10**6
    )
    prereg: str | None = option("design: the text of prereg.toml, so that no agent is started.", default=None)
    note: str | None = option("design: a wish for the agent.", default=None)
    fresh: bool = option("design: do not revise the present plan.", default=False)
    runner: str | None = option("design, implement, verify: pi, codex or claude.", default=None)
    reason: str | None = option("unfreeze: why. It stays on the record.", default=None)
    confirm: bool = option("unfreeze: go on although results exist. cancel: give up a lost run.", default=False)
    pilot: bool = option("run: a trial that decides nothing.", default=False)
    seed: int | None = option("run: a pilot's seed.", default=None, minimum=0, maximum=2**31 - 1)
    all: bool = option("run, collect: every capsule that waits for it.", default=False)
    on: str | None = option("run: local, dask, slurm or ssh.", default=None)
    jobs: int | None = option("run: how many at once.", default=None, minimum=1, maximum=512)
    timeout: float | None = option("run: seconds; no limit by default.", default=None, minimum=0.1, maximum=10**8)
    no_pixi: bool = option("run: use the current interpreter.", default=False)
    detach: bool = option("run: submit to slurm or dask, and collect later.", default=False)
    inputs: dict[str, str] | None = option("run, reproduce: where inputs are, by name.", default=None)
    wait: bool = option("collect: wait for the run to end.", default=False)
    tolerance: float | None = option("reproduce: in place of the plan's.", default=None, minimum=0)
    idents: tuple[str, ...] = option("compare: the capsules.", default=())
    keys: tuple[str, ...] = option("compare: the results.", default=())
    strict: bool = option("verify: the judge must agree.", default=False)
    skip_judge: bool = option("verify: ask no model.", default=False)
    unqualified: bool = option("verify: a qualified verdict ends with code 6.", default=False)
    format: Literal["bundle", "markdown", "html"] = option("export: the form.", default="bundle")
    out: str | None = option("export, compare (.csv or .svg): the file. reproduce: a folder.", default=None)
    include_transcripts: bool = option("export: bundle the agents' streams too.", default=False)
    bundle: str | None = option("check: an exported zip.", default=None)
    head: str | None = option("check: a ledger hash that was published earlier.", default=None)

    def __attrs_post_init__(self) -> None:
        needed, optional = _FIELDS[self.operation]
        given = [each.name for each in attrs.fields(Research)[1:] if getattr(self, each.name) != each.default]
        if needed and needed not in given:
            raise ValueError(f"{self.operation} needs {needed}")
        if strays := [name for name in given if name not in (needed, *optional.split())]:
            raise ValueError(f"{self.operation} takes no {strays[0]}; it takes {f'{needed} {optional}'.strip()}")
        if self.operation in ("run", "collect") and (self.ident is None) != self.all:
            raise ValueError(f"{self.operation} needs either ident or all")
        if self.operation in ("run", "collect") and self.folder and not self.all:
            raise ValueError("folder goes with all")
        if self.seed is not None and not self.pilot:
            raise ValueError("only a pilot takes a seed: a confirming run's is drawn after its code is hashed")


def _effects(payload: Research) -> Effect:
    if payload.operation in ("list", "search", "get", "check") or (payload.operation == "compare" and not payload.out):
        return Effect.READ
    starts_agent = payload.prereg is None if payload.operation == "design" else not payload.skip_judge
    if payload.operation in ("implement", "run", "log", "collect", "cancel", "reproduce"):
        return Effect.ALL
    if payload.operation in ("design", "verify") and starts_agent:
        return Effect.ALL
    return Effect.READ | Effect.WRITE


def _run(payload: Research, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.research.operations import perform

    return perform(payload, engine, caller)


ACTION = Action("research", Research, _run, effects=Effect.ALL, effects_of=_effects, group="Research", heavy=True)
