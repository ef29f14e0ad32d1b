"""The advisor's settings."""

from typing import ClassVar

import attrs

from capsule_core import option

_STRICT_DEFAULTS = {"reads": 90, "subagents": 1, "edit_notice": True, "reasoning": True}


@attrs.frozen(kw_only=True)
class AdvisorSettings:
    """What Capsule tells the model during a conversation, and which calls it withholds."""

    section: ClassVar[str] = "advisor"
    enabled: bool = option(
        "Give each task a contract, and withhold a loop of reads.", default=True, variable="CAPSULE_ADVISOR"
    )
    strict: bool = option(
        "Also limit reads, subagents and the answer's length, and advise against worktrees and long reasoning.",
        default=False,
    )
    visible: bool = option("Show the contract to the model. Its limits hold either way.", default=True)
    task_ttl_ms: int = option(
        "How long an idle task lasts.", default=6 * 3_600_000, minimum=60_000, maximum=7 * 86_400_000
    )
    reads: int | None = option(
        "Withhold reads past this many in an ordinary task. Unset, there is no limit, or 90 in strict mode.",
        default=None,
        minimum=1,
        maximum=10_000,
        variable="CAPSULE_TOOL_CALL_BUDGET",
    )
    subagents: int | None = option(
        "Withhold subagents past this many, unless the prompt asks for them. Unset: no limit, or 1 in strict mode.",
        default=None,
        minimum=0,
    )
    loop_guard: bool = option("Withhold a loop of reads whose results the model already has.", default=True)
    edit_notice: bool | None = option(
        "After the first edit, ask for grouped edits and one verification. Unset, only in strict mode.", default=None
    )
    pressure: bool = option("Tighten the limits on reads and words as the model's context fills.", default=True)
    context_window: int = option("The model's context in tokens. 0 takes what the host states.", default=0, minimum=0)
    polls: bool = option("Collapse an unchanged poll to one line.", default=True, variable="CAPSULE_POLL_REPLAY")
    reasoning: bool | None = option(
        "Ask the model to act, once in a task, when its reasoning runs long. Unset, only in strict mode.",
        default=None,
        variable="CAPSULE_REASONING_GOVERNOR",
    )
    reasoning_tokens: int = option(
        "Reasoning runs long when three requests in a row average this many tokens.",
        default=1_536,
        minimum=1,
        variable="CAPSULE_REASONING_BRAKE",
    )
    cache_labels: bool = option("Count the patterns of cache misses in the host's counters.", default=True)
    ledger: bool = option("Keep a short record of the task, and restore it after a compaction.", default=True)

    @property
    def ttl_seconds(self) -> float:
        return self.task_ttl_ms / 1000

    def in_force(self) -> "AdvisorSettings":
        """Give these settings with strict mode's values for those that are unset."""
        if not self.strict:
            return self
        unset = {name: value for name, value in _STRICT_DEFAULTS.items() if getattr(self, name) is None}
        return attrs.evolve(self, **unset)  # type: ignore[arg-type]
