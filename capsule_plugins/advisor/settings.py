"""The switch and the limits of each control."""

from typing import ClassVar

import attrs

from capsule_core import option


@attrs.frozen(kw_only=True)
class AdvisorSettings:
    """The task contract, and the other controls on a conversation."""

    section: ClassVar[str] = "advisor"
    enabled: bool = option(
        "Give each task a contract, and withhold calls that go past it.", default=True, variable="CAPSULE_ADVISOR"
    )
    visible: bool = option("Show the contract to the model. Calls are withheld either way.", default=True)
    task_ttl_ms: int = option(
        "How long an idle task lasts.", default=6 * 3_600_000, minimum=60_000, maximum=7 * 86_400_000
    )
    reads: int = option(
        "Reads in an ordinary task. Complex tasks and integration lanes get more.",
        default=90,
        minimum=1,
        maximum=10_000,
        variable="CAPSULE_TOOL_CALL_BUDGET",
    )
    subagents: int = option("Subagents that a task may start when the user asked for none.", default=1, minimum=0)
    loop_guard: bool = option("Withhold a loop of repeated reads.", default=True)
    edit_notice: bool = option("After the first edit, ask for grouped edits and one verification.", default=True)
    pressure: bool = option("Tighten budgets and views as the model's context fills.", default=True)
    context_window: int = option("The model's context in tokens. 0 goes by the host's log.", default=0, minimum=0)
    polls: bool = option("Collapse an unchanged poll to one line.", default=True, variable="CAPSULE_POLL_REPLAY")
    reasoning: bool = option(
        "Give one notice in a task whose reasoning runs away.", default=True, variable="CAPSULE_REASONING_GOVERNOR"
    )
    reasoning_tokens: int = option(
        "Reasoning runs away when three requests in a row average this many tokens.",
        default=1_536,
        minimum=1,
        variable="CAPSULE_REASONING_BRAKE",
    )
    cache_labels: bool = option("Count the patterns of cache misses in the host's counters.", default=True)
    ledger: bool = option("Keep typed task state, and restore it after a compaction.", default=True)

    @property
    def lease_seconds(self) -> float:
        return self.task_ttl_ms / 1000
