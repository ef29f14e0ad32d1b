"""Prove each route by playing the host's part: real shells, the real shims, and the server that was registered."""

import contextlib
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from capsule_core import Engine, __version__, recovery_id
from capsule_plugins._support.processes import run_process
from capsule_plugins.hosts import tickets
from capsule_plugins.hosts.claude import trap
from capsule_plugins.hosts.codex import holding
from capsule_plugins.hosts.codex.setup import startup_variables
from capsule_plugins.hosts.setup.launchers import Setup, capsule_argv, cold_hook
from capsule_plugins.hosts.setup.rpc import conversation

_SECONDS = 60
_STATUS = 3
_FAILING = f'i=0; while [ $i -lt 4000 ]; do i=$((i+1)); echo "step $i ok"; done; echo "error: probe"; exit {_STATUS}'


class ProbeError(Exception):
    """What a probe saw instead."""


@contextlib.contextmanager
def probe(host: str, folder: Path, setup: Setup) -> Iterator["Probe"]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        yield Probe(host, folder, setup, Path(scratch))


class Probe:
    """It works on a state folder of its own, so that nothing is booked and the user's switches do not matter."""

    def __init__(self, host: str, folder: Path, setup: Setup, scratch: Path) -> None:
        self._host, self._folder, self._scratch = host, folder, scratch
        self._argv = capsule_argv(folder, setup)
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(("CAPSULE_", "CLAUDE_"))}
        self._env |= {"CAPSULE_STATE": str(scratch / "state"), "CLAUDE_ENV_FILE": str(scratch / "env.sh")}
        self._engine = Engine(environ=self._env)
        self._event = {"host": host, "session_id": "probe", "cwd": str(scratch), "timeout_seconds": _SECONDS}

    def hook_command(self) -> str:
        hook = cold_hook(self._host, self._argv)
        shell = ["powershell", "-NoProfile", "-Command"] if sys.platform == "win32" else ["sh", "-c"]
        argv = [hook["command"], *hook["args"]] if "args" in hook else [*shell, hook["command"]]
        event = json.dumps({**self._event, "hook_event_name": "SessionStart", "source": "startup"})
        status, output = self._run(argv, {}, stdin=event.encode())
        if status or not output.startswith("{"):
            raise ProbeError(f"it gave status {status}: {output.strip()[-300:]}")
        return "the registered command starts and answers"

    def exit_trap(self) -> str:
        script = self._scratch / "env.sh"
        line = f". {shlex.quote(str(script))} && eval {shlex.quote(_FAILING)} < /dev/null && pwd -P >| /dev/null"
        if not script.exists() or trap.command_in(line) != _FAILING:
            raise ProbeError("the hook at the start of a session did not set it")
        tickets.issue(self._engine, "probe", self._ticket())
        # As in the host, the shell's output is a file.
        to_file = '"$0" -c "$1" >>out 2>&1; code=$?; cat out; exit $code'
        return self._expands(self._run(["sh", "-c", to_file, self._shell(), line], {"CLAUDE_CODE_SESSION_ID": "probe"}))

    def shell_wrapper(self) -> str:
        held = holding.prepare(str(self._scratch))
        for_shell = holding.instructions(held, _FAILING, hold_ms=_SECONDS * 1000, min_bytes=1)
        tickets.issue(self._engine, "probe", self._ticket(), for_shell=for_shell)
        startup = {**startup_variables(self._folder), "SHLVL": "1"}
        return self._expands(self._run([self._shell(), "-c", _FAILING], {"CODEX_TOOL_CALL_ID": "probe", **startup}))

    def read_module(self) -> str:
        numbered = "\n".join(f"{number}\tvalue_{number} = {number * 7919}" for number in range(1, 200))
        read: dict[str, object] = {"tool_name": "Read", "tool_input": {"file_path": "probe.py"}, "content": numbered}
        events: list[dict[str, object]] = [
            {"hook_event_name": "ModuleReport", "facts": {}},
            {"hook_event_name": "ModuleResult", **read},
        ]
        answer = self._ask_server(*(("hook", {**self._event, **event}) for event in events))
        if "value_199 = " not in answer or len(answer) > len(json.dumps(numbered)):
            raise ProbeError(f"the server did not lay out a Read: {answer[:200]}")
        return "the server lays out a Read for it"

    def _ticket(self) -> tickets.Ticket:
        return tickets.Ticket("probe", "", str(self._scratch), self._engine.state.fingerprint(_FAILING), 10_000)

    def _shell(self) -> str:
        users = self._env.get("SHELL", "")
        return users if Path(users).name in ("bash", "zsh") else shutil.which("bash") or "bash"

    def _expands(self, result: tuple[int, str]) -> str:
        status, view = result
        if status != _STATUS or "error: probe" not in view or not (capsule_id := recovery_id(view)):
            raise ProbeError(f"a failing command gave status {status} and no view: ...{view[-120:]!r}")
        payload = {"capsule_id": capsule_id, "start_line": 2000, "end_line": 2000}
        answer = self._ask_server(("capsule_read", {"action": "expand", "payload": payload}))
        if "step 2000 ok" not in answer:
            raise ProbeError(f"the server cannot expand the id that the shell made: {answer[:200]}")
        return "a failing command gives a view and its status, and the server expands the id"

    def _ask_server(self, *calls: tuple[str, object]) -> str:
        client = {"name": "capsule-doctor", "version": __version__}
        with conversation([*self._argv, "mcp"], cwd=self._scratch, env=self._env) as ask:
            ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
            ask("notifications/initialized")
            results = [ask("tools/call", name=name, arguments=arguments) for name, arguments in calls]
        return str(results[-1]["content"][0]["text"])

    def _run(self, argv: list[str], variables: dict[str, str], stdin: bytes | None = None) -> tuple[int, str]:
        with run_process(argv, cwd=self._scratch, env=self._env | variables, input=stdin, timeout=_SECONDS) as done:
            return done.exit_code, done.text
