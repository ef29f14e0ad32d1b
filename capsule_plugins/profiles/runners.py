"""Test runners other than pytest, known by the shapes of their lines rather than by name."""

from capsule_plugins.profiles import failure_reports, passes
from capsule_plugins.profiles.draft import Draft


def fold(draft: Draft) -> bool:
    return passes.fold(draft) | failure_reports.fold(draft)
