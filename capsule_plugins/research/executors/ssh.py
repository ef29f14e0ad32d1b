"""Another machine, over one ssh connection for each run. It needs Python there, and nothing of Capsule's."""

import contextlib
import shlex
import threading
from collections.abc import Iterator, Sequence

from capsule_plugins._support.processes import Finished, run_process
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.executors.base import Job
from capsule_plugins.research.settings import SshSettings

# sshd turns new connections away once ten are logging in.
_DEFAULT_JOBS = 4
_ANSWER_SECONDS = 120
_PROBE = (
    "import os, sys, tempfile; sys.version_info >= (3, 9) or sys.exit('it is older than 3.9'); "
    "root = os.path.expanduser(sys.argv[1]); os.makedirs(root, exist_ok=True); tempfile.TemporaryFile(dir=root)"
)


class Ssh:
    def __init__(self, settings: SshSettings) -> None:
        if not settings.host:
            raise ResearchError("No host is set. Put host under [executors.ssh]; see `capsule settings path`.")
        self._settings, self.host = settings, settings.host

    def _command(self, remote: Sequence[str]) -> list[str]:
        options = [*self._settings.options, "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30", "-T"]
        return ["ssh", *options, "--", self.host, f"exec {shlex.join(remote)}"]

    def ask(self, *remote: str) -> Finished:
        """Run a short command there."""
        return run_process(self._command(remote), timeout=_ANSWER_SECONDS, merge_stderr=False)

    @contextlib.contextmanager
    def connect(self, jobs: int | None) -> Iterator[int]:
        python, root = self._settings.python, self._settings.remote_root
        with self.ask(python, "-c", _PROBE, root) as probe:
            if probe.exit_code:
                complaint = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2][-300:]
                raise ResearchError(
                    f"{python} cannot work in {root} on {self.host}: {complaint or 'no answer'}. Nothing was started. "
                    f"Check python and remote_root in the settings, and that `ssh {self.host}` asks for no password."
                )
        yield jobs or _DEFAULT_JOBS

    def execute(self, job: Job, cancelled: threading.Event, launcher: Sequence[str] = ()) -> list[str]:
        """*launcher* goes before Python on the other side."""
        settings = self._settings
        command = self._command(
            [*launcher, settings.python, *job.arguments(), settings.remote_root, settings.image or ""]
        )
        with run_process(command, input=job.stdin(), cancelled=cancelled, merge_stderr=False) as ssh:
            ssh.output.seek(0)
            job.receive(ssh.output, ssh.stderr, ssh.exit_code)
        return [self.host]
