"""Run the real Codex or Claude Code against a scripted model, and see what the model was sent.

    host = Host("claude", tmp_path)
    host.install()
    run = host.play([Shell("seq 1000")], "--allowedTools", "Bash")
    run.outputs[0]

A host gets a scratch home, none of the caller's environment but PATH, and, where the system
allows it, a network namespace in which the scripted model is all that there is.
"""

import contextlib
import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.plugins.hosts.scripted_model import (
    CODE_MODE_MODEL,
    DIRECT_MODEL,
    Cell,
    Result,
    Say,
    ScriptedModel,
    Shell,
    Tool,
    Until,
)

__all__ = [
    "CODE_MODE_MODEL",
    "DIRECT_MODEL",
    "Cell",
    "Host",
    "Run",
    "Say",
    "ScriptedModel",
    "Shell",
    "Tool",
    "Until",
    "run_isolated",
]

SCRIPTS = Path(sys.executable).parent
PATIENCE_SECONDS = 150
"""Every limit that a test does not mean to reach is set to this, so that no result depends on the machine's speed."""
_NO_SLASH_TMP = "sandbox_workspace_write.exclude_slash_tmp=true"
_UNSHARE = ["unshare", "--map-root-user", "--net"]
# In the new namespace: raise loopback, hand the model a socket that listens there, and become the program.
_ENTER = """
import fcntl, os, signal, socket, struct, sys
with socket.socket(fileno=int(sys.argv[1])) as channel, socket.socket() as probe:
    fcntl.ioctl(probe, 0x8914, struct.pack("16sH14x", b"lo", 1))
    with socket.create_server(("127.0.0.1", int(sys.argv[2]))) as listener:
        socket.send_fds(channel, [b"."], [listener.fileno()])
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execvp(sys.argv[3], sys.argv[3:])
"""


@functools.cache
def _can_unshare():
    return bool(shutil.which("unshare")) and not subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode


def run_isolated(command, *, env, cwd, model=None, timeout=2 * PATIENCE_SECONDS):
    """Run any program with exactly *env*. Of the network, it and its children reach only `model.url`."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            port = str(model.port if model else 0)
            enter = [*_UNSHARE, sys.executable, "-I", "-S", "-c", _ENTER, str(theirs.fileno()), port]
            process = subprocess.Popen(
                [*(enter if _can_unshare() else []), *map(str, command)],
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                pass_fds=[theirs.fileno()] if _can_unshare() else [],
                start_new_session=True,
            )
        for descriptor in socket.recv_fds(ours, 1, 1)[1]:
            listener = socket.socket(fileno=descriptor)
            model.serve(listener) if model else listener.close()
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _path_without_capsule(root):
    """Give PATH, with links to its other programs in the place of each folder but ours that holds a `capsule`."""
    folders = [Path(each) for each in os.environ["PATH"].split(os.pathsep) if Path(each) != SCRIPTS]
    for at, folder in enumerate(folders):
        if shutil.which("capsule", path=folder):
            folders[at] = root / f"path-{at}"
            if not folders[at].exists():
                folders[at].mkdir()
                for program in set(folder.iterdir()) - {folder / "capsule"}:
                    (folders[at] / program.name).symlink_to(program)
    return os.pathsep.join(map(str, folders))


@dataclass
class Run:
    results: list[Result]
    requests: list[dict]
    process: subprocess.CompletedProcess

    @property
    def outputs(self):
        return [result.text for result in self.results]

    @property
    def sent(self):
        """The whole of the last request, as JSON."""
        return json.dumps(self.requests[-1], ensure_ascii=False)


class Host:
    """A scratch installation of `codex` or `claude` under *root*, whose files last from one `play` to the next."""

    def __init__(self, name, root, *, model=None, env=None):
        self.name = name
        self.model = model or {"codex": CODE_MODE_MODEL, "claude": None}[name]
        self.home, self.project, self.tmp = (Path(root).resolve() / each for each in ("home", "project", "tmp"))
        self.config = self.home / f".{name}"
        self.state = self.home / ".local/share/capsule"
        for folder in (self.config, self.project, self.tmp):
            folder.mkdir(parents=True, exist_ok=True)
        # As for a user who has not put `capsule` on PATH.
        path = _path_without_capsule(Path(root).resolve())
        self.env = {"PATH": path, "HOME": str(self.home), "TMPDIR": str(self.tmp), "LANG": "C.UTF-8"}
        self.env["SHELL"] = "/bin/bash"
        if name == "claude":
            self.env |= {"CLAUDE_CODE_TMPDIR": str(self.tmp), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
            self.env["MCP_TIMEOUT"] = str(PATIENCE_SECONDS * 1000)
        self.env |= env or {}

    def run(self, *command, **options):
        """Run any program in this installation's project and environment."""
        return run_isolated(command, **{"env": self.env, "cwd": self.project, **options})

    def capsule(self, *args):
        return self.run(SCRIPTS / "capsule", *args)

    def install(self, *args, python=sys.executable):
        """Install Capsule with its real installer."""
        words = ["install", self.name, "--yes", "--hook-timeout", PATIENCE_SECONDS, *args]
        done = self.run(python, "-m", "capsule_cli", *words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def model_access(self, model):
        """The arguments and the variables that point this host at *model*."""
        if self.name == "claude":
            chosen = ["--model", self.model] if self.model else []
            return chosen, {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}
        provider = f'{{name="scripted",base_url="{model.url}/v1",wire_api="responses",env_key="SCRIPTED_KEY"}}'
        # With analytics on, Codex spends five seconds at its exit on trying to send them.
        settings = ["model_provider=scripted", f"model_providers.scripted={provider}", "analytics.enabled=false"]
        if (self.config / "capsule/launch.py").exists():
            settings.append(f"mcp_servers.capsule.startup_timeout_sec={PATIENCE_SECONDS}")
        choice = ["-m", self.model, *(word for setting in settings for word in ("-c", setting))]
        return choice, {"SCRIPTED_KEY": "scripted"}

    def play(self, steps, *args, prompt="Go.", subagents=None, timeout=2 * PATIENCE_SECONDS):
        """Have the host follow *steps*. *args* are its own options."""
        with ScriptedModel(steps, subagents) as model:
            access, variables = self.model_access(model)
            if self.name == "claude":
                command = ["claude", "-p", prompt, *access, *args]
            else:
                command = ["codex", "exec", "--skip-git-repo-check", *access, *self._sandbox(args), *args, prompt]
            process = self.run(*command, env=self.env | variables, model=model, timeout=timeout)
        assert model.requests, process.stdout + process.stderr
        return Run(model.results, model.requests, process)

    def _sandbox(self, args):
        """Let Codex write to this home in place of /tmp, where it would leave a `.git` above every test."""
        if _NO_SLASH_TMP in args:
            return []
        return ["-c", _NO_SLASH_TMP, "-c", f"sandbox_workspace_write.writable_roots=[{json.dumps(str(self.home))}]"]
