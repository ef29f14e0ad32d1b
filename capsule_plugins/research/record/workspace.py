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
from capsule_plugins.research.record import git

if TYPE_CHECKING:
    from capsule_plugins.research.settings import Settings

_TOKEN = ".workspace-id"
_REMOVED = ".removed"


def find_root(start: Path) -> Path | None:
    """Give the nearest folder upwards that is a workspace."""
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
    """The folder *root*, with the engine whose state holds its index and the copies of its ledgers."""

    def __init__(self, root: Path, engine: Engine) -> None:
        self.root = root.resolve()
        self.engine = engine
        self.capsules = self.root / "capsules"
        self._token: bytes | None = None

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

    @property
    def mended_marker(self) -> str:
        """The file in Capsule's state which says that the capsules of version 1.0.0 here have been looked at."""
        return f"research/mended/{self.engine.state.fingerprint(str(self.root))}"

    @property
    def needs_mending(self) -> bool:
        return not (self.engine.state.path / self.mended_marker).exists() and bool(git.private_folder(self.root))

    def folders(self, known: frozenset[str] = frozenset()) -> Iterator[str]:
        """List each capsule's folder, relative to `capsules/`. Those *known* to be capsules are not probed."""
        return (name for name, is_capsule in self._walk(known) if is_capsule)

    def folders_with_id(self, capsule_id: str) -> list[str]:
        """List the capsules that have this id: more than one after a merge."""
        return [folder for folder in self.folders() if id_of(folder.rpartition("/")[2]) == capsule_id]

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
            way_out = ", or part them with `capsule renumber NAME`" if number else ""
            raise ResearchError(f"{ident} fits {', '.join(sorted(found)[:5])}. Give one of those{way_out}.")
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
        """Read the traces that `rm` has left."""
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
        if self._token is None:
            self._token = self._read_token(create=False)
        if create:
            with self.engine.state.lock("research-workspace"):
                self._token = self._read_token(create=True)
        if self._token is None:
            return None
        return f"research/ledgers/{self.engine.state.fingerprint(str(self.root), self._token.hex())}"

    def _read_token(self, *, create: bool) -> bytes | None:
        """Give the token. In a git repository it is kept in `.git`, where no checkout or merge can touch it."""
        places = [self.capsules / _TOKEN]
        if private := git.private_folder(self.root):
            places.insert(0, private / f"capsule-workspace-{self.engine.state.fingerprint(str(self.root))[:12]}")
        token = next((place.read_bytes().strip() for place in places if place.is_file()), None)
        if create and not places[0].is_file():
            token = token or os.urandom(16).hex().encode()
            places[0].parent.mkdir(parents=True, exist_ok=True)
            places[0].write_bytes(token + b"\n")
        return token

    def mirrored_ids(self) -> set[str]:
        """Give each id that this machine has a ledger of."""
        folder = self.mirror_folder()
        with contextlib.suppress(FileNotFoundError):
            names = os.listdir(self.engine.state.path / folder) if folder else []  # noqa: PTH208 - quicker.
            return {name.removesuffix(".jsonl").partition("-")[0] for name in names if name.endswith(".jsonl")}
        return set()

    def mirrors(self, capsule_id: str = "") -> list[Path]:
        """List the copies of ledgers, or those with this id. Merges and branches can give one id several."""
        if not (name := self.mirror_folder()):
            return []
        folder = self.engine.state.path / name
        found = sorted(folder.glob(f"{capsule_id}*.jsonl"), key=lambda file: file.stem)
        return [file for file in found if capsule_id in ("", id_of(file.stem))]

    def used_ids(self) -> set[str]:
        """Give each id that a capsule here has had, even one that was deleted by hand."""
        used = {id_of(folder.rpartition("/")[2]) for folder in self.folders()} | self.mirrored_ids()
        return used | {id_of(file.name) for file in (self.capsules / _REMOVED).glob("*.json")}

    def next_id(self) -> str:
        return f"{max((int(each) for each in self.used_ids() if each.isdecimal()), default=0) + 1:04}"

    def is_locked(self, name: str) -> bool:
        """Whether a command holds the lock at this moment."""
        try:
            with self.lock(name, timeout=0):
                return False
        except ResearchError:
            return True

    @contextlib.contextmanager
    def lock(self, name: str, *, timeout: float = 3) -> Iterator[None]:
        """Keep other commands off what *name* describes."""
        key = self.engine.state.fingerprint(str(self.root), name)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self.engine.state.lock(f"research-{key}", timeout=timeout))
            except TimeoutError:
                raise ResearchError(f"Another command is working on {name}. Try again when it has ended.") from None
            yield
