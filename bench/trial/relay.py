"""The background half of a run: the real host, and a model server that waits for the player."""

import os
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from bench.trial.conversation import Json, blocks_of, count_tokens, shared_prefix
from bench.trial.runs import MAX_REQUESTS, Run
from tests.plugins.hosts.driver import PATIENCE_SECONDS, Host, Say, ScriptedModel, Tool

ABANDONED_AFTER_SECONDS = 1800
_NO_SUBAGENTS_OR_WEB = "Agent,Workflow,ListAgents,SendMessage,WebFetch,WebSearch"
_HOST_VARIABLES = {
    # At any other address than Anthropic's own, the host defers no tools.
    "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1",
    # Servers have connected by the time that a person has typed a prompt.
    "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": str(PATIENCE_SECONDS * 1000),
    # The host is root in its namespace, where it skips permission prompts only with this.
    "IS_SANDBOX": "1",
    # A player is slower than the API.
    "API_TIMEOUT_MS": str(2 * ABANDONED_AFTER_SECONDS * 1000),
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
}


class Relay(ScriptedModel):
    """Answers the main conversation with the player's replies, and side requests by script."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.cut_short: str | None = None
        self._numbering = threading.Lock()
        super().__init__([])

    def answer(self, request: Json, stream: Callable[..., list[Json]]) -> list[Json]:
        if not request.get("tools"):
            return super().answer(request, stream)
        number = self._record(request)
        reply = self._reply_to(number)
        blocks = blocks_of(request)
        # The host and Capsule decide by the usage when to compact and fold.
        sizes = [count_tokens(block.text) for block in blocks]
        cached = sum(sizes[: shared_prefix(self.run.blocks(number - 1), blocks)])
        usage = {"input_tokens": sum(sizes), "cached_tokens": cached}
        steps = [Say(reply["text"], **usage)] if reply["text"] else []
        steps += [Tool(call["name"], call["input"], **usage) for call in reply["calls"]]
        streams = [
            stream(step, f"toolu_{self.run.name}_{number}_{at}", request["model"]) for at, step in enumerate(steps)
        ]
        content = [event | {"index": at} for at, events in enumerate(streams) for event in events if "index" in event]
        opening, *closing = (event for event in streams[-1] if "index" not in event)
        return [opening, *content, *closing]

    def _record(self, request: Json) -> int:
        with self._numbering:
            latest = self.run.count("request")
            if blocks_of(request) == self.run.blocks(latest):  # The host got tired of waiting, and asks again.
                return latest
            if latest < MAX_REQUESTS:
                self.run.write(f"request-{latest + 1}", request)
            return latest + 1

    def _reply_to(self, number: int) -> Json:
        deadline = time.monotonic() + ABANDONED_AFTER_SECONDS
        while not self.run.has(f"reply-{number}"):
            if number > MAX_REQUESTS or time.monotonic() > deadline:
                self.cut_short = "capped" if number > MAX_REQUESTS else "abandoned"
                return {"text": "Stopped.", "calls": []}
            time.sleep(0.1)
        return self.run.read(f"reply-{number}")


def serve(run: Run) -> None:
    """Set the run up, let the host work until it ends, and record how it did."""
    try:
        run.write("end", _play(run))
    except Exception:
        run.write("end", {"state": "broken", "detail": traceback.format_exc()})


def _play(run: Run) -> Json:
    task, settings = run.task, run.settings
    host = Host("claude", run.root, env=_HOST_VARIABLES | task.variables(run.root / "project"))
    task.check_out(host.project)
    # The folder that `claude` came from may hold `capsule` too.
    own_bin = host.home / ".local/bin"
    own_bin.mkdir(parents=True)
    (own_bin / "claude").symlink_to(settings["claude"])
    host.env["PATH"] = f"{own_bin}{os.pathsep}{host.env['PATH']}"
    if capsule := settings["capsule"]:
        done = host.run(Path(capsule), "install", "claude", "--yes", "--hook-timeout", PATIENCE_SECONDS)
        if done.returncode:
            return {"state": "broken", "detail": done.stdout + done.stderr}
    elif not host.run("sh", "-c", "command -v capsule").returncode:
        return {"state": "broken", "detail": "`capsule` is on the task's PATH. Take it off."}
    with Relay(run) as relay:
        access, variables = host.model_access(relay)
        permissions = ["--permission-mode", "bypassPermissions", "--disallowedTools", _NO_SUBAGENTS_OR_WEB]
        command = ["claude", "-p", *access, *permissions, "--", task.statement.strip()]
        done = host.run(*command, env=host.env | variables, model=relay, timeout=None)
    state = relay.cut_short or ("broken" if done.returncode else "answered")
    return {"state": state, "detail": done.stdout + done.stderr}
