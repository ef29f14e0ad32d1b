"""What `capsule run` and `capsule pipe` do with the real standard streams. It does without click."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from capsule_core import Engine, View
from capsule_plugins.kit.spooling import Spool
from capsule_plugins.kit.streams import reserved_stdout


class OutputBuffer:
    """Holds a stream back until its view can be made. Once the disk is full, it passes the stream on unchanged."""

    def __init__(self, stdout: BinaryIO) -> None:
        self.spool = Spool()
        self._stdout = stdout
        self._passing = False

    def append(self, data: bytes) -> None:
        if self._passing:
            self._stdout.write(data)
            self._stdout.flush()
            return
        self.spool.append(data)
        if self.spool.disk_full:
            shutil.copyfileobj(self.spool, self._stdout)
            self.spool.close()
            self.spool, self._passing = Spool(), True


def run_command(
    words: Sequence[str],
    engine: Engine,
    *,
    cwd: Path | None = None,
    timeout_ms: int | None = None,
    as_json: bool = False,
    **options: Any,
) -> int:
    """Run *words* in the foreground, print the view, and give the command's status."""
    import shlex

    from capsule_plugins.commands.foreground import run_in_foreground
    from capsule_plugins.kit.launching import command_argv

    argv = command_argv(words[0], words[1:], cwd=cwd)
    line = shlex.join(words) if len(words) > 1 or argv == list(words) else words[0]
    timeout = timeout_ms / 1000 if timeout_ms else None
    with reserved_stdout() as stdout, run_in_foreground(argv, stdout, cwd=cwd, timeout=timeout) as finished:
        status = finished.exit_code
        view = engine.reduce(finished.output, command=line, exit_code=status, cwd=cwd or _here(), **options)
        facts = {"exit_code": status, "elapsed_ms": finished.elapsed_ms, "timed_out": finished.timed_out}
        _write(view, finished.output, stdout, facts if as_json else None)
        if finished.timed_out:
            stdout.flush()
            print(f"capsule: timed out after {timeout_ms} ms; the output is partial", file=sys.stderr)
    return status


def pipe_input(engine: Engine, *, exit_code: int | None, as_json: bool = False, **options: Any) -> int:
    """Print the view of what comes on stdin."""
    with reserved_stdout() as stdout:
        buffer = OutputBuffer(stdout)
        while data := os.read(0, 1 << 20):
            buffer.append(data)
        with cast("IO[bytes]", buffer.spool) as output:
            view = engine.reduce(output, exit_code=exit_code, cwd=_here(), **options)
            _write(view, output, stdout, {"exit_code": exit_code} if as_json else None)
    return 0


def _here() -> Path | None:
    try:
        return Path.cwd()
    except FileNotFoundError:  # The command has removed it.
        return None


def _write(view: View, original: IO[bytes], stdout: BinaryIO, facts: dict[str, Any] | None) -> None:
    if facts is not None:
        import json

        from capsule_plugins.commands.run import describe

        stdout.write(json.dumps({"text": view.text, **describe(view, original), **facts}).encode() + b"\n")
    elif view.shortened:
        stdout.write(view.text.removesuffix("\n").encode(errors="replace") + b"\n")
    else:
        original.seek(0)
        shutil.copyfileobj(original, stdout, 1 << 20)
