"""The `flow` action: steps with dependencies and conditions, checked as a whole before any of them runs."""

import functools
import graphlib
import operator
from typing import Any

import attrs

from capsule_core import Action, Caller, Effect, Engine, HostLimits, PayloadError, Result, option, structure
from capsule_plugins.commands.batch import Batch
from capsule_plugins.commands.execute.action import Execute
from capsule_plugins.commands.flow_commands import is_known_check
from capsule_plugins.commands.flow_conditions import Condition, Field
from capsule_plugins.commands.parts import MOST_PARTS, Part, run_part, text_part, workers
from capsule_plugins.commands.parts_view import present
from capsule_plugins.commands.run import Run

_EFFECTS = {"run": Effect.EXECUTE, "batch": Effect.EXECUTE, "execute": Effect.EXECUTE, "fetch": Effect.NETWORK}


@attrs.frozen(kw_only=True)
class Step:
    """One call in a flow."""

    id: str = option("Its name.")
    action: str = option("Any action that does not write.", default="run")
    payload: dict[str, Any] = option("The action's payload.", default=attrs.Factory(dict))
    depends_on: tuple[str, ...] = option("The steps to wait for.", default=())
    requires_success: bool | None = option(
        "Skip it unless they succeeded. By default, those that when does not examine.", default=None
    )
    when: Condition | None = option("Skip it unless this holds.", default=None)
    idempotent: bool = option("Needed for a command not known as a read, test or build.", default=False)

    @property
    def name(self) -> str:
        return self.action.strip().lower()

    @property
    def call(self) -> dict[str, Any]:
        """The payload, less the fields that may be written inside it and are not the action's."""
        return {key: value for key, value in self.payload.items() if key not in ("idempotent", "capsule_force")}

    @property
    def examined(self) -> set[str]:
        return self.when.steps if self.when else set()


@attrs.frozen(kw_only=True)
class Flow:
    """Run steps in the order of their dependencies, each on a condition if need be. No step may edit."""

    steps: tuple[Step, ...] = option(
        f"1 to {MOST_PARTS} steps.",
        example=[
            {"id": "a", "payload": {"command": "git --version"}},
            {"id": "b", "payload": {"command": "pwd"}, "depends_on": ["a"]},
        ],
    )
    concurrency: int = option("How many run at once.", default=6, minimum=1, maximum=8)
    max_chars: int = option("The budget of the whole result.", default=12_000, minimum=200)

    def __attrs_post_init__(self) -> None:
        ids = [step.id for step in self.steps]
        if not 1 <= len(ids) <= MOST_PARTS:
            raise ValueError(f"steps takes 1 to {MOST_PARTS} steps, got {len(ids)}")
        for step in self.steps:
            if not step.id.strip() or ids.count(step.id) > 1:
                raise ValueError(f"each step needs an id of its own, and {step.id[:60]!r} is empty or used twice")
            if unknown := sorted({*step.depends_on, *step.examined} - set(ids)):
                raise ValueError(
                    f"{step.id} refers to the unknown step {unknown[0][:60]!r}; there are {', '.join(ids)}"
                )
        try:
            self.order()
        except graphlib.CycleError as error:
            raise ValueError(f"the steps form a cycle, {' -> '.join(error.args[1])}; drop one dependency") from None

    def order(self) -> graphlib.TopologicalSorter[str]:
        order = graphlib.TopologicalSorter({step.id: {*step.depends_on, *step.examined} for step in self.steps})
        order.prepare()
        return order


def flow(payload: Flow, engine: Engine, caller: Caller) -> Result:
    from concurrent.futures import FIRST_COMPLETED, Future, wait

    calls = {step.id: _checked(step, engine, caller) for step in payload.steps}
    order = payload.order()
    parts: dict[str, Part] = {}
    running: dict[Future[Part], str] = {}
    with workers(payload.concurrency, caller) as pool:
        while order.is_active():
            ready = order.get_ready()
            for step in (step for step in payload.steps if step.id in ready):
                if reason := _reason_to_skip(step, parts, engine):
                    parts[step.id] = Part(step.id, reason=reason)
                    order.done(step.id)
                else:
                    running[pool.submit(_run_step, step, calls[step.id], engine, caller)] = step.id
            if not ready:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    parts[running[future]] = future.result()
                    order.done(running.pop(future))
    return present([parts[step.id] for step in payload.steps], payload.max_chars, engine, caller)


def _checked(step: Step, engine: Engine, caller: Caller) -> object:
    """Give the step's payload as its action takes it, or refuse the whole flow."""
    try:
        action = engine.actions.get(step.name)
        if action is None or action is ACTION:
            known = ", ".join(sorted(set(engine.actions) - {"flow"}))
            raise PayloadError(f"a step cannot be {step.action[:60]!r}; the actions are {known}")
        call: object = structure(step.call, action.payload)
        needed = action.effects_of(call) if action.effects_of else action.effects
        if Effect.WRITE in needed:
            raise PayloadError(f"this {action.name} call writes, and a flow makes no edits. Send it by itself")
        if needed & ~caller.allowed:
            raise PayloadError(f"this {action.name} call needs more rights than this tool has")
        if Effect.EXECUTE in needed and not (step.idempotent or step.payload.get("idempotent") is True or _known(call)):
            raise PayloadError(
                "its command is not known as a read, test or build. If it is safe to repeat, set idempotent to true"
            )
    except PayloadError as error:
        raise PayloadError(f"Nothing was run. Step {step.id}: {error}.") from None
    return call


def _known(call: object) -> bool:
    if isinstance(call, Execute):
        return call.language.lower() == "jq"
    runs = call.runs if isinstance(call, Batch) else [call]
    return all(isinstance(run, Run) and is_known_check(run.line) for run in runs)


def _reason_to_skip(step: Step, parts: dict[str, Part], engine: Engine) -> str:
    for name in step.depends_on:
        required = name not in step.examined if step.requires_success is None else step.requires_success
        if required and parts[name].status != "ok":
            return f"{name} failed" if parts[name].status == "failed" else f"{name} was skipped"
    if step.when and not step.when.holds(lambda name, field: _look_up(parts[name], field, engine)):
        return "its condition does not hold"
    return ""


def _look_up(part: Part, field: Field, engine: Engine) -> str | int | None:
    if field == "output":
        # All of it, so that a branch never depends on what a view left out.
        return part.ran.finished.text if part.ran else part.text
    if field == "route" and part.ran:
        return "compressed" if part.ran.trial_view(engine).shortened else "passthrough"
    found: str | int | None = getattr(part, field)
    return found


def _run_step(step: Step, call: object, engine: Engine, caller: Caller) -> Part:
    if isinstance(call, Run):
        return run_part(step.id, call, engine, caller)
    if caller.cancelled.is_set():
        return Part(step.id, reason="cancelled")
    # The budget may yet cut this text, so the reader must not count as having it.
    anonymous = attrs.evolve(caller, reader=None, confirm=None, host=HostLimits(caller.host.name))
    try:
        return text_part(step.id, engine.call(step.name, step.call, caller=anonymous), engine, caller)
    except Exception as error:
        return Part.failure(step.id, error, engine)


def _effects(payload: Flow) -> Effect:
    """What the names alone tell. Each step's own effects are checked before any step runs."""
    return functools.reduce(operator.or_, (_EFFECTS.get(step.name, Effect.READ) for step in payload.steps))


ACTION = Action(
    "flow",
    Flow,
    flow,
    effects=Effect.READ | Effect.EXECUTE | Effect.NETWORK,
    effects_of=_effects,
    group="Output",
    heavy=True,
)
