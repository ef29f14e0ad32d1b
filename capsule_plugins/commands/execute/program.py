"""A derivation that is ready to run, in the foreground or as a job."""

import shutil
import threading
import time
from pathlib import Path

import attrs

from capsule_plugins._support.launching import inherited_environment
from capsule_plugins._support.processes import Finished, run_process


@attrs.frozen(kw_only=True)
class Program:
    folder: str
    """Holds the source and copies of capsules, and is removed after the run."""
    commands: list[list[str]]
    cwd: str
    env: dict[str, str]
    stdin_file: str | None
    timeout_ms: int
    max_output_bytes: int

    def run(self, cancelled: threading.Event) -> Finished:
        """Give the outcome of the last command, or of a compiler that failed. They share the time limit."""
        deadline = time.monotonic() + self.timeout_ms / 1000

        def start(argv: list[str], stdin: bytes | None) -> Finished:
            return run_process(
                argv,
                cwd=Path(self.cwd),
                # On Windows, Python would read and print in a code page that lacks most letters.
                env={"PYTHONUTF8": "1"} | inherited_environment() | self.env,
                input=stdin,
                timeout=deadline - time.monotonic(),
                cancelled=cancelled,
                max_bytes=self.max_output_bytes,
            )

        try:
            for argv in self.commands[:-1]:
                if (compiled := start(argv, None)).exit_code:
                    return compiled
                compiled.output.close()
            return start(self.commands[-1], Path(self.stdin_file).read_bytes() if self.stdin_file else None)
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)
