"""An engine for trying things out, which leaves no trace in the user's state."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator

from capsule_core import Engine, MemoryStore


@contextlib.contextmanager
def scratch_engine(
    real: Engine, *plugins: object, clock: Callable[[], float] | None = None, **variables: str
) -> Iterator[Engine]:
    """Give a temporary engine that has the user's settings and filters, and keeps its originals in memory."""
    with tempfile.TemporaryDirectory(prefix="capsule-", ignore_cleanup_errors=True) as folder:
        environ = {**real.environ, "CAPSULE_ACCOUNTS_RECORD": "0", "CAPSULE_RAW": "0", **variables}
        engine = Engine(folder, store=MemoryStore(), clock=clock, plugins=plugins, environ=environ)
        for name in ("settings.toml", "filters.json", "trusted.json"):
            if (real.state.path / name).is_file():
                engine.state.write(name, (real.state.path / name).read_bytes())
        yield engine
