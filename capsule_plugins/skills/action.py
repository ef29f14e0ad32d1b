"""The payload of `skills`."""

from typing import Literal

import attrs

from capsule_core import Action, Caller, Engine, Result, option

MAX_QUERY_CHARS = 8000


@attrs.frozen(kw_only=True)
class Skills:
    """Name the one installed skill that fits a request, or none.

    It reads each host's SKILL.md folders. It moves no folder and edits no config.
    """

    query: str | None = option("The request.", default=None, positional=True, example="merge two PDF files")
    operation: Literal["route", "status"] = option("status lists the skills and the files at fault.", default="route")
    limit: int = option("Above 1, the runners-up are named too.", default=1, minimum=1, maximum=10)
    roots: tuple[str, ...] = option("Folders of skills, in place of the hosts' own.", default=())

    def __attrs_post_init__(self) -> None:
        if self.operation == "route" and not (self.query or "").strip():
            raise ValueError('give the request as query, or "operation":"status" to list the skills')
        if len(self.query or "") > MAX_QUERY_CHARS:
            raise ValueError(f"query may have {MAX_QUERY_CHARS:,} characters; give the gist of the request")
        if len(self.roots) > 32:
            raise ValueError("give at most 32 roots")


def _run(payload: Skills, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.skills import results

    return results.run(payload, engine, caller)


ACTION = Action("skills", Skills, _run, group="Knowledge")
