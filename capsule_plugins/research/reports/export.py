"""Write a capsule out as a bundle, as Markdown or as HTML."""

import os
from pathlib import Path

from capsule_core import Caller, Effect, Engine, Result
from capsule_plugins.research.errors import ResearchError, require_extra
from capsule_plugins.research.permissions import require_paths
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.reports.bundle import write_bundle
from capsule_plugins.research.reports.citation import read_citation
from capsule_plugins.research.reports.contents import SUFFIXES, select_contents
from capsule_plugins.research.reports.markdown import as_markdown
from capsule_plugins.research.reports.report import Report

_SHOWN_FILES = 20


def export(
    engine: Engine, capsule: Capsule, form: str, caller: Caller, out: str | None, *, transcripts: bool
) -> Result:
    """Write the export, and say what it lacks."""
    target = _target(capsule, form, caller.cwd, out)
    require_paths(caller, Effect.WRITE, [target])
    citation = read_citation(capsule.path / files.MANIFEST)
    contents = select_contents(engine, capsule, transcripts=transcripts)
    require_paths(caller, Effect.READ, [capsule.path / name for name in contents.shared])
    report = Report(capsule, contents.withheld)
    try:
        if form == "bundle":
            write_bundle(report, contents, target)
        elif form == "markdown":
            files.write_file(target, as_markdown(report, target.parent))
        else:
            require_extra("research", "An HTML export")
            from capsule_plugins.research.reports.html import as_html

            files.write_file(target, as_html(report, contents.shared))
    except OSError as error:
        raise ResearchError(f"{target} cannot be written: {error.strerror}. Choose another place.") from None

    lines = [f"Wrote {target}: {report.headline}."]
    lines += [f"Left out: {name} ({why})" for name, why in list(contents.withheld.items())[:_SHOWN_FILES]]
    if len(contents.withheld) > _SHOWN_FILES:
        lines.append(f"And {len(contents.withheld) - _SHOWN_FILES:,} more; --json lists them all.")
    if unset := [key for key in ("authors", "license") if key not in citation.table()]:
        lines.append(
            f"To make it citable, set {' and '.join(unset)} under [citation] in {capsule.path / files.MANIFEST}. "
            "That changes no verdict."
        )
    data = {"id": capsule.id, "path": str(target), "label": report.status.label, "withheld": contents.withheld}
    return Result("\n".join(lines), data=data)


def _target(capsule: Capsule, form: str, cwd: Path, out: str | None) -> Path:
    """Give the file to write. *out* may name a file or a folder."""
    usual = f"{capsule.path.name}.{SUFFIXES[form]}"
    target = (cwd / os.path.expanduser(out or usual)).resolve()  # noqa: PTH111 - a name may start with ~.
    if target.is_dir() or (out or "").endswith("/"):
        target /= usual
    if target.is_relative_to(capsule.path.resolve()) and target != capsule.path.resolve() / usual:
        raise ResearchError(f"{target} is inside the capsule, where it would count as a change. Choose another place.")
    return target
