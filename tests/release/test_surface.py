"""What version 1 promises to keep."""

import difflib

from tests.release.pages import ROOT
from tests.release.surface import MODULES, SNAPSHOT, surface


def test_the_public_surface_is_as_pinned():
    pinned = SNAPSHOT.read_text(encoding="utf-8").splitlines()
    changes = "\n".join(difflib.unified_diff(pinned, surface(), "pinned", "now", n=0, lineterm=""))
    assert not changes, f"If this breaks no caller, run python -m tests.release.surface\n{changes}"


def test_every_public_module_and_hookspec_is_pinned():
    files = [*ROOT.glob("capsule_core/[a-z]*.py"), *ROOT.glob("capsule_plugins/*/hookspecs.py")]
    assert {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in files} <= set(MODULES)
