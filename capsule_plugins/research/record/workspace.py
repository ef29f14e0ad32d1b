"""A workspace: the folder that holds `capsules/`, and what Capsule keeps about it elsewhere."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capsule_core import Engine
from capsule_plugins.research.errors import ResearchError

if TYPE_CHECKING:
    from capsule_plugins.research.settings import Settings

_TOKEN = ".workspace-id"
_REMOVED = ".removed"


def find_root(start: Path) -> Path | None:
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / ".capsule-corp").is_dir() or (folder / "capsules").is_dir():
            return folder
    return None


def id_of(name: str) -> str:
    """Give the id that a capsule's folder name starts with, if any."""
    found = re.match(r"[0-9]{4,9}(?=-|$)", name)
    return found[0] if found else ""


class Workspace:
    def __init__(self, root: Path, engine: Engine) -> None:
        self.root = root.resolve()
        self.engine = engine
        self.capsules = self.root / "capsules"

    @classmethod
    def find(cls, start: Path, engine: Engine, *, create: bool = False) -> "Workspace":
        root = find_root(start)
        # Capsule's state folder has a `capsules` folder of its own.
        if root and root != engine.state.path.resolve():
            return cls(root, engine)
        if not create:
            raise ResearchError(
                f"There is no capsules/ folder in {start} or above it. Start one with `capsule new TITLE`."
            )
        return cls(start, engine)

    @functools.cached_property
    def settings(self) -> "Settings":
        from capsule_plugins.research.settings import load_settings

        return load_settings(self.root)

    def folders(self, known: frozenset[str] = frozenset()) -> Iterator[str]:
        """List each capsule's folder, relative to `capsules/`. Those *known* to be capsules are not probed."""
        return (name for name, is_capsule in self._walk(known) if is_capsule)

    def groups(self, known: frozenset[str]) -> Iterator[str]:
        """List the folders that only hold capsules, even if they are empty."""
        return (name for name, is_capsule in self._walk(known) if not is_capsule)

    def _walk(self, known: frozenset[str]) -> Iterator[tuple[str, bool]]:
        pending = [""]
        while pending:
            parent = pending.pop()
            with contextlib.suppress(OSError), os.scandir(self.capsules / parent) as found:
                for entry in found:
                    if entry.name.startswith(".") or not entry.is_dir(follow_symlinks=False):
                        continue
                    name = parent + entry.name
                    if not (is_capsule := name in known or self.is_capsule(name)):
                        pending.append(f"{name}/")
                    yield name, is_capsule

    def is_capsule(self, folder: str) -> bool:
        return any(os.path.lexists(f"{self.capsules}/{folder}/{f}") for f in ("capsule.toml", "ledger.jsonl"))

    def locate(self, ident: str) -> Path:
        """Find a capsule by its id, slug or folder name."""
        wanted = ident.strip().replace("\\", "/").rstrip("/").rpartition("/")[2].lower()
        number = wanted.zfill(4) if wanted.isdecimal() else None
        names = {folder: folder.rpartition("/")[2].lower() for folder in self.folders()}
        found = [folder for folder, name in names.items() if name == wanted or id_of(name) == number]
        found = found or [folder for folder, name in names.items() if wanted and name.partition("-")[2] == wanted]
        found = [folder for folder in found if f"/{ident.strip('/')}".endswith(f"/{folder}")] or found
        if len(found) == 1:
            return self.capsules / found[0]
        if found:
            raise ResearchError(f"{ident} fits {', '.join(sorted(found)[:5])}. Give one of those.")
        for gone in self.removed():
            if number == gone.get("id") or wanted in (gone.get("name"), str(gone.get("name")).partition("-")[2]):
                raise ResearchError(
                    f"Capsule {gone.get('id')} ({gone.get('title')}) was removed on {str(gone.get('at'))[:10]}, "
                    f"when it was {gone.get('label')}. Its trace is in {self.capsules / _REMOVED}."
                )
        raise ResearchError(f"There is no capsule {ident[:80]!r} in {self.root}. `capsule list` shows them all.")

    def subfolder(self, name: str) -> Path:
        """Give a grouping folder under `capsules/`, which need not exist."""
        parts = [part for part in name.strip().replace("\\", "/").split("/") if part not in ("", ".")]
        path = self.capsules.joinpath(*parts)
        if any(re.search(r'^\.|[\0-\x1f:*?"<>|]|.{101}', part) for part in parts) or name.startswith("/"):
            raise ResearchError(f"{name[:80]!r} is no folder under capsules/. Give a name like optimization/sgd.")
        if path.resolve() != self.capsules.resolve().joinpath(*parts):
            raise ResearchError(f"{name} goes through a link. Give a real folder under capsules/.")
        if any(self.is_capsule("/".join(parts[: n + 1])) for n in range(len(parts))):
            raise ResearchError(f"{name} is inside a capsule. Give a folder that only groups capsules.")
        return path

    def trace_file(self, name: str) -> Path:
        return self.capsules / _REMOVED / f"{name}.json"

    def removed(self) -> list[dict[str, Any]]:
        traces = []
        for file in sorted((self.capsules / _REMOVED).glob("*.json")):
            trace = {"id": id_of(file.stem), "name": file.stem, "label": "unknown"}
            with contextlib.suppress(OSError, ValueError, TypeError):
                trace |= {} if file.is_symlink() else json.loads(file.read_bytes())
            traces.append(trace)
        return traces

    def mirror_folder(self, *, create: bool = False) -> str | None:
        """Name the folder, in Capsule's state, that holds the second copy of each ledger.

        The path sets a copied workspace apart from its source, and the token a new one from one that was deleted.
        """
        token = self.capsules / _TOKEN
        if create and not token.exists():
            self.capsules.mkdir(parents=True, exist_ok=True)
            with self.engine.state.lock("research-workspace"):
                if not token.exists():
                    token.write_text(f"{os.urandom(16).hex()}\n")
        if not token.is_file():
            return None
        key = self.engine.state.fingerprint(str(self.root), token.read_bytes().strip().hex())
        return f"research/ledgers/{key}"

    def mirrored_ids(self) -> set[str]:
        folder = self.mirror_folder()
        with contextlib.suppress(FileNotFoundError):
            names = os.listdir(self.engine.state.path / folder) if folder else []  # noqa: PTH208 - quicker.
            return {name.removesuffix(".jsonl").partition("-")[0] for name in names if name.endswith(".jsonl")}
        return set()

    def mirrors(self, capsule_id: str) -> list[Path]:
        """The copies of the ledgers that have this id. After a merge there can be several."""
        if not (name := self.mirror_folder()):
            return []
        folder = self.engine.state.path / name
        return [folder / f"{capsule_id}.jsonl", *folder.glob(f"{capsule_id}-*.jsonl")]

    def next_id(self) -> str:
        """No id is given twice, even if its capsule was deleted by hand."""
        used = {id_of(folder.rpartition("/")[2]) for folder in self.folders()} | self.mirrored_ids()
        used |= {id_of(file.name) for file in (self.capsules / _REMOVED).glob("*.json")}
        return f"{max((int(each) for each in used if each.isdecimal()), default=0) + 1:04}"

    @contextlib.contextmanager
    def lock(self, name: str, *, timeout: float = 3) -> Iterator[None]:
        key = self.engine.state.fingerprint(str(self.root), name)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self.engine.state.lock(f"research-{key}", timeout=timeout))
            except TimeoutError:
                raise ResearchError(f"Another command is working on {name}. Try again when it has ended.") from None
            yield
