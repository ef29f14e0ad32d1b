"""Another machine, over one ssh connection for each run. It needs Python there, and nothing of Capsule's."""

import contextlib
import shlex
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from capsule_plugins._support.processes import run_process
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.executors.base import outbound, receive, worker_arguments
from capsule_plugins.research.settings import SshSettings

# sshd turns new connections away once ten are logging in.
_DEFAULT_JOBS = 4


class Ssh:
    """*launcher* goes before Python on the other side: `srun` makes the host a way into a cluster."""

    def __init__(self, settings: SshSettings, *, name: str = "ssh", launcher: Sequence[str] = ()) -> None:
        if not settings.host:
            raise ResearchError("No host is set. Put host under [executors.ssh]; see `capsule settings path`.")
        self.name, self.image = name, settings.image
        self._settings, self._host, self._launcher = settings, settings.host, launcher

    def _command(self, remote: Sequence[str]) -> list[str]:
        options = [*self._settings.options, "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30", "-T"]
        return ["ssh", *options, "--", self._host, f"exec {shlex.join(remote)}"]

    @contextlib.contextmanager
    def connect(self, jobs: int | None) -> Iterator[int]:
        program = self._launcher[0] if self._launcher else self._settings.python
        with run_process(self._command([program, "--version"]), timeout=60) as probe:
            if probe.exit_code:
                raise ResearchError(
                    f"{program} cannot be run on {self._host}: {probe.text.strip()[-300:] or 'no answer'}. "
                    f"Nothing was started. Check that `ssh {self._host}` logs in without a prompt."
                )
        yield jobs or _DEFAULT_JOBS

    def execute(self, stage: Path, cancelled: threading.Event) -> list[str]:
        remote = [*self._launcher, self._settings.python, *worker_arguments(self._settings.remote_root)]
        command = self._command(remote)
        with run_process(command, input=outbound(stage), cancelled=cancelled, merge_stderr=False) as ssh:
            ssh.output.seek(0)
            receive(ssh.output, stage, ssh.stderr, ssh.exit_code)
        return [self._host]
