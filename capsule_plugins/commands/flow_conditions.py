"""The `when` of a flow's step."""

import operator
from collections.abc import Callable
from typing import Any, Literal

import attrs

from capsule_core import compile_pattern, option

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
    value: Any = option("", default=None)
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
