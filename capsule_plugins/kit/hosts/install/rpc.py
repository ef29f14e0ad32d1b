"""Ask a child process a few questions in JSON-RPC, a line each."""

import contextlib
import json
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from capsule_plugins.kit.processes import end_group, start_process

_PATIENCE_SECONDS = 60


@contextlib.contextmanager
def conversation(argv: Sequence[str], *, cwd: Path, env: Mapping[str, str]) -> Iterator[Callable[..., Any]]:
    """Give `ask(method, **params)`, which gives the result or raises `OSError`."""
    pipe = subprocess.PIPE
    with start_process(argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:

        def ask(method: str, /, **params: object) -> Any:
            assert child.stdin and child.stdout
            is_notice = method.startswith("notifications/")
            message = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if is_notice else {"id": 1})
            child.stdin.write(json.dumps(message).encode() + b"\n")
            child.stdin.flush()
            if is_notice:
                return None
            for line in child.stdout:
                with contextlib.suppress(ValueError):
                    if "method" not in (reply := json.loads(line)):
                        if "result" not in reply:
                            raise OSError(f"{argv[0]} refused {method}: {reply.get('error')}")
                        return reply["result"]
            raise OSError(f"{argv[0]} ended without answering {method}")

        watchdog = threading.Timer(_PATIENCE_SECONDS, end_group, [child])
        watchdog.start()
        try:
            yield ask
        finally:
            watchdog.cancel()
            end_group(child)
