"""One capsule: its manifest, its ledger, and the only way to add to either."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

from capsule_plugins.research.documents import Toml
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.plan.prereg import Prereg, parse_prereg
from capsule_plugins.research.plan.validation import valid_prereg
from capsule_plugins.research.record import files, git
from capsule_plugins.research.record.adoption import adopted_entries
from capsule_plugins.research.record.branches import news_from
from capsule_plugins.research.record.entries import Branched, Entry, Renumbered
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
        shared_key = f"{self.id}-{files.sha256(path.name.encode(errors='replace'))[:12]}"
        self._mirror_key = shared_key if self._read_mirror(shared_key).entries else self.id
        self.mirror = self._read_mirror(self._mirror_key)
        """The ledger as it was last written on this machine."""
        self.ledger = Chain.read(path / LEDGER)
        if self.mirror.entries and self.ledger.root != self.mirror.root and (self._shares_its_id() or self.committed):
            self._mirror_key, self.mirror = shared_key, self._read_mirror(shared_key)
        self.rolled_back = not (self.ledger.contains(self.mirror) or self.committed)
        """The ledger lacks entries that were written here, and no git checkout explains it."""
        self.chain = self.mirror if self.rolled_back else self.ledger
        """What is known to have happened."""
        if not self.chain.entries:
            self.chain = Chain().extended(adopted_entries(path, self.manifest))
        self.history = History(self.chain.entries)

    @classmethod
    def open(cls, workspace: Workspace, ident: str) -> "Capsule":
        return cls(workspace.locate(ident), workspace)

    @classmethod
    @contextlib.contextmanager
    def locked(cls, workspace: Workspace, ident: str | Path) -> Iterator["Capsule"]:
        """Open a capsule in order to change it."""
        path = ident if isinstance(ident, Path) else workspace.locate(ident)
        with workspace.lock(f"capsule {id_of(path.name) or path.name}"):
            yield cls(path, workspace)

    @property
    def folder(self) -> str:
        """The folder under `capsules/` that it lies in."""
        parent = self.path.parent.relative_to(self.workspace.capsules) if self.workspace else Path()
        return "/".join(parent.parts)

    @property
    def has_code(self) -> bool:
        return (self.path / "run.py").is_file() or (self.path / files.RUN_FILE).is_file()

    @functools.cached_property
    def committed(self) -> bool:
        """Whether the ledger is sound, and has all that the commit which is checked out gives it."""
        in_git = Chain.parse(git.committed_text(self.path / LEDGER))
        return bool(in_git.entries) and not self.ledger.damage and self.ledger.contains(in_git)

    def run_folder(self, name: str) -> Path:
        return self.path / "runs" / name

    def prereg(self) -> Prereg | None:
        """Give the frozen plan, whatever has become of its file; or else the draft."""
        document = self._plan_document()
        return parse_prereg(document) if document else None

    def frozen_prereg(self) -> Prereg:
        """Give the plan in force, or raise if there is none that can be run."""
        if not (self.history.plan and (document := self._plan_document())):
            raise ResearchError(f"Capsule {self.id} is not frozen. Fix its plan with `capsule freeze {self.id}`.")
        try:
            return valid_prereg(document, frozen=True)
        except ResearchError as error:
            raise ResearchError(f"{error}\nRevise the plan after `capsule unfreeze {self.id}`.") from None

    def _plan_document(self) -> Toml | None:
        if self.history.plan and (text := self.history.plan.texts.get(PREREG)):
            return Toml.parse(text, str(self.path / PREREG))
        return Toml.read(self.path / PREREG) if (self.path / PREREG).exists() else None

    def news_from_branches(self) -> Branched | None:
        """Give what this machine saw of the capsule on other branches, and its ledger does not say yet."""
        ids = {self.id, self.history.opened.id, *(each.old for each in self.history.all(Renumbered))}
        if self.is_copy():  # The original's runs are those of another capsule.
            ids = {self.id}
        copies = [Chain.read(file) for each in sorted(ids) for file in self._mirror_files(each)]
        return news_from(copies, self.chain)

    def is_copy(self) -> bool:
        """Whether it was made from a capsule that went on under the old id."""
        if any(each.copied for each in self.history.all(Renumbered)):
            return True
        old = self.history.id
        if old == self.id:
            return False
        if self.workspace is None:
            return True
        originals = [self.workspace.capsules / folder / LEDGER for folder in self.workspace.folders_with_id(old)]
        if any(Chain.read(file).root == self.chain.root for file in originals):
            return True
        return news_from(map(Chain.read, self._mirror_files(old)), self.chain) is not None

    def record(self, *entries: Entry) -> None:
        """Add entries, after any that tell of a new id or of other branches.

        The ledger is written from memory, so an edit made to it meanwhile does not last.
        """
        unrecorded: list[Entry] = []
        if self.history.id != self.id:
            unrecorded.append(Renumbered(old=self.history.id, new=self.id, copied=self.is_copy()))
        if news := self.news_from_branches():
            unrecorded.append(news)
        if not self.chain.contains(self.mirror):
            self._write_mirror(f"{self.id}-{self.mirror.head[:16]}", self.mirror)
        self.chain = self.ledger = self.mirror = self.chain.extended([*unrecorded, *entries])
        self.history, self.rolled_back = History(self.chain.entries), False
        files.write_file(self.path / LEDGER, self.chain.text)
        self._write_mirror(self._mirror_key, self.chain)

    def update_manifest(self, *, at: str | None = None, **changes: Any) -> None:
        """Set keys of capsule.toml, keeping its comments. The status there is for other tools: Capsule derives it."""
        if all(self.manifest.get(key) == value for key, value in changes.items()):
            return
        document = tomlkit.parse(Toml.read(self.path / MANIFEST).text)
        for key, value in {**changes, "updated_at": at or files.now()}.items():
            document[key] = value
        files.write_file(self.path / MANIFEST, tomlkit.dumps(document))
        self.manifest |= document.unwrap()

    def _shares_its_id(self) -> bool:
        """Whether another folder has its id, as after a merge of two people's work."""
        return bool(self.workspace and len(self.workspace.folders_with_id(self.id)) > 1)

    def _mirror_files(self, capsule_id: str) -> list[Path]:
        return self.workspace.mirrors(capsule_id) if self.workspace else []

    def _read_mirror(self, key: str) -> Chain:
        if self.workspace and (folder := self.workspace.mirror_folder()):
            return Chain.read(self.workspace.engine.state.path / folder / f"{key}.jsonl")
        return Chain()

    def _write_mirror(self, key: str, chain: Chain) -> None:
        if self.workspace and (folder := self.workspace.mirror_folder(create=True)):
            self.workspace.engine.state.write(f"{folder}/{key}.jsonl", chain.text.encode())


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
