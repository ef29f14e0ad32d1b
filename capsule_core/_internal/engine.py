"""The engine: the one object that library users, hooks, the server and the CLI hold."""

from __future__ import annotations

import copy
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs

from capsule_core._internal import upkeep
from capsule_core._internal.actions.declaration import Caller
from capsule_core._internal.capture import Capture
from capsule_core._internal.errors import SettingsError, UnknownCapsuleError
from capsule_core._internal.memory.disk import SeenFiles
from capsule_core._internal.pipeline import bypass
from capsule_core._internal.pipeline import run as pipeline
from capsule_core._internal.pipeline.decode import take_in
from capsule_core._internal.pipeline.render import Renderer
from capsule_core._internal.plugins import Plugins
from capsule_core._internal.projects import default_project
from capsule_core._internal.secrets import holds_secret, is_secret_source
from capsule_core._internal.settings import CacheSettings, OutputSettings, SettingsFile
from capsule_core._internal.state import State, default_state_dir
from capsule_core._internal.store.base import as_content, chunks_of
from capsule_core._internal.store.claims import Claims, ProjectStore
from capsule_core._internal.store.spool import Spools
from capsule_core._internal.view import HostLimits, Receipt, View

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from capsule_core._internal.actions.declaration import Action, Result
    from capsule_core._internal.capture import Reader, ToolKind
    from capsule_core._internal.selection import Profile
    from capsule_core._internal.settings import S
    from capsule_core._internal.store.base import Content, Store
    from capsule_core.events import Event, Reply
    from capsule_core.rules import Rule


class Engine:
    """Shortens output, keeps the originals and runs actions. Threads may share one.

    *state_dir* defaults to `CAPSULE_STATE` or the platform's user data folder.
    *plugins* join those installed, or stand alone if *installed_plugins* is false.
    """

    def __init__(
        self,
        state_dir: str | os.PathLike[str] | None = None,
        *,
        store: Store | None = None,
        plugins: Iterable[object] = (),
        installed_plugins: bool = True,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self.environ = os.environ if environ is None else environ
        self.state = State(Path(state_dir).absolute() if state_dir else default_state_dir(self.environ))
        self.plugins = Plugins(plugins, installed=installed_plugins, on_error=self.state.log_error)
        self._spools = Spools(self.state, self.environ)
        self._shared: dict[str, Any] = {} if store is None else {"store": store}
        self._project: Path | None = None
        self.restricted = False
        """True if this engine reaches only what belongs to its `project`."""
        self._settings = SettingsFile(self.state.path / "settings.toml", self.environ)
        self._seen = SeenFiles(self.state)

    # Projects

    @property
    def project(self) -> Path:
        """The project that owns what this engine stores. By default `CAPSULE_PROJECT`, or the current folder's."""
        return self._project or default_project(None, self.environ)

    def within(self, project: Path) -> Engine:
        """Give an engine on the same state that stores for *project*, and to which other projects' ids are unknown."""
        engine = copy.copy(self)
        engine._project, engine.restricted = project, True
        return engine

    def _storing_for(self, project: Path | None, cwd: str | os.PathLike[str] | None) -> Engine:
        engine = copy.copy(self)
        if not self.restricted:
            engine._project = project or self._project or default_project(cwd, self.environ)
        return engine

    def _unrestricted(self) -> Engine:
        engine = copy.copy(self)
        engine._project, engine.restricted = None, False
        return engine

    # Output

    def reduce(
        self,
        output: object,
        *,
        command: str = "",
        exit_code: int | None = None,
        tool: ToolKind = "shell",
        path: str = "",
        cwd: str | os.PathLike[str] | None = None,
        project: Path | None = None,
        reader: Reader | None = None,
        host: HostLimits | None = None,
        query: str = "",
        profile: str = "auto",
        max_chars: int | None = None,
        stored_as: str | None = None,
        record: bool = True,
    ) -> View:
        """Give the view of one tool result. Whatever goes wrong, the original comes back.

        *output* is text, bytes or a seekable binary file, which may be larger than memory.
        Any other value stands for its JSON.
        The original belongs to *project*: by default `CAPSULE_PROJECT`, or else `project_of(cwd)`.
        With a *reader*, what that reader already has is not repeated.
        *profile* names the profile to use; `raw`, `exact`, `full`, `verbatim` and `benchmark` shorten nothing.
        A view that is still over *max_chars* keeps its ends, its errors and what *query* mentions.
        *stored_as* says that *output* is an excerpt of that capsule, as `NUMBER<tab>text` lines, and needs no other.
        If the view might yet fail to reach the model, pass `record=False`, and call `record` once it has.
        """
        content = as_content(output)
        try:
            capture = Capture(
                command=command,
                exit_code=exit_code,
                tool=tool,
                path=path,
                cwd=None if cwd is None else Path(cwd),
                reader=reader,
                query=query,
            )
            request = pipeline.Request(content, capture, host or HostLimits(), profile.lower(), max_chars, stored_as)
            view = pipeline.reduce(request, self._storing_for(project, cwd), self._seen)
        except (Exception, SystemExit) as error:
            self.state.log_error("reduce", error)
            return View(original=content)
        if record:
            self.record(view)
        return view

    def record(self, view: View) -> None:
        """Note that *view* has reached its reader: book it, and remember what it showed. Never raises."""
        if view.receipt:
            self._book(view.receipt)

    def charge(
        self,
        text: str,
        *,
        reason: str,
        kind: Literal["expansion", "overhead"] = "overhead",
        cwd: Path | None = None,
        project: Path | None = None,
        host: str = "",
        reader: Reader | None = None,
        capsule_id: str | None = None,
    ) -> None:
        """Book *text* as something that a model is sent only because Capsule is there. Never raises."""
        try:
            receipt = Receipt(
                kind=kind,
                time=time.time(),
                shown_tokens=self.count_tokens(text),
                profile=reason,
                cwd=str(cwd or ""),
                project=str(self._storing_for(project, cwd).project),
                host=host,
                reader=self.state.fingerprint(*reader) if reader else "",
                capsule_id=capsule_id,
            )
        except Exception as error:
            self.state.log_error("charge", error)
        else:
            self._book(receipt)

    def expand(self, capsule_id: str) -> bytes:
        """Give a capsule's exact bytes. Raises `UnknownCapsuleError` or `DamagedCapsuleError`."""
        return b"".join(self.chunks(capsule_id))

    def chunks(self, capsule_id: str) -> Iterator[bytes]:
        """As `expand`, piece by piece."""
        try:
            yield from self.store.chunks(capsule_id)
        except UnknownCapsuleError:
            self.import_spool()
            spooled = self._spools.chunks(capsule_id, self.project if self.restricted else None)
            yield from spooled or self.store.chunks(capsule_id)

    def count_tokens(self, text: str) -> int:
        """Estimate the tokens in *text*."""
        return int(self.plugins.hook.capsule_count_tokens(text=text))

    def never_stores(self, *, path: str | os.PathLike[str] = "", command: str = "", content: Content = b"") -> bool:
        """Say whether a file, a command's output or these bytes are on the never-store list."""
        settings = self.settings(OutputSettings)
        if is_secret_source(settings, command=command, path=os.fspath(path)):
            return True
        return holds_secret(chunks_of(content), settings)

    @property
    def profiles(self) -> list[Profile | Rule]:
        """Every plugin's profiles and rules, in the order in which they are tried."""
        if "profiles" not in self._shared:
            profiles = self.plugins.gather("capsule_profiles", engine=self._unrestricted())
            rules = self.plugins.gather("capsule_rules", engine=self._unrestricted())
            self._shared["profiles"] = sorted([*profiles, *rules], key=lambda each: -each.priority)
        return self._shared["profiles"]  # type: ignore[no-any-return]

    # Conversations

    def notify(self, event: Event) -> Reply:
        """Tell the plugins what has happened, and give their joint reply. Never raises."""
        from capsule_core._internal import conversation

        return conversation.notify(event, self, self._seen)

    def mark_shown(self, reader: Reader, *key: str) -> None:
        """Note that *reader* has what *key* stands for. The note lasts as long as the memory of shown lines."""
        self._seen.add(self.state.fingerprint(*reader), self._note_words(key), time.time())

    def was_shown(self, reader: Reader, *key: str) -> bool:
        """Say whether `mark_shown` noted *key*, lately and since the reader's last compaction."""
        seen = self._seen.recall(self.state.fingerprint(*reader), minutes=self.settings(OutputSettings).recall_minutes)
        return seen.place_of(self._note_words(key)[0]) is not None

    def reader_has(self, reader: Reader, output: bytes, *, command: str = "", tool: ToolKind = "shell") -> bool:
        """Say whether every line of a tool's *output* has reached *reader*, and is still in its context."""
        intake = take_in(output, Capture(command=command, tool=tool, reader=reader), is_excerpt=False)
        seen = self._seen.recall(self.state.fingerprint(*reader), minutes=self.settings(OutputSettings).recall_minutes)
        hashes = Renderer(intake.capture, self._seen).words_of_original()[::2]
        return not intake.sampled and all(seen.place_of(each) is not None for each in hashes)

    def forget(self, reader: Reader) -> None:
        """Stop assuming that *reader* has anything that it was shown."""
        self._seen.forget(self.state.fingerprint(*reader))

    # Actions

    @property
    def actions(self) -> Mapping[str, Action]:
        """Every plugin's actions, by name."""
        if "actions" not in self._shared:
            self._shared["actions"] = {action.name: action for action in self.plugins.gather("capsule_actions")}
        return self._shared["actions"]  # type: ignore[no-any-return]

    def call(self, action: str, payload: Any = None, *, caller: Caller | None = None) -> Result:
        """Run an action. *payload* is a mapping or its JSON. Raises a `CapsuleError` that says what to do.

        The action gets an engine that is `within` the caller's project, if the caller has one.
        """
        from capsule_core._internal.actions import dispatch

        if self.restricted:
            caller = attrs.evolve(caller or Caller(), project=self.project)
        if caller and caller.project:
            return dispatch.call(action, payload, self.within(caller.project), caller)
        return dispatch.call(action, payload, self._storing_for(None, caller.cwd if caller else None), caller)

    # State

    def settings(self, section: type[S]) -> S:
        """Give a section of the settings as they are now. Raises `SettingsError`."""
        return self._settings.get(section)

    @property
    def enabled(self) -> bool:
        """False after `capsule off`, until `capsule on`. Can be set."""
        return not (self.state.path / "off").exists()

    @enabled.setter
    def enabled(self, on: bool) -> None:
        if on:
            (self.state.path / "off").unlink(missing_ok=True)
        else:
            self.state.write("off", b"")

    def applies(self, *, cwd: Path | None = None, command: str = "") -> bool:
        """False where a person has told Capsule to keep out: by switch, `CAPSULE_RAW` or an exclusion."""
        if not self.enabled or self.environ.get("CAPSULE_RAW") == "1":
            return False
        return not bypass.is_excluded(command, cwd, self.settings(OutputSettings))

    @property
    def store(self) -> ProjectStore:
        """The store of originals, as this engine's project sees it."""
        project = self.project

        def unclaimed() -> set[str]:
            return set(self.plugins.gather("capsule_unclaimed_ids", project=project, engine=self._unrestricted()))

        return ProjectStore(
            self._backend(),
            Claims(self.state.path),
            project,
            restricted=self.restricted,
            unclaimed=unclaimed,
            is_secret=lambda content: self.never_stores(content=content),
        )

    def _backend(self) -> Store:
        if "store" not in self._shared:
            backend = self.settings(CacheSettings).backend
            store = self.plugins.hook.capsule_store(backend=backend, engine=self._unrestricted())
            if store is None:
                raise SettingsError(f"No plugin has a store named {backend!r}. Set cache.backend to files.")
            self._shared["store"] = store
        return self._shared["store"]  # type: ignore[no-any-return]

    def watch_spool(self, temporary_folder: Path) -> None:
        """Also look for a spool there: for a host whose shell has another `TMPDIR` than its hooks."""
        self._spools.watch(temporary_folder)

    def import_spool(self) -> None:
        """Take in what sandboxed wrappers could not store themselves. Never raises."""
        try:
            for receipt in self._spools.drain(self._backend()):
                self._book(receipt, spool=False)
        except Exception as error:
            if not self.state.read_only:
                self.state.log_error("spool", error)

    def maintain(self, *, force: bool = False) -> None:
        """Collect old capsules and expired state, if that is due and no other process is at it."""
        upkeep.maintain(self._unrestricted(), force=force)

    def _note_words(self, key: tuple[str, ...]) -> list[int]:
        return self._seen.words([("\n".join((*key, "")), "", 0)])  # No line of output holds a line end.

    def _book(self, receipt: Receipt, *, spool: bool = True) -> None:
        try:
            if spool and self.state.read_only:
                self._spools.put_receipt(receipt)
                return
            self._seen.add(receipt.reader, receipt.seen, receipt.time)
            self.plugins.each("capsule_receipt", receipt=receipt, engine=self._unrestricted())
            if receipt.capsule_id:
                self.maintain()
        except Exception as error:
            self.state.log_error("record", error)
