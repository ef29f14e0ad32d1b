"""The `changes` action."""

import re

import attrs

from capsule_core import Caller, Engine, PayloadError, Result, option


@attrs.frozen(kw_only=True)
class Changes:
    """List the resources that a stored Terraform plan would change."""

    capsule_id: str = option("The plan's id.", positional=True, example="cap_3f9a1c0b7d2e4a65")


def list_changes(payload: Changes, engine: Engine, caller: Caller) -> Result:
    plan = engine.expand(payload.capsule_id).decode(errors="replace")
    changes = re.findall(r"# (\S+ (?:will|must) be [a-z -]+)", plan)
    if not changes:
        raise PayloadError(f"{payload.capsule_id} plans no change. Give the id of a `terraform plan`.")
    return Result("\n".join(changes), data={"changes": changes})
