"""The budget ABI: all that Capsule asks of a model for one task, as one record and one line.

Plugins contribute records through the hook `capsule_budget`. None of them writes prose of its own:
the line is paid for again on every later turn.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import attrs

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

__all__ = ["Budget", "Pressure", "Situation", "compose"]

_VERSION = 1
_MAX_LINE_CHARS = 205

Pressure = Literal["normal", "high", "critical", "emergency"]
"""How full the model's context is."""

_FLAGS = ("batch", "verify", "no_subagents", "no_worktrees", "brief_reasoning")
_LARGEST_LIMIT = 99_999


@attrs.frozen(kw_only=True)
class Situation:
    """What is known of a task when its budget is drawn up. It holds nothing of the prompt's text."""

    cwd: Path
    complex: bool = False
    pressure: Pressure = "normal"
    lanes: tuple[str, ...] = ()
    """The integrations that the user named, such as `stripe`."""
    asks_detail: bool = False
    asks_subagents: bool = False
    asks_worktree: bool = False


def _check_limit(_: object, field: "attrs.Attribute[int | None]", value: int | None) -> None:
    if value is not None and not (type(value) is int and 1 <= value <= _LARGEST_LIMIT):
        raise ValueError(
            f"Budget.{field.name} must be None or a whole number from 1 to {_LARGEST_LIMIT}, got {value!r}"
        )


def _check_lanes(_: object, __: object, lanes: tuple[str, ...]) -> None:
    if not isinstance(lanes, tuple) or not all(re.fullmatch(r"[a-z0-9-]{1,20}", lane) for lane in lanes):
        raise ValueError(f"Budget.lanes must be a tuple of names of up to 20 of a-z, 0-9 and -, got {lanes!r}")


@attrs.frozen(kw_only=True)
class Budget:
    """Limits and requests for one task. A field left at its default asks for nothing."""

    version: int = attrs.field(default=_VERSION, validator=attrs.validators.in_((_VERSION,)))
    """The format that the contributor was written for."""
    reads: int | None = attrs.field(default=None, validator=_check_limit)
    """Read-only calls in the whole task. The advisor withholds those past it."""
    words: int | None = attrs.field(default=None, validator=_check_limit)
    """The length of the answer. It is advice, and nothing is ever cut."""
    batch: bool = False
    verify: bool = False
    no_subagents: bool = False
    no_worktrees: bool = False
    brief_reasoning: bool = False
    lanes: tuple[str, ...] = attrs.field(default=(), validator=_check_lanes)

    @classmethod
    def merge(cls, budgets: Iterable["Budget"]) -> "Budget":
        """Take the tightest of each limit, and every request and lane. Order does not matter."""
        parts = list(budgets)
        return cls(
            reads=min((part.reads for part in parts if part.reads), default=None),
            words=min((part.words for part in parts if part.words), default=None),
            lanes=tuple(sorted({lane for part in parts for lane in part.lanes})),
            **{flag: any(getattr(part, flag) for part in parts) for flag in _FLAGS},
        )

    def render(self) -> str:
        """Give the one line for the model, or nothing. Lanes that would take it past 205 characters are left out."""
        banned = {"subagents": self.no_subagents, "worktrees": self.no_worktrees}
        unwanted = [name for name, is_banned in banned.items() if is_banned]
        wanted = {
            f"≤{self.reads} reads": self.reads,
            "batch calls": self.batch,
            "verify": self.verify,
            f"no {'/'.join(unwanted)}": unwanted,
            "reason briefly": self.brief_reasoning,
            f"answer ≤{self.words} words unless asked": self.words,
        }
        clauses = [clause for clause, is_wanted in wanted.items() if is_wanted]
        for kept in range(min(len(self.lanes), _MAX_LINE_CHARS), 0, -1):
            if len(line := _line([*clauses, f"integrations: {', '.join(self.lanes[:kept])}"])) <= _MAX_LINE_CHARS:
                return line
        return _line(clauses) if clauses else ""


def compose(situation: Situation, engine: "Engine") -> Budget:
    """Merge every plugin's contribution, less whatever goes against what the user asked for."""
    parts = engine.plugins.each("capsule_budget", situation=situation, engine=engine)
    budget = Budget.merge(part for part in parts if isinstance(part, Budget))
    return attrs.evolve(
        budget,
        words=None if situation.asks_detail else budget.words,
        brief_reasoning=budget.brief_reasoning and not situation.asks_detail,
        no_subagents=budget.no_subagents and not situation.asks_subagents,
        no_worktrees=budget.no_worktrees and not situation.asks_worktree,
    )


def _line(clauses: list[str]) -> str:
    return "Capsule: " + "; ".join(clauses)
