"""Draw up a task's contract from its prompts."""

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


def default_budget(situation: Situation, engine: Engine) -> Budget:
    """The advisor's own contribution."""
    scale = (_COMPLEX_READS if situation.complex else 1) + _READS_PER_LANE * len(situation.lanes)
    reads = engine.settings(AdvisorSettings).reads * scale * _SHARE_OF_READS[situation.pressure]
    words = (_COMPLEX_WORDS if situation.complex else _WORDS) * _SHARE_OF_WORDS[situation.pressure]
    return Budget(
        reads=max(round(reads), 1),
        words=max(int(round(words, -1)), _FEWEST_WORDS),
        batch=True,
        verify=True,
        no_subagents=True,
        no_worktrees=True,
        brief_reasoning=situation.pressure != "normal",
        lanes=situation.lanes,
    )


def settle(task: Task, cwd: Path, pressure: Pressure, engine: Engine) -> Budget:
    """Give the task the limit and the line that all plugins' contributions come to."""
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
