"""Draw up a task's contract: the one line that the model is told, and the limits behind it."""

from pathlib import Path

from capsule_core import Engine
from capsule_core.budget import Budget, Pressure, Situation, compose
from capsule_plugins.advisor.settings import AdvisorSettings
from capsule_plugins.advisor.task import Task

_WORDS, _COMPLEX_WORDS, _FEWEST_WORDS = 220, 360, 90
_COMPLEX_READS = 1.5
_READS_PER_LANE = 0.25
_SHARE_OF_WORDS: dict[Pressure, float] = {"normal": 1, "high": 0.75, "critical": 0.55, "emergency": 0.35}
# Gentler than for words: a read that was needed and is withheld costs a whole turn of the full context.
_SHARE_OF_READS: dict[Pressure, float] = {"normal": 1, "high": 0.9, "critical": 0.75, "emergency": 0.6}


def own_budget(situation: Situation, engine: Engine) -> Budget:
    """Give the advisor's part of the budget. Unless the user has set limits, it has none."""
    settings, reads = engine.settings(AdvisorSettings).in_force(), None
    if settings.reads:
        scale = (_COMPLEX_READS if situation.complex else 1) + _READS_PER_LANE * len(situation.lanes)
        reads = max(round(settings.reads * scale * _SHARE_OF_READS[situation.pressure]), 1)
    words = (_COMPLEX_WORDS if situation.complex else _WORDS) * _SHARE_OF_WORDS[situation.pressure]
    return Budget(
        reads=reads,
        words=max(int(round(words, -1)), _FEWEST_WORDS) if settings.strict else None,
        batch=True,
        verify=True,
        no_subagents=settings.subagents is not None and settings.subagents <= 1,
        no_worktrees=settings.strict,
        brief_reasoning=settings.strict and situation.pressure != "normal",
        lanes=situation.lanes,
    )


def update_contract(task: Task, cwd: Path, engine: Engine, pressure: Pressure = "normal") -> Budget:
    """Merge every plugin's budget for *task*, and give the task its limit and its line."""
    situation = Situation(
        cwd=cwd,
        complex=task.complex,
        pressure=pressure,
        lanes=tuple(task.lanes),
        asks_detail=task.asks_detail,
        asks_subagents=task.asks_subagents,
        asks_worktree=task.asks_worktree,
    )
    budget = compose(situation, engine)
    task.reads, task.line = budget.reads, "" if task.trivial else budget.render()
    return budget


def describe_rules(cwd: Path, engine: Engine) -> str:
    """Say in a line what the model is told in an ordinary task, and which calls are withheld."""
    settings = engine.settings(AdvisorSettings).in_force()
    if not settings.enabled:
        return "The advisor is off: Capsule gives the model no contract, and withholds no call."
    budget, withheld = compose(Situation(cwd=cwd), engine), []
    if settings.loop_guard:
        withheld.append("a loop of reads that the model already has")
    if budget.reads:
        withheld.append(f"a task's reads past {budget.reads}")
    if settings.subagents is not None:
        withheld.append(f"subagents past {settings.subagents} that the prompt did not ask for")
    told = f'tells the model "{budget.render()}"' if settings.visible else "shows the model no contract"
    return f"Capsule {told}, and withholds {'only ' + ', and '.join(withheld) if withheld else 'no call'}."
