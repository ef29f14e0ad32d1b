"""The entry point. Every hook imports it, so all else is imported on demand."""

from capsule_core import Action, Capture, Profile, Selection, hookimpl


def fold_refreshes(capture: Capture) -> Selection | None:
    if "terraform" not in capture.programs:
        return None
    refreshes = [at for at, line in enumerate(capture.lines) if ": Refreshing state... [id=" in line]
    return Selection.hiding(refreshes, label="refreshed resources") if refreshes else None


@hookimpl
def capsule_profiles() -> list[Profile]:
    return [Profile("terraform", fold_refreshes, priority=100)]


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
