"""One capsule: its manifest, its ledger, and the only way to add to either."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

from capsule_plugins.research.documents import Toml
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.plan.prereg import Prereg, parse_prereg, sound_prereg
from capsule_plugins.research.record import files
from capsule_plugins.research.record.adoption import adopted_entries
from capsule_plugins.research.record.entries import Entry
from capsule_plugins.research.record.files import LEDGER, MANIFEST, PREREG
from capsule_plugins.research.record.history import History
from capsule_plugins.research.record.ledger import Chain
from capsule_plugins.research.record.workspace import Workspace, id_of


class Capsule:
    """A capsule as it was when this object was made. *workspace* is `None` for one unpacked from a bundle."""

    def __init__(self, path: Path, workspace: Workspace | None, *, withheld: frozenset[str] = frozenset()) -> None:
        self.path = path
        self.workspace = workspace
        self.withheld = withheld
        """The files that its bundle says were left out."""
        self.manifest = _read_manifest(path)
        self.id: str = self.manifest["id"]
        self.title: str = self.manifest["title"]
        # In this order, a writer that is at work meanwhile can only make the ledger look ahead of the rest.
        self.run_folders = [each.name for each in path.glob("runs/*")]
        self._mirror_key = self.id
        self.mirror = self._read_mirror()
        self.ledger = Chain.read(path / LEDGER)
        if self.mirror.entries and self.ledger.hashes[:1] != self.mirror.hashes[:1] and self._shares_its_id():
            self._mirror_key = f"{self.id}-{files.sha256(path.name.encode(errors='replace'))[:12]}"
            self.mirror = self._read_mirror()
        self.chain = self.ledger if self.ledger.continues(self.mirror) else self.mirror
        """The most that is known to have happened."""
        if not self.chain.entries:
            self.chain = Chain().extended(adopted_entries(path, self.manifest))
        self.history = History(self.chain.entries)

    @classmethod
    def open(cls, workspace: Workspace, ident: str) -> "Capsule":
        return cls(workspace.locate(ident), workspace)

    @classmethod
    @contextlib.contextmanager
    def locked(cls, workspace: Workspace, ident: str | Path) -> Iterator["Capsule"]:
        path = ident if isinstance(ident, Path) else workspace.locate(ident)
        with workspace.lock(f"capsule {id_of(path.name) or path.name}"):
            yield cls(path, workspace)

    @property
    def folder(self) -> str:
        parent = self.path.parent.relative_to(self.workspace.capsules) if self.workspace else Path()
        return "/".join(parent.parts)

    def run_folder(self, name: str) -> Path:
        return self.path / "runs" / name

    def prereg(self) -> Prereg | None:
        """The frozen plan, whatever has become of its file; or else the draft."""
        document = self._plan_document()
        return parse_prereg(document) if document else None

    def frozen_prereg(self) -> Prereg:
        if not (self.history.plan and (document := self._plan_document())):
            raise ResearchError(f"Capsule {self.id} is not frozen. Fix its plan with `capsule freeze {self.id}`.")
        try:
            return sound_prereg(document)
        except ResearchError as error:
            raise ResearchError(f"{error}\nRevise the plan after `capsule unfreeze {self.id}`.") from None

    def _plan_document(self) -> Toml | None:
        if self.history.plan and (text := self.history.plan.texts.get(PREREG)):
            return Toml.parse(text.removeprefix("\ufeff"), str(self.path / PREREG))
        return Toml.read(self.path / PREREG) if (self.path / PREREG).exists() else None

    def record(self, *entries: Entry) -> None:
        """Add entries. The ledger is written from memory, so an edit made to it meanwhile does not last."""
        self.chain = self.ledger = self.mirror = self.chain.extended(entries)
        self.history = History(self.chain.entries)
        files.write_file(self.path / LEDGER, self.chain.text)
        if self.workspace and (mirror := self._mirror_name(create=True)):
            self.workspace.engine.state.write(mirror, self.chain.text.encode())

    def update_manifest(self, **changes: Any) -> None:
        """Keep comments and unknown keys. The status written here is for other tools: Capsule derives its own."""
        document = tomlkit.parse(Toml.read(self.path / MANIFEST).text)
        for key, value in {**changes, "updated_at": files.now()}.items():
            document[key] = value
        files.write_file(self.path / MANIFEST, tomlkit.dumps(document))
        self.manifest = _read_manifest(self.path)

    def _shares_its_id(self) -> bool:
        """Two people can each give out the same id, and then merge their work."""
        names = (folder.rpartition("/")[2] for folder in self.workspace.folders()) if self.workspace else ()
        return any(id_of(name) == self.id and name != self.path.name for name in names)

    def _read_mirror(self) -> Chain:
        name = self._mirror_name()
        return Chain.read(self.workspace.engine.state.path / name) if self.workspace and name else Chain()

    def _mirror_name(self, *, create: bool = False) -> str | None:
        folder = self.workspace.mirror_folder(create=create) if self.workspace else None
        return folder and f"{folder}/{self._mirror_key}.jsonl"


def _read_manifest(path: Path) -> dict[str, Any]:
    document = Toml.read(path / MANIFEST)
    data = {"question": "", "tags": [], **document.data}
    for key in ("id", "slug", "title", "question"):
        if not isinstance(data.get(key), str):
            raise ResearchError(f"{document.at(key)}: expected text in quotes.")
    if not (isinstance(data["tags"], list) and all(isinstance(tag, str) for tag in data["tags"])):
        raise ResearchError(f"{document.at('tags')}: expected a list of texts.")
    if not re.fullmatch(r"[0-9]{4,9}", data["id"]) or data["id"] != id_of(path.name):
        raise ResearchError(f"{document.at('id')}: expected the digits that {path.name} starts with.")
    return data
