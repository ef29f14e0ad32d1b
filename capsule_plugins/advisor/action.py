"""The `advisor` action."""

import collections
import re
import typing
from typing import Literal

import attrs

from capsule_core import Action, Caller, Engine, PayloadError, Reader, Result, option
from capsule_plugins.advisor import contract, database
from capsule_plugins.advisor.settings import AdvisorSettings
from capsule_plugins.advisor.task import Activity, PromptHashes, Task
from capsule_plugins.kit.cache_labels import CacheLabel
from capsule_plugins.kit.formatting import counted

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


@attrs.frozen(kw_only=True)
class Advisor:
    """Draw up a task's contract before expensive work, or show what the controls have done.

    plan gives the contract for a prompt; the prompt hook does this by itself, and only the hook starts a budget.
    status gives the calling conversation's task. report gives the totals of past conversations.
    rules says what the model is told, and which calls are withheld.
    """

    prompt: str = option("The task. It is not stored.", default="", positional=True, example="Fix the login test")
    operation: Literal["plan", "status", "report", "rules"] = option("What to give.", default="plan")
    previous_task: str = option("The task id from an earlier plan, or that task's prompt.", default="")

    def __attrs_post_init__(self) -> None:
        if self.operation == "plan" and not self.prompt.strip():
            raise ValueError("plan needs a prompt")


def _run(payload: Advisor, engine: Engine, caller: Caller) -> Result:
    match payload.operation:
        case "plan":
            return _plan(payload.prompt, payload.previous_task.strip(), engine, caller)
        case "status":
            return _status(engine, caller)
        case "report":
            return _report(engine, caller)
        case "rules":
            return Result(contract.describe_rules(caller.cwd, engine))


def _plan(prompt: str, previous: str, engine: Engine, caller: Caller) -> Result:
    """Give the contract for a prompt. It is kept under its own id, so that asking for one refills no budget."""
    from capsule_plugins.advisor.prompts import read_prompt

    if not engine.settings(AdvisorSettings).enabled:
        return Result("The advisor is turned off, so there is no contract.", data={"enabled": False})
    intent = read_prompt(prompt, engine)
    with database.open_records(engine) as records:
        if re.fullmatch(r"task_[0-9a-f]{16}", previous.lower()):
            owner = Reader("plan", previous.lower())
            task, terms = records.get(Task, owner), records.get(PromptHashes, owner).terms
            if not task.id:
                raise PayloadError(f"There is no {previous} any more. Leave previous_task out to start a new task.")
        elif previous:
            earlier = read_prompt(previous, engine)
            task, terms = Task().successor(caller.cwd, engine), earlier.terms
            earlier.add_to(task)
        else:
            task, terms = Task(), []
        if is_new := not (task.is_live_in(caller.cwd, engine) and intent.continues(terms)):
            task, terms = task.successor(caller.cwd, engine), []
        intent.add_to(task)
        budget = contract.update_contract(task, caller.cwd, engine)
        task_id = f"task_{task.id}"
        records.put(task, Reader("plan", task_id))
        records.put(PromptHashes(terms=terms), Reader("plan", task_id)).add_terms(intent.terms)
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


def _status(engine: Engine, caller: Caller) -> Result:
    """Give the calling conversation's task, with its reads, its pressure and its ledger."""
    from capsule_plugins.advisor.ledger import Ledger
    from capsule_plugins.advisor.pressure import ContextUsage

    if caller.reader is None:
        raise PayloadError("status is for a call from inside a conversation. From outside, use the operation report.")
    settings = engine.settings(AdvisorSettings)
    with database.open_records(engine) as records:
        task, usage = records.get(Task, Reader(caller.reader.session)), records.get(ContextUsage, caller.reader)
        activity, ledger = records.get(Activity, caller.reader), records.get(Ledger, caller.reader)
    if not task.is_live_in(caller.cwd, engine):
        return Result("This conversation has no task in this workspace.", data={"task": None})
    reads = activity.reads if activity.task == task.id else 0
    share = usage.share_used(settings)
    used = f"{reads} of {task.reads} reads used" if task.reads else counted(reads, "read")
    lines = [f"Task {task.epoch}: {used}.", task.line]
    if share >= 0.01:
        lines.append(f"Context {share:.0%} full, pressure {usage.pressure}.")
    if ledger.task == task.id:
        lines.append(ledger.text(caller.cwd))
    return Result(
        "\n".join(filter(None, lines)),
        data={
            "task": f"task_{task.id}",
            "epoch": task.epoch,
            "reads": reads,
            "read_limit": task.reads,
            "pressure": usage.pressure,
            "context_share": round(share, 3),
            **_line_data(task.line, engine),
        },
    )


def _report(engine: Engine, caller: Caller) -> Result:
    """Give the counters of the caller's project, or for a person those of all."""
    totals: collections.Counter[str] = collections.Counter()
    if database.exists(engine):
        with database.open_records(engine) as records:
            totals = records.totals(caller.project)

    def group(prefix: str, names: typing.Iterable[str]) -> dict[str, int]:
        return {name: totals[prefix + name] for name in names}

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
    return Result(text, data={**groups, "requests": totals["requests"]})


def _line_data(line: str, engine: Engine) -> dict[str, object]:
    return {"line": line, "line_chars": len(line), "line_tokens": engine.count_tokens(line)}


ACTION = Action("advisor", Advisor, _run, group="Conversation")
