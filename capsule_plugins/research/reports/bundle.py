"""Write and unpack a bundle: a zip of a capsule's folder, with RO-Crate metadata beside it."""

import contextlib
import json
import os
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from capsule_plugins.research.documents import read_json
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.reports import crate
from capsule_plugins.research.reports.contents import BUNDLE_NOTES, BUNDLE_REPORT, Contents
from capsule_plugins.research.reports.markdown import as_markdown
from capsule_plugins.research.reports.report import Report

MAX_BYTES, MAX_FILES = 2 * 2**30, 100_000


def write_bundle(report: Report, contents: Contents, target: Path) -> None:
    """Write the zip. It replaces *target* only once it is whole."""
    folder = report.capsule.path
    notes = {
        "format": 1,
        "exported_at": files.now(),
        "problems": report.status.problems,
        "stale": report.status.code_changes,
        "withheld": contents.withheld,
    }
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{os.urandom(6).hex()}.draft")
    try:
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle:
            for name in contents.shared:
                bundle.write(folder / name, f"{folder.name}/{name}")
            bundle.writestr(f"{folder.name}/{BUNDLE_REPORT}", as_markdown(report, folder))
            bundle.writestr(f"{folder.name}/{BUNDLE_NOTES}", json.dumps(notes, indent=2))
            sizes = {member.filename.partition("/")[2]: member.file_size for member in bundle.infolist()}
            bundle.writestr(crate.METADATA, json.dumps(crate.describe(report, sizes), indent=2))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[Capsule, dict[str, Any]]]:
    """Give the capsule in a bundle, and what the export noted about it."""
    with unpacked(path) as folder:
        notes = read_json(folder / BUNDLE_NOTES) if (folder / BUNDLE_NOTES).exists() else {}
        if not isinstance(notes.get("withheld"), dict):
            notes["withheld"] = {}
        yield Capsule(folder, None, withheld=frozenset(notes["withheld"])), notes


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Give the capsule's folder in a bundle. A zip is unpacked to a scratch folder, and a folder is used in place."""
    if path.is_dir():
        yield _capsule_in(path, path) if (path / crate.METADATA).exists() else path
        return
    with tempfile.TemporaryDirectory(prefix="capsule-check-") as scratch:
        try:
            _extract(path, scratch)
        except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise ResearchError(f"{path} cannot be unpacked ({error}). Give a zip from `capsule export`.") from None
        yield _capsule_in(Path(scratch), path)


def _extract(path: Path, folder: str) -> None:
    with zipfile.ZipFile(path) as bundle:
        members = bundle.infolist()
        if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_BYTES:
            raise ResearchError(
                f"{path} unpacks to more than 2 GiB or {MAX_FILES:,} files. Unpack it and give the folder."
            )
        if len({member.filename for member in members}) < len(members):
            raise ResearchError(f"{path} holds two files of one name. Ask for a fresh export.")
        for member in members:
            file = Path(bundle.extract(member, folder))
            # zipfile drops modes, and the experiment may start one of its own scripts.
            if member.external_attr >> 16 & stat.S_IXUSR:
                file.chmod(file.stat().st_mode | stat.S_IXUSR)


def _capsule_in(folder: Path, bundle: Path) -> Path:
    if (folder / files.MANIFEST).exists() and folder == bundle:
        return folder
    manifests = list(folder.glob(f"*/{files.MANIFEST}"))
    if len(manifests) != 1:
        raise ResearchError(f"{bundle} does not hold exactly one capsule. Give a zip from `capsule export`.")
    return manifests[0].parent
