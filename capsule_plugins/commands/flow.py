"""The `flow` action: steps with dependencies and conditions, checked as a whole before any of them runs."""

import functools
import graphlib
import operator
import re
from collections.abc import Callable
from typing import Any, Literal

import attrs

from capsule_core import Action, Caller, Effect, Engine, HostLimits, PayloadError, Result, option
from capsule_core.plugin import Invocation, compile_pattern, parse_command, structure
from capsule_plugins.commands.batch import Batch
from capsule_plugins.commands.execute.action import Execute
from capsule_plugins.commands.parts import MOST_PARTS, Part, present, run_part, text_part, workers
from capsule_plugins.commands.run import Run

_DEEPEST = 8
_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_STATUSES = {"ok": "ok", "success": "ok", "failed": "failed", "error": "failed", "skipped": "skipped"}

Field = Literal["status", "exit_code", "output", "route", "error", "reason"]


@attrs.frozen(kw_only=True)
class Condition:
    """A test of an earlier step, or several of them."""

    step: str = option("The step to examine. It runs first.", default="")
    field: Field = option("status is ok, failed or skipped.", default="status")
    op: Literal["eq", "ne", "contains", "matches", "truthy", "falsy", "gt", "gte", "lt", "lte"] = option(
        "matches takes an RE2 pattern.", default="eq"
    )
    value: Any = option("What the field is compared with.", default=None)
    all: tuple["Condition", ...] = option("Conditions that must all hold.", default=())
    any: tuple["Condition", ...] = option("Conditions of which one must hold.", default=())

    def __attrs_post_init__(self) -> None:
        if sum(map(bool, (self.step, self.all, self.any))) != 1:
            raise ValueError("a condition has exactly one of step, all and any")
        if self.depth > _DEEPEST:
            raise ValueError(f"conditions can be nested {_DEEPEST} deep at most")
        if not self.step or self.op in ("truthy", "falsy"):
            return
        if type(self.value) not in (str, int, float):
            raise ValueError(f"{self.op} needs a value that is text or a number")
        if self.op == "matches":
            compile_pattern(str(self.value))
        elif self.op in _ORDERINGS or (self.field == "exit_code" and self.op != "contains"):
            if _number(self.value) is None:
                raise ValueError(f"{self.field} {self.op} needs a number, got {self.value!r:.40}")
        elif self.field == "status" and self.op != "contains" and str(self.value).lower() not in _STATUSES:
            raise ValueError(f"a status is ok, failed or skipped, not {self.value!r:.40}")

    @property
    def depth(self) -> int:
        return max((each.depth + 1 for each in self.all + self.any), default=0)

    @property
    def steps(self) -> set[str]:
        """The ids of the steps that it examines."""
        return {self.step} if self.step else set().union(*(each.steps for each in self.all + self.any))

    def holds(self, look_up: Callable[[str, Field], str | int | None]) -> bool:
        if not self.step:
            results = (each.holds(look_up) for each in self.all + self.any)
            return all(results) if self.all else any(results)
        found = look_up(self.step, self.field)
        text = "" if found is None else str(found).replace("\r\n", "\n")
        if self.op in ("truthy", "falsy"):
            return bool(text.strip() if isinstance(found, str) else found) == (self.op == "truthy")
        if self.op == "contains":
            return str(self.value) in text
        if self.op == "matches":
            return bool(compile_pattern(f"(?m){self.value}", ignore_case=False).search(text))
        if self.op in _ORDERINGS:
            number = _number(text)
            return number is not None and bool(_ORDERINGS[self.op](number, float(self.value)))
        return self._equals(text.strip()) == (self.op == "eq")

    def _equals(self, text: str) -> bool:
        if self.field == "status":
            return text == _STATUSES[self.value.lower()]
        if self.field == "exit_code" or not isinstance(self.value, str):
            return _number(text) == float(self.value)
        return text == self.value.strip()


def _number(value: str | float) -> float | None:
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None


attrs.resolve_types(Condition)


_OBSERVERS = frozenset(
    re.split(
        r"\s+",
        """[ [[ ag awk basename cat cd cmp column comm cut date df diff dirname du echo egrep exit false fd fgrep file
        find get-childitem get-content grep head jq ls md5sum nl od printf ps pwd readlink realpath rg sed
        select-string seq sha1sum sha256sum sleep sort stat tac tail test tr tree true uname uniq wc which whoami
        ava ctest eslint flake8 jasmine jest mocha mypy phpunit prove pylint pyright pytest rspec shellcheck tap
        unittest uvu vitest""",
    )
)
_SCRIPTS = r"(?:run )?(?:test|lint|check|typecheck|build)|ls|list|outdated"
_SUBCOMMANDS = {
    "git": r"blame|cat-file|describe|diff|grep|log|ls-files|ls-tree|merge-base|rev-list|rev-parse|shortlog|show|status"
    r"|branch(?: (?:-[arv]+|--list|--show-current))*$",
    "cargo": "build|check|clippy|metadata|test|tree|fmt --check",
    "go": "build|list|test|vet",
    "dotnet": "build|test",
    "make": "(?:check|lint|test)$",
    "node": "--check|--test",
    "pip": "check|freeze|list|show",
    "ruff": "check|format.* --(?:check|diff)",
    "tsc": ".*--noEmit",
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), _SCRIPTS),
}
_WRITING_OPTIONS = {
    "ava": "-u",
    "awk": "-i|--in-?place",
    "fd": "-[xX]|--exec.*",
    "find": "-(?:delete|exec|ok|fprint|fls).*",
    "jest": "-u",
    "sed": "-[a-zA-Z]*i.*|--in-place.*",
    "sort": "-[a-zA-Z]*o.*",
    "vitest": "-u",
}
_WRITES = "--(?:fix|write|update|snapshot-update)(?:[=S-].*)?|--output(?:=.*)?"


def is_known_check(line: str) -> bool:
    """Say whether every program in the line only observes, tests or builds."""
    invocations = parse_command(re.sub(r"[\d&]?>>? *(?:/dev/null|&\d)", "", line))
    return bool(invocations) and all(map(_is_check, invocations))


def _is_check(invocation: Invocation) -> bool:
    program, args = invocation.program, invocation.args
    writing = "|".join(filter(None, [_WRITES, _WRITING_OPTIONS.get(program)]))
    if invocation.redirected or any(re.fullmatch(writing, arg) for arg in args):
        return False
    if program in _OBSERVERS or args in (("--version",), ("--help",)):
        return True
    words = re.sub(r"^(?:-C \S+ |--no-pager )+", "", " ".join(args))
    return program in _SUBCOMMANDS and bool(re.match(rf"(?:{_SUBCOMMANDS[program]})(?:[ :]|$)", words))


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
    """Check every step, then run each once those that it depends on have ended."""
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
    """Give the effects that the steps' names imply. Each step's own are checked before any step runs."""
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
