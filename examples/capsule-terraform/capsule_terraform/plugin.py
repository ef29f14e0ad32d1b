"""The entry point. Every hook imports it, so all else is imported on demand."""

from pathlib import Path

from capsule_core import Action, Capture, Engine, Selection, hookimpl
from capsule_core.rules import Draft, Rule, RuleFiles, pattern

RULES = Path(__file__).with_name("rules")
WAITING = pattern(r"(\S+): Still \w+ing\.\.\. \[.*elapsed\]")


def hide_waiting(draft: Draft) -> None:
    """Of the lines on which a resource is still being changed, keep only its last."""
    waiting = {index: match[1] for index, line in draft.open_lines() if (match := WAITING.fullmatch(line))}
    last = {resource: index for index, resource in waiting.items()}
    draft.keep(last.values())
    draft.hide(waiting, "waiting")


@hookimpl
def capsule_rules(engine: Engine) -> list[Rule]:
    return [
        Rule("terraform", RuleFiles(RULES, cache=engine.state)),
        Rule("terraform-wait", hide_waiting),
    ]


@hookimpl
def capsule_filter(capture: Capture) -> tuple[str, Selection] | None:
    commands = [(each.program, *each.args[:1]) for each in capture.invocations]
    if commands != [("terraform", "init")] or capture.failed:
        return None
    steps = [at for at, line in enumerate(capture.lines) if line.startswith(("- Finding ", "- Installing "))]
    return "terraform-init", Selection.hiding(steps, label="provider downloads")


@hookimpl
def capsule_actions() -> list[Action]:
    from capsule_terraform.changes import Changes, list_changes

    return [Action("changes", Changes, list_changes, group="Output")]
