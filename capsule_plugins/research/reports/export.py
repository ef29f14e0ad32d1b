"""Write a capsule out as a bundle, as Markdown or as HTML."""

import json
import os
import zipfile
from pathlib import Path

from capsule_core import Engine, Result
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.reports.html import as_html
from capsule_plugins.research.reports.markdown import as_markdown
from capsule_plugins.research.reports.report import Report

BUNDLE_NOTES = "EXPORT.json"
_SUFFIXES = {"bundle": "zip", "markdown": "md", "html": "html"}


def export(engine: Engine, capsule: Capsule, form: str, cwd: Path, out: str | None, *, transcripts: bool) -> Result:
    usual = f"{capsule.path.name}.{_SUFFIXES[form]}"
    target = (cwd / os.path.expanduser(out or usual)).resolve()  # noqa: PTH111 - a name may start with ~.
    target = target / usual if target.is_dir() or (out or "").endswith("/") else target
    if target.is_relative_to(capsule.path.resolve()) and target != capsule.path.resolve() / usual:
        raise ResearchError(f"{target} is inside the capsule, where it would count as a change. Choose another place.")
    report, lines = Report(capsule), []
    try:
        if form == "bundle":
            withheld = _bundle(engine, report, target, transcripts=transcripts)
            lines += [f"Left out: {name} ({why})" for name, why in list(withheld.items())[:20]]
        else:
            files.write_file(target, as_html(report) if form == "html" else as_markdown(report, target.parent))
    except OSError as error:
        raise ResearchError(f"{target} cannot be written: {error.strerror}. Choose another place.") from None
    text = "\n".join([f"Wrote {target}: {report.headline}.", *lines])
    return Result(text, data={"id": capsule.id, "path": str(target), "label": report.standing.label})


def _bundle(engine: Engine, report: Report, target: Path, *, transcripts: bool) -> dict[str, str]:
    folder, withheld = report.capsule.path, {}
    ours = {"EXPORT.md", BUNDLE_NOTES, *(f"{folder.name}.{suffix}" for suffix in _SUFFIXES.values())}
    names = [name for name in files.walk(folder, links=True, limit=None) if name not in ours]
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{os.urandom(6).hex()}.draft")
    try:
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle:
            for name in names:
                if files.is_linked(folder, name):
                    withheld[name] = "linked in from outside"
                elif name != name.encode(errors="replace").decode():
                    withheld[name] = "its name is not UTF-8"
                elif files.is_secret(engine, folder / name):
                    withheld[name] = "it may hold a secret"
                elif transcripts or not (name.startswith("runs/") and name.endswith("/events.jsonl")):
                    bundle.write(folder / name, f"{folder.name}/{name}")
            bundle.writestr(f"{folder.name}/EXPORT.md", as_markdown(report, folder))
            notes = {"format": 1, "exported_at": files.now(), "problems": report.standing.problems}
            notes |= {"stale": report.standing.code_changes, "withheld": withheld}
            bundle.writestr(f"{folder.name}/{BUNDLE_NOTES}", json.dumps(notes, indent=2))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return withheld
