"""The `advisor` action."""

from typing import Literal

import attrs

from capsule_core import Action, Caller, Engine, Result, option


@attrs.frozen(kw_only=True)
class Advisor:
    """Draw up a task's contract before expensive work, or show what the controls have done.

    plan gives the contract for a prompt; the prompt hook does this by itself, and only the hook starts a budget.
    status gives the calling conversation's task. report gives the totals of all conversations.
    """

    prompt: str = option("The task. It is not stored.", default="", positional=True, example="Fix the login test")
    operation: Literal["plan", "status", "report"] = option("What to give.", default="plan")
    previous_task: str = option("The task id from an earlier plan, or that task's prompt.", default="")

    def __attrs_post_init__(self) -> None:
        if self.operation == "plan" and not self.prompt.strip():
            raise ValueError("plan needs a prompt")


def _run(payload: Advisor, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.advisor import operations

    if payload.operation == "plan":
        return operations.plan(payload.prompt, payload.previous_task.strip(), engine, caller)
    return operations.status(engine, caller) if payload.operation == "status" else operations.report(engine)


ACTION = Action("advisor", Advisor, _run, group="Conversation")
