"""Prove a route by playing the host's part, with real shells and the server that was registered."""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from capsule_core import Engine, __version__
from capsule_core.plugin import Check
from capsule_plugins.kit.hosts import Host, tickets
from capsule_plugins.kit.hosts.install.launchers import Setup, capsule_argv, hook_lines
from capsule_plugins.kit.hosts.install.rpc import conversation
from capsule_plugins.kit.hosts.settings import HostSettings
from capsule_plugins.kit.processes import run_process

SECONDS = 60
_SHELL = ["powershell", "-NoProfile", "-Command"] if sys.platform == "win32" else ["sh", "-c"]
STATUS = 3
FAILING = f'i=0; while [ $i -lt 4000 ]; do i=$((i+1)); echo "step $i ok"; done; echo "error: probe"; exit {STATUS}'
"""A command whose output any route has to shorten."""
FAILURE = "".join(f"step {number} ok\n" for number in range(1, 4001)) + "error: probe\n"
"""What it prints."""


class ProbeError(Exception):
    """What a probe saw instead."""


@contextlib.contextmanager
def probing(host: Host, setup: Setup) -> Iterator["Probe"]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Probe(host, setup, Path(folder))


class Probe:
    """Runs the installed files on a state folder of its own, so that the user's accounts and switches are untouched."""

    def __init__(self, host: Host, setup: Setup, folder: Path) -> None:
        self._host, self.folder = host, folder
        self.argv = capsule_argv(host.own_folder, setup)
        dropped = ("CAPSULE_", f"{host.name.upper()}_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.env["CAPSULE_STATE"] = str(folder / "state")
        self.event = {"host": host.name, "session_id": "probe", "cwd": str(folder), "timeout_seconds": SECONDS}

    @property
    def shell(self) -> str:
        users = self.env.get("SHELL", "")
        return users if Path(users).name in ("bash", "zsh") else shutil.which("bash") or "bash"

    def check(self, name: str, attempt: Callable[[], str], *, on: bool = True) -> Check:
        """Give the finding on one route. *attempt* says what it proved, or raises `ProbeError`."""
        try:
            return Check(f"{self._host.name} {name}", attempt() if on else "switched off")
        except (ProbeError, OSError) as error:
            fix = f"Reinstall Capsule's package if it is damaged. Run `capsule install {self._host.name}`."
            return Check(f"{self._host.name} {name}", str(error), fix)

    def check_hook(self, hook: Mapping[str, Any]) -> Check:
        """Start a session through a hook's `command`, which with `args` needs no shell."""

        def attempt() -> str:
            argv = [hook["command"], *hook["args"]] if "args" in hook else [*_SHELL, hook["command"]]
            event = json.dumps({**self.event, "hook_event_name": "SessionStart", "source": "startup"})
            status, output = self._run(argv, {}, stdin=event.encode())
            if status or not output.startswith("{"):
                raise ProbeError(f"it gave status {status}: {output.strip()[-300:]}")
            return "the registered command starts and answers"

        return self.check("hooks", attempt)

    def hook_in_shell(self) -> list[str]:
        """Give the words that run the line of `hook_lines` for this system."""
        return [*_SHELL, hook_lines(self.argv, self._host.name)[sys.platform == "win32"]]

    def issue_ticket(self, for_shell: str = "") -> None:
        engine = Engine(environ=self.env)
        ticket = tickets.Ticket("probe", "", str(self.folder), engine.state.fingerprint(FAILING), 30_000)
        tickets.issue(engine, "probe", ticket, for_shell=for_shell)

    def try_failure(self, argv: list[str], variables: dict[str, str]) -> str:
        """Run a shell that runs `FAILING`, and have the server expand the id in its view."""
        status, view = self._run(argv, variables)
        if status != STATUS:
            raise ProbeError(f"a failing command gave status {status} and no view: ...{view[-120:]!r}")
        return self._try_view(view)

    def check_result(self, argv: list[str], event: object, view_in: Callable[[Any], str]) -> Check:
        """Send the *event* of a command that failed with `FAILURE` to a hook, and have the server expand the id."""
        is_on = self._host.engine.settings(HostSettings).replace_results
        return self.check("hooks", lambda: self._try_result(argv, event, view_in), on=is_on)

    def _try_result(self, argv: list[str], event: object, view_in: Callable[[Any], str]) -> str:
        alone = dict.fromkeys(("HOME", "USERPROFILE"), str(self.folder))  # So that it meets none of the user's hooks.
        _, reply = self._run(argv, alone, stdin=json.dumps(event).encode() + b"\n")
        try:
            return self._try_view(view_in(json.loads(reply)))
        except (ValueError, LookupError):
            raise ProbeError(f"the hook gave no view of a failing command: {reply.strip()[-300:]!r}") from None

    def _try_view(self, view: str) -> str:
        if "error: probe" not in view or not (found := re.search(rf"\[exit {STATUS}; .* expand (cap_\w+)\]", view)):
            raise ProbeError(f"a failing command gave no view: ...{view[-120:]!r}")
        payload = {"capsule_id": found[1], "start_line": 2000, "end_line": 2000}
        answer = self.call_server(("capsule_read", {"action": "expand", "payload": payload}))
        if "step 2000 ok" not in answer:
            raise ProbeError(f"the server cannot expand the id in the view: {answer[:200]}")
        return "a failing command gives a view and its status, and the server expands the id"

    def call_server(self, *calls: tuple[str, object]) -> str:
        """Call tools in turn, and give the last one's text."""
        client = {"name": "capsule-doctor", "version": __version__}
        with conversation([*self.argv, "mcp"], cwd=self.folder, env=self.env) as ask:
            ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
            ask("notifications/initialized")
            results = [ask("tools/call", name=name, arguments=arguments) for name, arguments in calls]
        return str(results[-1]["content"][0]["text"])

    def _run(self, argv: list[str], variables: dict[str, str], stdin: bytes | None = None) -> tuple[int, str]:
        with run_process(argv, cwd=self.folder, env=self.env | variables, input=stdin, timeout=SECONDS) as done:
            return done.exit_code, done.text
