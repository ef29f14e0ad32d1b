"""Run jobs on another machine, over one ssh connection each. It needs Python there, and nothing of Capsule's."""

import contextlib
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence

from capsule_plugins.kit.processes import Pipes, follow, run_process, start_process
from capsule_plugins.research.errors import NotStartedError, ResearchError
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
    """The worker reads the job from the connection, sends its log back as it grows, and then the outputs."""

    def __init__(self, settings: SshSettings) -> None:
        if not settings.host:
            raise ResearchError("No host is set. Put host under [executors.ssh]; see `capsule settings path`.")
        self._settings, self.host = settings, settings.host

    def command(self, remote: Sequence[str]) -> list[str]:
        """Give the command line that runs *remote* on the host."""
        options = [*self._settings.options, "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30", "-T"]
        return ["ssh", *options, "--", self.host, f"exec {shlex.join(remote)}"]

    @contextlib.contextmanager
    def connect(self, jobs: int | None) -> Iterator[int]:
        python, root = self._settings.python, self._settings.remote_root
        with run_process(
            self.command([python, "-c", _PROBE, root]), timeout=_ANSWER_SECONDS, merge_stderr=False
        ) as probe:
            if probe.exit_code:
                complaint = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2][-300:]
                raise ResearchError(
                    f"{python} cannot work in {root} on {self.host}: {complaint or 'no answer'}. Nothing was started. "
                    f"Check python and remote_root in the settings, and that `ssh {self.host}` asks for no password."
                )
        yield jobs or _DEFAULT_JOBS

    def execute(self, job: Job, cancelled: threading.Event) -> list[str]:
        settings, last_words = self._settings, bytearray()
        command = self.command(
            [settings.python, *job.arguments(), settings.remote_root, settings.image or "", "attached"]
        )

        def log(data: bytes) -> None:
            last_words[:] = (last_words + data)[-2000:]
            job.log(data)

        def feed() -> None:
            # The end of its input tells the worker to stop, and to send what has been written so far.
            assert ssh.stdin
            with contextlib.suppress(OSError), ssh.stdin:
                ssh.stdin.write(job.stdin())
                ssh.stdin.flush()
                while ssh.poll() is None and not cancelled.wait(0.1):
                    pass

        with tempfile.TemporaryFile() as answer:
            ssh = start_process(command, stdin=subprocess.PIPE, stdout=answer, stderr=subprocess.PIPE)
            threading.Thread(target=feed, daemon=True).start()
            with contextlib.closing(Pipes({ssh.stderr: log})) as pipes:
                follow(ssh, pipes, lambda: None)
            answer.seek(0)
            try:
                job.receive(answer, bytes(last_words), ssh.returncode)
            except NotStartedError:
                raise
            except ResearchError as error:
                raise ResearchError(f"{error}. What it wrote is in {settings.remote_root} on {self.host}") from None
        return [self.host]
