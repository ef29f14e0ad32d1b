"""Name, hash and copy the files of a capsule."""

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from capsule_core import Engine
from capsule_core.plugin import replace_file
from capsule_plugins.research.executors import worker

Hashes = dict[str, str]
"""The SHA-256 of each file, by its path with forward slashes."""

MANIFEST, PREREG, LOCK, QUESTION = "capsule.toml", "prereg.toml", ".prereg.lock", "QUESTION.md"
LEDGER, HISTORY, VERIFICATION, REPORT = "ledger.jsonl", ".prereg-history", "verification.json", "REPORT.md"
RUN_FILE, LOG = "run.toml", worker.LOG

_NOT_CODE = {MANIFEST, PREREG, LOCK, QUESTION, LEDGER, HISTORY, VERIFICATION, REPORT, "results", "runs"}
_NOT_CODE |= {"AGENTS.md", "CLAUDE.md", "EXPORT.md", "EXPORT.json", ".gitattributes", ".gitignore"}
_NOT_CODE |= {".pi", ".claude", ".codex", ".vscode", ".idea"}
_EXPORT = re.compile(r"\d{4,}-[a-z0-9-]+\.(zip|html|md)")
_DOCUMENT = re.compile(
    r".*\.(md|rst|tex|bib|bbl|cls|sty|typ|docx?|odt|pptx?|cff)|[^/]*\.(pdf|png|jpe?g|svg|eps|html|ipynb)|"
    r"(README|NOTES|TODO|LICEN[CS]E)[^/]*(?<!\.py)|"
    r"(papers?|manuscripts?|notes|notebooks|docs?|fig(ure)?s|plots|slides|posters?)/.*(?<!\.py)",
    re.IGNORECASE | re.DOTALL,
)
_DOTENV = re.compile(r".*\.env|\.env[._-].*|\.envrc", re.IGNORECASE)


def now() -> str:
    """Give the time in UTC, in a form that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def sha256(data: str | bytes) -> str:
    return hashlib.sha256(data.encode(errors="surrogatepass") if isinstance(data, str) else data).hexdigest()


def digest(value: object) -> str:
    """Hash JSON data, whatever its layout in a file."""
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")))


def hash_file(path: Path) -> str | None:
    """Give the SHA-256 of a file, or `None` if there is none."""
    return worker.hash_file(path) if path.is_file() else None


def _is_dotenv(path: Path) -> bool:
    """Whether it is a `.env` file, or a link to one."""
    return bool(
        _DOTENV.fullmatch(path.name) or (path.is_symlink() and _DOTENV.fullmatch(Path(os.path.realpath(path)).name))
    )


def is_document(name: str) -> bool:
    """Whether a file's name or folder is that of a note, a paper or a figure."""
    return bool(_DOCUMENT.fullmatch(name))


def _is_litter(path: Path) -> bool:
    return bool(worker.LITTER.fullmatch(path.name)) or _is_dotenv(path)


def is_code(name: str) -> bool:
    """Whether a path in a capsule is outside its record, and so is given to a run."""
    top = name.partition("/")[0]
    return not (top in _NOT_CODE or _EXPORT.fullmatch(top))


def code_entries(folder: Path) -> list[str]:
    """List the files and folders at the top of a capsule that are given to a run."""
    entries = (entry for entry in sorted(folder.iterdir()) if is_code(entry.name) and not _is_litter(entry))
    return [entry.name for entry in entries if not folder.resolve().is_relative_to(entry.resolve())]


def walk(folder: Path, *, links: bool = False, folders_too: bool = False, skip: Collection[str] = ()) -> Iterator[str]:
    """List the files under *folder*, without caches, `.env` and the paths to *skip*."""
    for parent, folders, files in os.walk(folder, followlinks=links):
        here = Path(parent)
        prefix = "" if here == folder else f"{here.relative_to(folder).as_posix()}/"
        for names in (folders, files):
            names[:] = sorted(
                name
                for name in names
                if prefix + name not in skip
                and not _is_litter(here / name)
                and (links or not (here / name).is_symlink())
            )
        # A link back up the tree would never end.
        folders[:] = [name for name in folders if not here.resolve().is_relative_to((here / name).resolve())]
        yield from (prefix + name for name in files if (here / name).is_file())
        if folders_too:
            yield from (prefix + name for name in folders)


def hash_files(folder: Path, names: Iterable[str]) -> Hashes:
    """Hash those of the named files that exist."""
    return {name: found for name in names if (found := hash_file(folder / name))}


def hash_outputs(folder: Path) -> Hashes:
    """Hash every file under *folder*."""
    return hash_files(folder, walk(folder, links=True))


def is_linked(folder: Path, name: str) -> bool:
    """Whether the file's bytes lie outside *folder*."""
    return not (folder / name).resolve().is_relative_to(folder.resolve())


def is_secret(engine: Engine, path: Path) -> bool:
    """Whether the file is on the never-store list, by its name or its first mebibyte."""
    with path.open("rb") as file:
        return engine.never_stores(path=path.resolve(), content=file.read(2**20))


def copy_files(source: Path, names: Iterable[str], target: Path) -> None:
    """Copy files, but link those that are linked in from outside: they may be large, and are not ours."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).unlink(missing_ok=True)
        if is_linked(source, name):
            worker.link_or_copy((source / name).resolve(), target / name)
        else:
            shutil.copyfile(source / name, target / name)
            (target / name).chmod((source / name).stat().st_mode & 0o777 | 0o200)


def set_aside(capsule: Path, names: list[str]) -> Path | None:
    """Move files of a capsule out of the way, and give the new folder under runs/. Nothing is ever overwritten."""
    present = [name for name in names if (capsule / name).exists()]
    folder = capsule / "runs" / unused_name(capsule / "runs", "set-aside")
    for name in present:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (capsule / name).rename(folder / name)
    return folder if present else None


def write_file(path: Path, data: str | bytes) -> None:
    """Replace a file in one step, with no change to its line ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, data.encode(errors="replace") if isinstance(data, str) else data)


def write_json(path: Path, value: object) -> None:
    write_file(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def flat_toml(table: Mapping[str, object]) -> str:
    """Write a table with no subtables. JSON's strings, booleans and lists are TOML's too, once DEL is escaped."""
    text = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items())
    return text.replace("\x7f", "\\u007f")


def unused_name(parent: Path, kind: str = "", taken: Iterable[str] = ()) -> str:
    """Give `<UTC time>[-kind][-n]`."""
    stem = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{kind}".rstrip("-")
    name, number, used = stem, 1, set(taken)
    while name in used or (parent / name).exists():
        number += 1
        name = f"{stem}-{number}"
    return name


def only_line_ends_differ(path: Path, expected: str) -> bool:
    """Whether the file would have the *expected* hash with LF for CRLF, or the other way round."""
    with contextlib.suppress(OSError):
        if path.stat().st_size < 2**24:
            plain = path.read_bytes().replace(b"\r\n", b"\n")
            return expected in (sha256(plain), sha256(plain.replace(b"\n", b"\r\n")))
    return False


def differences(folder: Path, expected: Mapping[str, str], found: Mapping[str, str]) -> str:
    """Say which files differ. Empty if none does."""
    changes = []
    for name in sorted(expected.keys() | found.keys()):
        if name not in found or name not in expected:
            changes.append(f"{name} {'is new' if name in found else 'is gone'}")
        elif expected[name] != found[name]:
            crlf = only_line_ends_differ(folder / name, expected[name])
            changes.append(f"{name} changed{' in its line ends only (CRLF)' if crlf else ''}")
    return ", ".join(changes[:4]) + (f" and {len(changes) - 4} more" if len(changes) > 4 else "")
