"""The private folder that the server, cold hooks and shell wrappers share."""

import contextlib
import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from capsule_core._internal.errors import DamagedDatabaseError, SettingsError, StoreError

ERROR_LOG = "errors.log"
_ERROR_LOG_BYTES = 128 * 1024
_BUSY_SECONDS = 10


def default_state_dir(environ: Mapping[str, str]) -> Path:
    """Give `CAPSULE_STATE`, or else the platform's user data folder."""
    if chosen := environ.get("CAPSULE_STATE"):
        path = Path(chosen).expanduser()
        if not path.is_absolute():
            raise SettingsError(f"CAPSULE_STATE is {chosen!r}. Set it to an absolute path, or unset it.")
        return path
    import platformdirs

    return platformdirs.user_data_path("capsule", appauthor=False)


def make_private_folder(path: Path) -> Path:
    """Create *path* and its missing parents, for their owner alone."""
    if not path.is_dir():
        if not path.parent.exists():
            make_private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open` that creates files for their owner alone."""
    return os.open(path, flags, 0o600)


def sync_folder(path: Path) -> None:
    """Make a rename inside *path* survive a power cut. Windows cannot open a folder, and needs no such step."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace_file(path: Path, data: bytes, *, mode: int = 0o666) -> None:
    """Write a file in one step, so that neither a reader nor a crash finds half of it.

    A file that exists keeps its permissions. A new one gets *mode*, less the umask.
    """
    draft = _draft_beside(path)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with contextlib.suppress(FileNotFoundError):
                if (kept := path.stat().st_mode & 0o777) != draft.stat().st_mode & 0o777:
                    draft.chmod(kept)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _rename(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _rename(draft: Path, path: Path) -> None:
    """Windows replaces no file while it is open, if only to be read or scanned, so wait for that to pass."""
    deadline = time.monotonic() + (_BUSY_SECONDS if os.name == "nt" else 0)
    while time.monotonic() < deadline and os.access(path, os.W_OK):
        with contextlib.suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.01)
    draft.replace(path)


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".{os.urandom(8).hex()}.tmp")


class State:
    """Files, databases and locks in Capsule's state folder. Nothing is created until it is needed."""

    in_memory = False
    """True if databases, locks, errors and transient files stay in this process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._key: bytes | None = None
        self._local = threading.local()

    @property
    def read_only(self) -> bool:
        """The folder is set up and readable, but this process may not write to it, as in a host's sandbox."""
        if not os.access(self.path / "key", os.R_OK):
            return False
        try:
            # Sandboxes that filter system calls refuse only the real attempt.
            os.close(os.open(self.path / "key", os.O_WRONLY))
        except OSError:
            return True
        return False

    def folder(self, name: str) -> Path:
        """Give a private subfolder, creating it if need be."""
        return make_private_folder(self.path / name)

    def read(self, name: str) -> bytes | None:
        """Give a file's bytes, or `None` if there is no such file."""
        try:
            return (self.path / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def delete(self, name: str) -> None:
        """Delete a file, if it is there."""
        (self.path / name).unlink(missing_ok=True)

    def write(self, name: str, data: bytes, *, transient: bool = False) -> None:
        """Replace a private file in one step, so that no reader sees half of it.

        A *transient* file, such as a cache, is one that only `read` reads and that nobody would miss.
        """
        make_private_folder((self.path / name).parent)
        replace_file(self.path / name, data, mode=0o600)

    @property
    def key(self) -> bytes:
        """The secret behind every fingerprint. Without it, a word list cannot reverse one."""
        if self._key is None:
            file = self.path / "key"
            if not file.exists():
                with self.lock("create"):
                    if not file.exists():
                        self.write("key", os.urandom(32))
            self._key = file.read_bytes()[:64]
        return self._key

    def fingerprint(self, *parts: str) -> str:
        """Give 32 hex digits that stand for *parts* and reveal nothing about them."""
        data = "\0".join(parts).encode(errors="surrogatepass")
        return hashlib.blake2b(data, key=self.key, digest_size=16).hexdigest()

    def database(self, name: str, schema: str, *, version: int = 1) -> sqlite3.Connection:
        """Give this thread's connection to a private SQLite file, which *schema* sets up on first use.

        The connection commits each statement by itself; group them with `transaction`.
        A file of another format *version* is refused with `StoreError`.
        """
        connection = self._connection(name)
        if (found := _format_of(connection)) is None:
            with self.lock("create"):
                if (found := _format_of(connection)) is None:
                    _set_up(connection, schema, found := version)
        if found != version:
            problem = f"{self.path / name} has format {found}, and this Capsule reads format {version}."
            if found > version:
                raise StoreError(f"{problem} Upgrade Capsule.")
            raise DamagedDatabaseError(f"{problem} Run `capsule doctor --repair`.")
        return connection

    def remove_database(self, name: str) -> None:
        """Delete all that a database holds, even a damaged one. The next `database` call starts an empty one."""
        if name in vars(self._local):
            vars(self._local).pop(name)[1].close()
        try:
            for suffix in ("-wal", "-shm", ""):
                (self.path / f"{name}{suffix}").unlink(missing_ok=True)
        except PermissionError:
            _empty_in_place(self.path / name)  # Windows deletes no file that another process has open.

    @contextlib.contextmanager
    def lock(self, name: str, *, timeout: float = 30) -> Iterator[None]:
        """Hold a lock across processes, or raise `TimeoutError`. The system frees it if its holder dies."""
        import portalocker

        path = self.folder("locks") / name
        lock = portalocker.Lock(path, "a", timeout=timeout, check_interval=0.02, opener=open_private)
        try:
            lock.acquire()
        except portalocker.LockException:
            raise TimeoutError(f"another Capsule process holds the lock {name!r}") from None
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def logging_errors(self, where: str) -> Iterator[None]:
        """Note any error in the block for `doctor`, and go on after the block."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self.log_error(where, error)

    def log_error(self, where: str, error: BaseException) -> None:
        """Note an error for `doctor`. Never raises.

        Only Capsule's own and the system's messages are kept: any other might quote output.
        """
        import traceback

        from capsule_core._internal.redaction import redact

        message = type(error).__name__
        if isinstance(error, (StoreError, SettingsError, OSError, sqlite3.Error, ImportError)):
            message += f": {redact(' '.join(str(error).split()))[:400]}"
        elif frames := traceback.extract_tb(error.__traceback__):
            message += f" at {'/'.join(Path(frames[-1].filename).parts[-2:])}:{frames[-1].lineno}"
        self._append_error(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {where}: {message}\n")

    def _append_error(self, line: str) -> None:
        with contextlib.suppress(OSError):
            path = make_private_folder(self.path) / ERROR_LOG
            mode = "w" if path.exists() and path.stat().st_size > _ERROR_LOG_BYTES else "a"
            with open(path, mode, encoding="utf-8", errors="replace", opener=open_private) as log:
                log.write(line)

    def _connection(self, name: str) -> sqlite3.Connection:
        path = self.path / name
        connections: dict[str, tuple[tuple[int, int], sqlite3.Connection]] = vars(self._local)
        if name in connections:
            # A purge or a repair may have replaced the file, and a forked child must not share a connection.
            with contextlib.suppress(FileNotFoundError):
                if connections[name][0] == (os.getpid(), path.stat().st_ino):
                    return connections[name][1]
            del connections[name]
        if not path.exists():
            make_private_folder(path.parent)
            with self.lock("create"), _draft_database(path) as draft:
                if not path.exists():
                    draft.replace(path)
        identity = (os.getpid(), path.stat().st_ino)
        connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
        connection.executescript("PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON; PRAGMA foreign_keys=ON")
        connections[name] = (identity, connection)
        return connection


class MemoryState(State):
    """The state of an engine that records nothing on disk. The user's settings and filters are still read there."""

    in_memory = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._key = os.urandom(32)
        self._files: dict[str, bytes] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._databases: dict[str, tuple[str, sqlite3.Connection]] = {}
        """By name, a database's address and a connection that keeps it alive."""

    @property
    def read_only(self) -> bool:
        return False

    def read(self, name: str) -> bytes | None:
        return self._files[name] if name in self._files else super().read(name)

    def delete(self, name: str) -> None:
        if self._files.pop(name, None) is None:
            super().delete(name)

    def write(self, name: str, data: bytes, *, transient: bool = False) -> None:
        if transient:
            self._files[name] = data
        else:
            super().write(name, data)

    def remove_database(self, name: str) -> None:
        self._databases.pop(name, None)

    @contextlib.contextmanager
    def lock(self, name: str, *, timeout: float = 30) -> Iterator[None]:
        lock = self._locks.setdefault(name, threading.Lock())
        if not lock.acquire(timeout=timeout):
            raise TimeoutError(f"another thread holds the lock {name!r}")
        try:
            yield
        finally:
            lock.release()

    def _append_error(self, line: str) -> None:
        self._files[ERROR_LOG] = self._files.get(ERROR_LOG, b"")[-_ERROR_LOG_BYTES:] + line.encode(errors="replace")

    def _connection(self, name: str) -> sqlite3.Connection:
        if name not in self._databases:
            address = f"file:/{os.urandom(8).hex()}?vfs=memdb"
            self._databases.setdefault(name, (address, sqlite3.connect(address, uri=True, check_same_thread=False)))
        address, connections = self._databases[name][0], vars(self._local)
        if address not in connections:
            connections[address] = sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)
            connections[address].execute("PRAGMA foreign_keys=ON")
        connection: sqlite3.Connection = connections[address]
        return connection


def _format_of(connection: sqlite3.Connection) -> int | None:
    """Give a database's format, or `None` if it is new or has been emptied."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version if version or connection.execute("SELECT 1 FROM sqlite_master").fetchone() else None


def _set_up(connection: sqlite3.Connection, schema: str, version: int) -> None:
    with connection:
        connection.executescript(f"PRAGMA journal_mode=WAL; BEGIN IMMEDIATE; {schema}; PRAGMA user_version={version}")


def _empty_in_place(path: Path) -> None:
    """Put an empty database in the place of one that other processes have open. They see it at their next query."""

    def copy_empty_over() -> None:
        with (
            contextlib.closing(sqlite3.connect(":memory:")) as empty,
            contextlib.closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as target,
        ):
            target.execute("PRAGMA user_version")  # Unlike a backup, this gives up if the file stays locked.
            empty.execute("PRAGMA user_version=0")
            empty.backup(target)
            target.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    try:
        copy_empty_over()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        # SQLite writes to no file whose header is damaged.
        with _draft_database(path) as draft:
            path.write_bytes(draft.read_bytes())
        copy_empty_over()


@contextlib.contextmanager
def _draft_database(path: Path) -> Iterator[Path]:
    """Give an empty database beside *path*, already in WAL mode: switching later would fail under any reader."""
    draft = _draft_beside(path)
    try:
        open(draft, "xb", opener=open_private).close()
        with contextlib.closing(sqlite3.connect(draft)) as connection:
            # A connection to the file that this replaces must not take its cached schema for current.
            connection.executescript(f"PRAGMA schema_version={int.from_bytes(os.urandom(3))}; PRAGMA journal_mode=WAL")
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Run statements as one change, shutting out other writers from the start."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield connection
