"""One call's access to a project: a fresh index, and only the files that its caller may see."""

import contextlib
import sqlite3
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import zstandard

from capsule_core import Caller, Engine, Result
from capsule_core.plugin import OutputSettings, State, StoreError
from capsule_plugins.kit.workspace import read_refusal
from capsule_plugins.project.index import cache
from capsule_plugins.project.index.database import SCHEMA, VERSION, Contents, Database, Recipe
from capsule_plugins.project.index.registry import Languages
from capsule_plugins.project.index.scanning import HOLDS_SECRET, Changes, ScanInterruptedError, Scanner
from capsule_plugins.project.index.sources import Source, UnusableFileError, read_source
from capsule_plugins.project.index.tables import Index
from capsule_plugins.project.settings import ProjectSettings

_WARM_PROJECTS = 3
_warm: dict[tuple[Path, Path], Index] = {}
"""By state folder and root, the most recently used last."""


class Project:
    """One call's view of a root: its index, and the text of the files that the caller may read."""

    index: Index
    changes: Changes

    def __init__(self, root: Path, engine: Engine, caller: Caller, *, fast: bool | None = None) -> None:
        self.root, self.engine, self.caller = root, engine, caller
        self.languages = Languages(engine)
        self.fast = engine.settings(ProjectSettings).fast_cache if fast is None else fast
        self.home: State | None = None
        """Where the index is kept: the state folder, or in a host's sandbox the spool, if either can be written."""
        self.outdated: set[str] = set()
        """Files that `source` found to differ from the index."""
        self._scanner = Scanner(root, self.languages, engine, caller)
        self._sources: dict[int, Source | None] = {}
        self._lines: dict[int, list[bytes]] = {}
        self._visible: dict[str, bool] = {}

    def refresh(self, suspects: Collection[str] = ()) -> None:
        """Bring `index` up to date. *suspects* are hashed whatever their size and time."""
        key = (self.engine.state.path, self.root)
        with self._database() as database:
            self.changes = self._scanner.survey(database.contents, fast=self.fast, suspects=suspects)
            try:
                self._scanner.update(database, self.changes)
            except sqlite3.OperationalError as error:
                where = self.home.path if self.home else "the temporary folder"
                raise StoreError(
                    f"The index cannot be written in {where} ({error}). Free some space there, and call again."
                ) from None
            index = _warm.pop(key, None)
            if index is None or index.contents is not database.contents:
                index = Index(self.root, database.contents, self.languages, index)
            _warm[key] = self.index = index
        for old in list(_warm)[:-_WARM_PROJECTS]:
            _warm.pop(old, None)
        self._sources, self._lines, self.outdated = {}, {}, set()
        if self.home and self.changes.parsed:
            limits = self.engine.settings(ProjectSettings)
            cache.collect(cache.stored(self.home), limits, keep=cache.name_for(self.root, self.home))

    def fresh_answer(self, answer: Callable[[], Result]) -> Result:
        """Bring the index up to date, and *answer* from it."""
        self.refresh()
        result = answer()
        if self.outdated:
            # A file changed just now, or kept its size and time. One that changes yet again is left out.
            self.refresh(suspects=self.outdated)
            result = answer()
        return result

    def inspect(self) -> tuple[Contents, Changes, bool]:
        """Give what is stored, what has changed since, and whether the last scan ended. Indexes nothing."""
        with self._database() as database:
            changes = self._scanner.survey(database.contents, fast=self.fast)
            self._scanner.drop_unchanged(database.contents, changes)
            return database.contents, changes, database.complete

    def visible(self, path: str) -> bool:
        """Ask before naming a file: the index is shared with callers who may read more."""
        if path not in self._visible:
            self._visible[path] = not read_refusal(self.root / path, self.engine, self.caller)
        return self._visible[path]

    def source(self, file: int) -> Source | None:
        """Give a file's text only if it is visible and still the text that was indexed."""
        if file not in self._sources:
            path, source = self.index.paths[file], None
            if self.visible(path):
                with contextlib.suppress(UnusableFileError):
                    source = read_source(self.root, path)
                if not source or self._is_outdated(path, source):
                    source = None
                    self.outdated.add(path)
            self._sources[file] = source
        return self._sources[file]

    def is_showable(self, file: int, first: int, last: int) -> bool:
        """Say whether these lines are free of credentials."""
        if self.index.contents.records[self.index.paths[file]].note != HOLDS_SECRET:
            return True
        return not self.engine.never_stores(content=b"\n".join(self.lines(file)[first - 1 : last]))

    def lines(self, file: int) -> list[bytes]:
        """Give the lines of `source` without their endings, or none."""
        if file not in self._lines and (source := self.source(file)):
            self._lines[file] = source.text.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n")
        return self._lines.get(file, [])

    def text(self, file: int, first: int, last: int) -> str:
        return b"\n".join(self.lines(file)[first - 1 : last]).decode(errors="replace")

    def exhibit(self, file: int, first: int, last: int, name: str) -> bytes:
        """Give some lines under a heading, with the bytes and line endings that they have in the file."""
        source = self.source(file)
        body = b"\n".join(source.text.split(b"\n", last)[first - 1 : last]) if source else b""
        title = f"== {self.index.paths[file]}:{first}-{last} {name}".rstrip()
        return b"%b\n%b\n" % (title.encode(errors="replace"), body)

    def root_line(self, asked: str | None) -> str:
        """Give the line that names the root, to which paths are relative, unless the caller knows it."""
        return "" if not asked or asked == str(self.root) else f"root {self.root}\n"

    def keep(self, proof: bytes) -> str | None:
        """Store the whole of what a packet shows in part. Gives no id if that cannot be done."""
        if self.engine.never_stores(content=proof):
            return None
        try:
            return self.engine.store.put(proof, kind="project")
        except (StoreError, OSError) as error:
            self.engine.state.log_error("project", error)
            return None

    def _is_outdated(self, path: str, source: Source) -> bool:
        record = self.index.contents.records[path]
        # An earlier release may have indexed what this one knows for a secret.
        unnoticed = b"" if record.note == HOLDS_SECRET else source.text
        return source.sha256 != record.sha256 or self.engine.never_stores(path=self.root / path, content=unnoticed)

    @contextlib.contextmanager
    def _database(self) -> Iterator[Database]:
        """Open the index in the state folder, or failing that in the spool, or failing that for this call alone."""
        warm = _warm.get((self.engine.state.path, self.root))
        recipe = Recipe(self.languages.versions, self.engine.settings(OutputSettings).never_store_files)
        for state in self._homes():
            with contextlib.ExitStack() as stack:
                try:
                    database = self._open(state, recipe, warm.contents if warm else None, stack)
                except (OSError, sqlite3.OperationalError) as error:
                    self.engine.state.log_error("project", error)
                    continue
                self.home = state
                yield database
                return
        self.home = None
        with contextlib.closing(sqlite3.connect("", isolation_level=None)) as connection:
            connection.executescript(SCHEMA)
            yield Database(connection, recipe, None)

    def _homes(self) -> Iterator[State]:
        yield self.engine.state
        with contextlib.suppress(StoreError):
            yield from self.engine.spool_states(create=True)

    def _open(self, state: State, recipe: Recipe, known: Contents | None, stack: contextlib.ExitStack) -> Database:
        name = cache.name_for(self.root, state)
        self._wait_for_lock(name, state, stack)
        if state is not self.engine.state:
            cache.seed(self.root, state, self.engine.state)
        try:
            database = Database(state.database(name, SCHEMA, version=VERSION), recipe, known)
        except sqlite3.OperationalError:
            raise
        except (sqlite3.DatabaseError, zstandard.ZstdError, StoreError):
            # Damaged, or of another format. All of it can be derived again.
            state.remove_database(name)
            database = Database(state.database(name, SCHEMA, version=VERSION), recipe, None)
        cache.mark_used(name, state, self.engine)
        return database

    def _wait_for_lock(self, name: str, state: State, stack: contextlib.ExitStack) -> None:
        while not self.caller.cancelled.is_set():
            with contextlib.suppress(TimeoutError):
                return stack.enter_context(cache.lock(name, state, timeout=0.5))
            self.caller.progress("Waiting for another scan", 0, None)
        raise ScanInterruptedError("The call was cancelled before its scan began.")
