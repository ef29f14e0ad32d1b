"""Name, hash and copy the files of a capsule."""

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from capsule_core import Engine, replace_file
from capsule_plugins.research.errors import ResearchError

Hashes = dict[str, str]
"""The SHA-256 of each file, by its path with forward slashes."""

MANIFEST, PREREG, LOCK, QUESTION = "capsule.toml", "prereg.toml", ".prereg.lock", "QUESTION.md"
LEDGER, HISTORY, VERIFICATION, REPORT = "ledger.jsonl", ".prereg-history", "verification.json", "REPORT.md"
MAX_FILES = 20_000

_NOT_CODE = {MANIFEST, PREREG, LOCK, QUESTION, LEDGER, HISTORY, VERIFICATION, REPORT, "results", "runs"}
_NOT_CODE |= {"AGENTS.md", "CLAUDE.md", "EXPORT.md", "EXPORT.json", ".gitattributes", ".gitignore"}
_NOT_CODE |= {".pi", ".claude", ".codex", ".vscode", ".idea"}
_EXPORT = re.compile(r"\d{4,}-[a-z0-9-]+\.(zip|html|md)")
_LITTER = re.compile(
    r"\.(pixi|git|venv|DS_Store|ipynb_checkpoints|\w+_cache|.*\.sw[op]|.*\.draft)|__pycache__|Thumbs\.db|.*~"
)
_DOTENV = re.compile(r".*\.env|\.env[._-].*|\.envrc", re.IGNORECASE)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def sha256(data: str | bytes) -> str:
    return hashlib.sha256(data.encode(errors="surrogatepass") if isinstance(data, str) else data).hexdigest()


def digest(value: object) -> str:
    """Hash JSON data, whatever its layout in a file."""
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")))


def hash_file(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_dotenv(path: Path) -> bool:
    """A link can give it another name."""
    return bool(
        _DOTENV.fullmatch(path.name) or (path.is_symlink() and _DOTENV.fullmatch(Path(os.path.realpath(path)).name))
    )


def walk(
    folder: Path, *, code: bool = False, links: bool = False, folders_too: bool = False, limit: int | None = MAX_FILES
) -> Iterator[str]:
    """List files, without caches and `.env`. With *code*, only those that can bear on a run's outcome."""
    count = 0
    for parent, folders, files in os.walk(folder, followlinks=links):
        here = Path(parent)
        for names in (folders, files):
            names[:] = sorted(
                name
                for name in names
                if not (_LITTER.fullmatch(name) or _is_dotenv(here / name))
                and not (code and here == folder and (name in _NOT_CODE or _EXPORT.fullmatch(name)))
                and (links or not (here / name).is_symlink())
            )
        # A link back up the tree would never end.
        folders[:] = [name for name in folders if not here.resolve().is_relative_to((here / name).resolve())]
        if limit and (count := count + len(files)) > limit:
            raise ResearchError(f"{folder} holds more than {limit:,} files. Pack data sets into archives.")
        found = [name for name in files if (here / name).is_file()] + folders * folders_too
        yield from ((here / name).relative_to(folder).as_posix() for name in found)


def hash_files(folder: Path, names: Iterable[str]) -> Hashes:
    return {name: found for name in names if (found := hash_file(folder / name))}


def hash_code(folder: Path) -> Hashes:
    """Input data counts as code, also where it is linked in."""
    return hash_files(folder, walk(folder, code=True, links=True))


def hash_outputs(folder: Path) -> Hashes:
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
            (target / name).symlink_to((source / name).resolve())
        else:
            shutil.copyfile(source / name, target / name)
            (target / name).chmod((source / name).stat().st_mode & 0o777 | 0o200)


def write_file(path: Path, data: str | bytes) -> None:
    """Replace a file in one step, with no change to its line ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, data.encode(errors="replace") if isinstance(data, str) else data)


def write_json(path: Path, value: object) -> None:
    write_file(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def flat_toml(table: Mapping[str, object]) -> str:
    """JSON's strings, booleans and lists are TOML's too, once DEL is escaped."""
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
            changes.append(f"{name} changed" + " in its line ends only (CRLF)" * crlf)
    return ", ".join(changes[:4]) + (f" and {len(changes) - 4} more" if len(changes) > 4 else "")
