"""The engine: the one object that library users, hooks, the server and the CLI hold."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import attrs

from capsule_core import events
from capsule_core._internal.actions.declaration import Caller
from capsule_core._internal.capture import Capture
from capsule_core._internal.errors import CapsuleError, SettingsError, UnknownCapsuleError
from capsule_core._internal.memory.disk import DiskMemory
from capsule_core._internal.memory.readers import Readers
from capsule_core._internal.pipeline import bypass
from capsule_core._internal.plugins import Plugins
from capsule_core._internal.projects import current_folder, default_project
from capsule_core._internal.settings import CacheSettings, OutputSettings, SettingsFile, repository_file
from capsule_core._internal.state import MemoryState, State, default_state_dir
from capsule_core._internal.store.base import as_content, chunks_of
from capsule_core._internal.store.claims import Claims, MemoryClaims, ProjectStore
from capsule_core._internal.store.spool import Spools
from capsule_core._internal.view import HostLimits, Receipt, Request, View, recovery_id

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

    from capsule_core._internal.actions.declaration import Action, Result
    from capsule_core._internal.capture import Reader, ToolKind
    from capsule_core._internal.compact.entries import Format
    from capsule_core._internal.compact.plan import Plans
    from capsule_core._internal.compact.sending import Compacted
    from capsule_core._internal.memory.base import Delivery, Memory, Seen
    from capsule_core._internal.pipeline.decode import Output
    from capsule_core._internal.pipeline.render import Rendering
    from capsule_core._internal.pipeline.run import Services
    from capsule_core._internal.selection import Profile, Selection
    from capsule_core._internal.settings import S
    from capsule_core._internal.store.base import Content, Store
    from capsule_core.events import AfterTool, Event, Outcome, Reply, ToolOutput
    from capsule_core.rules import Rule

T = TypeVar("T")
_CHUNKS_READ_BACK = 3


class Engine:
    """Shortens output, keeps the originals and runs actions. Threads may share one.

    *state_dir* defaults to `CAPSULE_STATE` or the platform's user data folder.
    With a `MemoryStore` and no *state_dir*, all that the engine records stays in memory.
    *memory* keeps what each reader has been sent, and *clock* dates that and the receipts.
    *plugins* join those installed, or stand alone if *installed_plugins* is false.
    """

    def __init__(
        self,
        state_dir: str | os.PathLike[str] | None = None,
        *,
        store: Store | None = None,
        memory: Memory | None = None,
        clock: Callable[[], float] | None = None,
        plugins: Iterable[object] = (),
        installed_plugins: bool = True,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self.environ = os.environ if environ is None else environ
        self.clock = clock or (lambda: time.time())
        path = Path(state_dir).absolute() if state_dir else default_state_dir(self.environ)
        if not state_dir and getattr(store, "in_memory", False):
            from capsule_core._internal.memory.in_memory import ProcessMemory

            self.state: State = MemoryState(path)
            self._claims: Claims | MemoryClaims = MemoryClaims()
            memory = memory or ProcessMemory()
        else:
            self.state, self._claims = State(path), Claims(path)
        # A store that machines share also knows whose each capsule is.
        self._claims = getattr(store, "claims", self._claims)
        self._readers = Readers(memory or DiskMemory(self.state), self.state, self.clock)
        self.plugins = Plugins(plugins, installed=installed_plugins, on_error=self.state.log_error)
        self.restricted = False
        """True if this engine reaches only what belongs to its `project`."""
        self._project: Path | None = getattr(store, "project", None)
        self._folder: Path | None = None
        self._parent: Engine | None = None
        self._given_store = store
        self._spools = Spools(self.state, self.environ)
        self._settings = SettingsFile(
            path / "settings.toml", self.environ, lambda: self.plugins.gather("capsule_settings")
        )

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
        delivery: str = "",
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
        With a *reader*, what that reader already has is not repeated. *delivery* names this result for `forget`.
        *profile* names the profile to use; `raw`, `exact`, `full`, `verbatim` and `benchmark` shorten nothing.
        A view that is still over *max_chars* keeps its ends, its errors and what *query* mentions.
        *stored_as* says that *output* is an excerpt of that capsule, as `NUMBER<tab>text` lines, and needs no other.
        If the view might yet fail to reach the model, pass `record=False`, and call `record` once it has.
        """
        view = View(original=as_content(output))
        with self.state.logging_errors("reduce"):
            folder = None if cwd is None else Path(cwd)
            facts = Capture(
                command=command, exit_code=exit_code, tool=tool, path=path, cwd=folder, reader=reader, query=query
            )
            request = Request(host or HostLimits(), profile.lower(), max_chars, stored_as, delivery=delivery)
            view, _ = self._storing_for(project, cwd)._shorten(view.original, facts, request)
        if record:
            self.record(view)
        return view

    def record(self, view: View) -> None:
        """Note that *view* has reached its reader: count it, and remember what it showed. Never raises."""
        if view.receipt:
            self._record(view.receipt)

    def charge(
        self,
        text: str | int,
        *,
        reason: str,
        kind: Literal["expansion", "overhead"] = "overhead",
        cwd: Path | None = None,
        project: Path | None = None,
        host: str = "",
        reader: Reader | None = None,
        capsule_id: str | None = None,
    ) -> None:
        """Count *text*, or so many tokens, as sent to a model only because Capsule is there. Never raises."""
        with self.state.logging_errors("charge"):
            receipt = self._storing_for(project, cwd)._receipt(cwd, host, reader)
            tokens = text if isinstance(text, int) else self.count_tokens(text)
            self._record(receipt(kind=kind, shown_tokens=tokens, profile=reason, capsule_id=capsule_id))

    def expand(self, capsule_id: str) -> bytes:
        """Give a capsule's exact bytes. Raises `UnknownCapsuleError` or `DamagedCapsuleError`."""
        return b"".join(self.chunks(capsule_id))

    def chunks(self, capsule_id: str) -> Iterator[bytes]:
        """Give a capsule's exact bytes piece by piece."""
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
        from capsule_core._internal.secrets import holds_secret, is_secret_source

        settings = self.settings(OutputSettings)
        if is_secret_source(settings, command=command, path=os.fspath(path)):
            return True
        return holds_secret(chunks_of(content), settings)

    @property
    def profiles(self) -> list[Profile | Rule]:
        """Every plugin's profiles and rules, in the order in which they are tried."""
        return self._root._profiles

    # Conversations

    def compact(
        self,
        messages: Sequence[Any],
        *,
        usage: object = None,
        now: float | None = None,
        model: str = "",
        long_cache: bool = False,
        context_window: int | None = None,
        is_note: Callable[[str], bool] | None = None,
        format: Format | None = None,
    ) -> Compacted:
        """Give the list to send in place of *messages*: with views of results, and with old history folded.

        They are in the format of the Anthropic Messages, OpenAI Chat or OpenAI Responses API, or in your own *format*.
        Between folds, each answer starts with the one before it. *messages* is not changed.
        The rest times the folds: the last response's *usage*, the time *now* in seconds, the *model* for its prices,
        whether you ask for the one-hour cache, and the *context_window* in tokens.
        *is_note* says of a user message's text whether it is your program's own passing note, which may be folded.
        Raises `PayloadError` for a message that cannot be read. After any other error, new results pass whole.
        """
        from capsule_core._internal.compact.compactor import Moment, compact

        moment = Moment(self.clock() if now is None else float(now), usage, model, long_cache, context_window, is_note)
        engine = self._storing_for(None, None)
        return compact(messages, format, moment, engine, self._root._plans, engine._shorten_after)

    def handle(self, event: Event) -> Outcome:
        """Take in one of a host's events, and give what the model is to get. Never raises.

        Call the outcome's `commit` once the host has it.
        """
        view, reply = None, events.Reply()
        with self.state.logging_errors("event"):
            engine, output = self.within(self._project if self.restricted and self._project else event.project), None
            engine._folder = event.cwd
            self.import_spool()
            # Forgetting comes first: a compaction while Capsule is off still empties the reader's context.
            if event.reader and isinstance(event, (events.Start, events.BeforeCompaction)):
                self.forget(event.reader)
            if isinstance(event, events.ToolOutput) and event.limits is not None:
                view = View(original=as_content(event.output))
                with self.state.logging_errors("reduce"):
                    request = Request(event.limits, can_replace=event.can_replace, delivery=event.call.call_id)
                    view, output = engine._shorten(view.original, _facts_of(event), request)
            command = event.call.command if isinstance(event, (events.BeforeTool, events.ToolOutput)) else ""
            if type(event) is not events.ToolOutput and engine.applies(cwd=event.cwd, command=command):
                told = engine._with_original(event, view, output) if isinstance(event, events.AfterTool) else event
                engine._remember_own_text(told)
                reply = events.join_replies(self.plugins.each("capsule_event", event=told, engine=engine), event)
        commit = functools.partial(self._commit, event, view, reply)
        return events.Outcome(view=view, context=reply.context, withhold=reply.withhold, on_commit=commit)

    def notify(self, event: Event) -> Reply:
        """Handle an event whose outcome is sure to be delivered, and commit it."""
        outcome = self.handle(event)
        outcome.commit()
        return events.Reply(context=outcome.context, withhold=outcome.withhold)

    def forget(self, reader: Reader, deliveries: Iterable[str] | None = None) -> None:
        """Stop assuming that *reader* has anything that it was shown, or only the *deliveries* with these names.

        What refers to those is forgotten too, and so is whatever was given no name.
        """
        self._readers.forget(reader, [deliveries] if isinstance(deliveries, str) else deliveries)

    def mark_shown(self, reader: Reader, *key: str) -> None:
        """Note that *reader* has what *key* stands for. The note lasts as long as the memory of shown lines."""
        self._readers.remember(reader, [_line_for(key)])

    def was_shown(self, reader: Reader, *key: str) -> bool:
        """Say whether `mark_shown` noted *key*, lately and since the reader's last compaction."""
        return self._readers.has_line(reader, _line_for(key), minutes=self.settings(OutputSettings).recall_minutes)

    def reader_has(self, capture: Capture) -> bool:
        """Say whether every line of an output has reached its reader, and is still in that reader's context."""
        from capsule_core._internal.pipeline.render import Renderer

        minutes = self.settings(OutputSettings).recall_minutes
        seen = self._readers.recall(capture.reader, minutes=minutes) if capture.reader else None
        return seen is not None and Renderer(capture, self.state.key).is_known_to(seen)

    # Actions

    @property
    def actions(self) -> Mapping[str, Action]:
        """Every plugin's actions, by name."""
        return self._root._actions

    def call(self, action: str, payload: Any = None, *, caller: Caller | None = None) -> Result:
        """Run an action. *payload* is a mapping or its JSON. Raises a `CapsuleError` that says what to do.

        The action gets an engine that is `within` the caller's project, if the caller has one.
        """
        from capsule_core._internal.actions import dispatch

        caller = caller or Caller()
        if self.restricted:
            caller = attrs.evolve(caller, project=self.project)
        engine = self.within(caller.project) if caller.project else self._storing_for(None, caller.cwd)
        engine._folder = caller.cwd
        return dispatch.call(action, payload, engine, caller)

    # The same for an event loop, each in a worker thread

    async def acompact(self, messages: Sequence[Any], **options: Any) -> Compacted:
        """As `compact`, without blocking the event loop."""
        return await _in_thread(lambda: self.compact(messages, **options))

    async def areduce(self, output: object, **options: Any) -> View:
        """As `reduce`, without blocking the event loop."""
        return await _in_thread(lambda: self.reduce(output, **options))

    async def aexpand(self, capsule_id: str) -> bytes:
        """As `expand`, without blocking the event loop."""
        return await _in_thread(lambda: self.expand(capsule_id))

    async def acall(self, action: str, payload: Any = None, *, caller: Caller | None = None) -> Result:
        """As `call`, without blocking the event loop. Cancelling it sets the caller's `cancelled`."""
        caller = caller or Caller()
        try:
            return await _in_thread(lambda: self.call(action, payload, caller=caller))
        except BaseException as error:
            if not isinstance(error, Exception):
                caller.cancelled.set()
            raise

    # Projects

    @property
    def project(self) -> Path:
        """The project that owns what this engine stores. By default `CAPSULE_PROJECT`, or the current folder's."""
        return self._project or default_project(None, self.environ)

    def within(self, project: Path) -> Engine:
        """Give an engine on the same state that stores for *project*, and to which other projects' ids are unknown."""
        engine = copy.copy(self)
        engine._parent, engine._project, engine.restricted = self._root, project, True
        return engine

    # State

    def settings(self, section: type[S]) -> S:
        """Give a section of the settings as they are now, with the repository's. Raises `SettingsError`."""
        return self._settings.get(section, self._repository_file())

    def _repository_file(self, cwd: Path | None = None) -> Path | None:
        named = self.environ.get("CAPSULE_PROJECT")
        project = self._project or (self.project if named else None)
        folder = cwd or self._folder or current_folder()
        return repository_file(folder if folder.is_absolute() else current_folder() / folder, project)

    @property
    def enabled(self) -> bool:
        """False after `capsule off`, until `capsule on`. Can be set."""
        return not (self.state.path / "off").exists()

    @enabled.setter
    def enabled(self, on: bool) -> None:
        if on:
            self.state.delete("off")
        else:
            self.state.write("off", b"")

    def applies(self, *, cwd: Path | None = None, command: str = "") -> bool:
        """Say whether Capsule may act here. A person can keep it out by switch, `CAPSULE_RAW` or an exclusion."""
        if not self.enabled or self.environ.get("CAPSULE_RAW") == "1":
            return False
        return not bypass.is_excluded(command, cwd, self._settings.get(OutputSettings, self._repository_file(cwd)))

    @property
    def store(self) -> ProjectStore:
        """The store of originals, as this engine's project sees it."""
        project = self.project
        return ProjectStore(
            self._root._backend,
            self._claims,
            project,
            restricted=self.restricted,
            unclaimed=lambda: set(self.plugins.gather("capsule_unclaimed_ids", project=project, engine=self._root)),
            is_secret=lambda content: self.never_stores(content=content),
            spools=self._spools,
        )

    @property
    def writable_state(self) -> State:
        """Where this process can keep files: the `state`, or in a host's sandbox its spool."""
        return self.spool_states(create=True)[0] if self.state.read_only else self.state

    def watch_spool(self, temporary_folder: Path) -> None:
        """Also look for a spool there: for a host whose shell has another `TMPDIR` than its hooks."""
        self._spools.watch(temporary_folder)

    def spool_states(self, *, create: bool = False) -> list[State]:
        """Give the spools as states, for a plugin's caches in a sandbox. With *create*, the one that it can write.

        Sandboxed commands can write there too, so a process outside must not rely on what they hold.
        """
        return self._spools.states(create=create)

    def import_spool(self) -> None:
        """Take in what sandboxed wrappers could not store themselves. Never raises."""
        with self.state.logging_errors("spool"):
            for receipt in self._spools.drain(lambda: self._root._backend):
                self._record(receipt)

    def maintain(self, *, force: bool = False) -> None:
        """Collect old capsules and expired state, if that is due and no other process is at it."""
        from capsule_core._internal import upkeep

        upkeep.maintain(self._root, force=force)

    # What all engines on one state share

    @property
    def _root(self) -> Engine:
        return self._parent or self

    @functools.cached_property
    def _profiles(self) -> list[Profile | Rule]:
        found = [
            each for hook in ("capsule_profiles", "capsule_rules") for each in self.plugins.gather(hook, engine=self)
        ]
        return sorted(found, key=lambda each: -each.priority)

    @functools.cached_property
    def _actions(self) -> dict[str, Action]:
        # Of two with one name the later wins, and Capsule's own come last. `doctor` reports the clash.
        return {action.name: action for action in self.plugins.gather("capsule_actions")}

    @functools.cached_property
    def _plans(self) -> Plans:
        from capsule_core._internal.compact.plan import Plans

        return Plans()

    @functools.cached_property
    def _backend(self) -> Store:
        if self._given_store is not None:
            return self._given_store
        name = self.settings(CacheSettings).backend
        store: Store | None = self.plugins.hook.capsule_store(backend=name, engine=self)
        if store is None:
            raise SettingsError(f"No plugin has a store named {name!r}. Set cache.backend to files.")
        return store

    def _storing_for(self, project: Path | None, cwd: str | os.PathLike[str] | None) -> Engine:
        """Give an engine with this one's reach, and with its project settled."""
        own = self._project if self.restricted else project or self._project
        engine = self.within(own or default_project(cwd, self.environ))
        engine.restricted, engine._folder = self.restricted, Path(cwd) if cwd else self._folder
        return engine

    # The pipeline

    def _shorten(
        self, content: Content, facts: Capture, request: Request, **services: Any
    ) -> tuple[View, Output | None]:
        if bypass.is_capsule_output(facts) or not self.applies(cwd=facts.cwd, command=facts.command):
            return View(original=content), None
        from capsule_core._internal.pipeline.decode import decode
        from capsule_core._internal.pipeline.run import shorten

        output = decode(content, facts, is_excerpt=bool(request.stored_as))
        return shorten(output, request, self._services(output, request)._replace(**services)), output

    def _shorten_after(self, content: bytes, facts: Capture, key: bytes, seen: Seen, series: str) -> View:
        """Shorten for a reader whose memory the caller keeps."""
        own = {"key": key, "recall": lambda: seen, "store": lambda: self.store.put_checked(content, series=series)}
        return self._shorten(content, facts, Request(HostLimits("library")), **own)[0]

    def _services(self, output: Output, request: Request) -> Services:
        from capsule_core._internal.pipeline.run import Services

        capture, reader, hook = output.capture, output.capture.reader, self.plugins.hook
        settings, started = self.settings(OutputSettings), self.clock()
        minutes = settings.recall_minutes

        def select(capture: Capture) -> tuple[str, Selection]:
            from capsule_core._internal.pipeline.select import select

            return select(
                capture,
                profiles=self.profiles,
                find_filter=lambda capture: hook.capsule_filter(capture=capture, engine=self),
                asked=request.profile,
                lossless=settings.lossless,
            )

        def delivery(rendering: Rendering) -> Delivery:
            return rendering.lines.delivery(self._readers.delivery_id(request.delivery), started, rendering.sources)

        return Services(
            settings=settings,
            key=self.state.key if reader else b"",
            count_tokens=self.count_tokens,
            is_secret=lambda: self.never_stores(path=capture.path, command=capture.command, content=output.content),
            limits=lambda: self.plugins.each("capsule_view_limit", capture=capture, engine=self),
            select=select,
            recall=lambda: self._readers.recall(reader, minutes=minutes) if reader and minutes else None,
            approves=lambda view, baseline: hook.capsule_gate(
                view_tokens=view, baseline_tokens=baseline, capture=capture
            ),
            store=lambda: self._store_original(output, request.stored_as),
            delivery=delivery,
            receipt=self._receipt(capture.cwd, request.host.name, reader),
        )

    def _store_original(self, output: Output, stored_as: str | None) -> str:
        if stored_as:
            next(self.chunks(stored_as), None)  # This raises for an id that is out of reach.
            return stored_as
        origin = output.capture.command or output.capture.path
        series = self.state.fingerprint("output", str(output.capture.cwd or ""), origin) if origin else ""
        if self.state.read_only:  # Setting the store up can itself need a write.
            return self._spools.put(output.content, series=series, project=self.project)
        return self.store.put_checked(output.content, series=series)

    def _receipt(self, cwd: Path | None, host: str, reader: Reader | None) -> Callable[..., Receipt]:
        fingerprint = self.state.fingerprint(*reader) if reader else ""
        return functools.partial(
            Receipt, time=self.clock(), cwd=str(cwd or ""), project=str(self.project), host=host, reader=fingerprint
        )

    def _record(self, receipt: Receipt) -> None:
        with self.state.logging_errors("record"):
            if self.state.read_only:
                self._spools.put_receipt(receipt)
                return
            if receipt.reader and receipt.delivery:
                self._readers.memory.add(receipt.reader, receipt.delivery)
            self.plugins.each("capsule_receipt", receipt=receipt, engine=self._root)
            if receipt.capsule_id:
                self.maintain()

    # Events

    def _with_original(self, event: AfterTool, view: View | None, output: Output | None) -> AfterTool:
        """Give the event as plugins get it: with its output as text, its id, and the original behind it."""
        from capsule_core._internal.pipeline.decode import decode

        facts = _facts_of(event)
        received = functools.cache(lambda: output or decode(as_content(event.output), facts))
        text = event.output if isinstance(event.output, str) else received().text
        shown_id = event.capsule_id or recovery_id(text)

        def load() -> tuple[Capture, str | None]:
            if not shown_id or (view and view.shortened):
                return received().capture, None if received().sampled else received().text
            # The output is a view that another process made. Of a giant original, the end has the verdict.
            with contextlib.suppress(CapsuleError):
                last = collections.deque(self.chunks(shown_id), maxlen=_CHUNKS_READ_BACK)
                stored = decode(b"".join(last), facts)
                return stored.capture, stored.text if len(last) < _CHUNKS_READ_BACK else None
            return received().capture, None

        original = events.Original(load, lambda capture: self.plugins.hook.capsule_test_outcome(capture=capture))
        return attrs.evolve(event, output=text, capsule_id=(view and view.capsule_id) or shown_id, original=original)

    def _remember_own_text(self, event: Event) -> None:
        """Note the text of the agent's own edit, so that a read of that file need not repeat it."""
        call = event.call if isinstance(event, events.AfterTool) else None
        if event.reader and call and call.written and not any(self.never_stores(path=path) for path in call.paths):
            files = [os.path.normpath(Path(event.cwd or "", path)) for path in call.paths]
            self._readers.remember(event.reader, call.written.split("\n"), name=call.call_id, written_to=files)

    def _commit(self, event: Event, view: View | None, reply: Reply) -> None:
        if view:
            self.record(view)
        for reason, text in (("context", reply.context), ("withheld call", reply.withhold)):
            if text:
                self.charge(
                    text, reason=reason, cwd=event.cwd, project=event.project, host=event.host, reader=event.reader
                )


async def _in_thread(work: Callable[[], T]) -> T:
    import anyio.to_thread

    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)


def _facts_of(event: ToolOutput) -> Capture:
    call = event.call
    return Capture(
        command=call.command,
        exit_code=event.exit_code,
        tool=call.kind,
        path=call.paths[0] if call.paths else "",
        first_line=call.first_line,
        cwd=event.workdir or event.cwd,
        reader=event.reader,
    )


def _line_for(key: tuple[str, ...]) -> str:
    return "\n".join((*key, ""))  # No line of output holds a line end, so this cannot pass for one.
