"""What the `advisor` action does."""

import re
import typing

import attrs

from capsule_core import Caller, Engine, PayloadError, Reader, Result
from capsule_plugins._support.cache_labels import CacheLabel
from capsule_plugins.advisor import contract
from capsule_plugins.advisor.gauge import Gauge
from capsule_plugins.advisor.ledger import Ledger
from capsule_plugins.advisor.prompts import read_prompt
from capsule_plugins.advisor.records import DATABASE, open_records
from capsule_plugins.advisor.settings import AdvisorSettings
from capsule_plugins.advisor.task import Meter, Task, Wording, is_same_workspace, start_task

_STEPS = (
    "Gather evidence in few rounds, with independent reads in one batch.",
    "Make the changes as one patch or transaction.",
    "Verify once, with the check that decides the matter.",
)
_CONTROLS = (
    "tasks",
    "repeated reads",
    "forced calls",
    "edit notices",
    "reasoning notices",
    "ledgers restored",
    "probes",
    "probes cleared",
)


def plan(prompt: str, previous: str, engine: Engine, caller: Caller) -> Result:
    """A plan is kept under its own id, and never under the caller's: asking for one must not refill a budget."""
    settings = engine.settings(AdvisorSettings)
    if not settings.enabled:
        return Result("The advisor is turned off, so there is no contract.", data={"enabled": False})
    ask = read_prompt(prompt, engine)
    with open_records(engine) as records:
        if re.fullmatch(r"task_[0-9a-f]{16}", previous.lower()):
            owner = Reader("plan", previous.lower())
            task, terms = records.get(Task, owner), records.get(Wording, owner).terms
            if not task.id:
                raise PayloadError(f"There is no {previous} any more. Leave previous_task out to start a new task.")
        elif previous:
            earlier = read_prompt(previous, engine)
            task, terms = start_task(caller.cwd, engine, after=Task(), prompt=previous), earlier.terms
            earlier.add_to(task)
        else:
            task, terms = Task(), []
        is_live = not task.has_expired(settings.lease_seconds) and is_same_workspace(task, caller.cwd, engine)
        if is_new := not (is_live and ask.continues(terms)):
            task, terms = start_task(caller.cwd, engine, after=task, prompt=prompt), []
        ask.add_to(task)
        budget = contract.settle(task, caller.cwd, "normal", engine)
        task_id = f"task_{task.id}"
        records.put(task, Reader("plan", task_id))
        records.put(Wording(terms=terms), Reader("plan", task_id)).add_terms(ask.terms)
    steps = () if task.trivial else _STEPS
    lines = [f"{'New' if is_new else 'Same'} task: {task_id}", task.line or "It is too small to need a budget line."]
    return Result(
        "\n".join([*lines, *(f"{number}. {step}" for number, step in enumerate(steps, 1))]),
        data={
            "enabled": True,
            "task": task_id,
            "new_task": is_new,
            "budget": {**attrs.asdict(budget), "lanes": list(budget.lanes)},
            "steps": list(steps),
            "raw_output": task.asks_raw,
            **_line_data(task.line, engine),
        },
    )


def status(engine: Engine, caller: Caller) -> Result:
    if caller.reader is None:
        raise PayloadError("status is for a call from inside a conversation. From outside, use the operation report.")
    settings = engine.settings(AdvisorSettings)
    with open_records(engine) as records:
        task, gauge = records.get(Task, Reader(caller.reader.session)), records.get(Gauge, caller.reader)
        meter, ledger = records.get(Meter, caller.reader), records.get(Ledger, caller.reader)
    if task.has_expired(settings.lease_seconds) or not is_same_workspace(task, caller.cwd, engine):
        return Result("This conversation has no task in this workspace.", data={"task": None})
    reads = meter.reads if meter.task == task.id else 0
    share = gauge.share_used(settings)
    lines = [f"Task {task.epoch}: {reads} of {task.reads} reads used.", task.line]
    lines += [f"Context {share:.0%} full, pressure {gauge.pressure}."] if share >= 0.01 else []
    lines += [ledger.text(caller.cwd)] if ledger.task == task.id else []
    return Result(
        "\n".join(filter(None, lines)),
        data={
            "task": f"task_{task.id}",
            "epoch": task.epoch,
            "reads": reads,
            "read_limit": task.reads,
            "pressure": gauge.pressure,
            "context_share": round(share, 3),
            **_line_data(task.line, engine),
        },
    )


def report(engine: Engine) -> Result:
    totals: dict[str, int] = {}
    if (engine.state.path / DATABASE).exists():
        with open_records(engine) as records:
            totals = records.totals()

    def group(prefix: str, names: typing.Iterable[str]) -> dict[str, int]:
        return {name: totals.get(prefix + name, 0) for name in names}

    groups = {
        "controls": group("", _CONTROLS),
        "budget_lines": group("budget lines: ", ("sent", "characters", "tokens")),
        "withheld": group("withheld: ", ("read", "loop", "plan", "subagent")),
        "pressure": group("pressure: ", ("high", "critical", "emergency")),
        "cache_patterns": group("cache: ", typing.get_args(CacheLabel)),
    }
    lines = [
        f"{title.replace('_', ' ').capitalize()}: " + ", ".join(f"{name} {n:,}" for name, n in counts.items() if n)
        for title, counts in groups.items()
        if any(counts.values())
    ]
    if any(groups["cache_patterns"].values()):
        lines[-1] += f", in {totals['requests']:,} requests. These are correlations, not causes or savings."
    text = "\n".join(lines) or "The advisor has followed no conversation yet."
    return Result(text, data={**groups, "requests": totals.get("requests", 0)})


def _line_data(line: str, engine: Engine) -> dict[str, object]:
    return {"line": line, "line_chars": len(line), "line_tokens": engine.count_tokens(line)}
