"""Run one agent phase as a child process, and keep its stream however it ends."""

import contextlib
import platform
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import attrs

from capsule_core import Caller
from capsule_core.plugin import redact
from capsule_plugins.kit.processes import Pipes, Stop, end_group, follow, run_process, start_process
from capsule_plugins.research import hookspecs
from capsule_plugins.research.documents import read_json
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import files, git
from capsule_plugins.research.record.entries import Phase, Provenance
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.runners.base import Request, Runner, Transcript
from capsule_plugins.research.runners.stream import feed

PINNED = {"provider": "defaultProvider", "model": "defaultModel", "thinking": "defaultThinkingLevel"}


class Session(NamedTuple):
    phase: Phase
    transcript: Transcript


class Agent:
    """The runner that the settings or the call chose."""

    def __init__(self, workspace: Workspace, name: str | None = None) -> None:
        self.settings = workspace.settings.agent
        self.name = (name or self.settings.runner).lower()
        workspace.engine.plugins.add_hookspecs(hookspecs)
        self._runner: Runner = workspace.engine.plugins.hook.capsule_research_runner(name=self.name)
        if self._runner is None:
            raise ResearchError(f"There is no runner {self.name[:40]!r}. Use pi, codex or claude.")

    @property
    def installed(self) -> bool:
        return shutil.which(self._runner.program) is not None

    def require(self, alternative: str) -> "Agent":
        """Raise if the agent is not installed, and name the *alternative*."""
        if not self.installed:
            raise ResearchError(
                f"{self._runner.program} is not on PATH. Install it, choose another agent with "
                f"--runner pi|codex|claude, or {alternative}."
            )
        return self

    def version(self) -> str | None:
        with run_process([self._runner.program, "--version"], timeout=30, merge_stderr=False) as answer:
            found = re.search(r"\d+\.\d+\S*", answer.text)
        return found[0] if found and answer.exit_code == 0 else None

    def work(self, capsule: Path, phase: str, prompt: str, cwd: Path, caller: Caller) -> Session:
        """Run one phase in *cwd*, and keep its prompt and stream in the capsule's runs/."""
        request, version = self._request(capsule, tools=phase != "judge"), self.version()
        folder = capsule / "runs" / files.unused_name(capsule / "runs", phase)
        files.write_file(folder / "prompt.md", prompt)
        transcript, started = self._runner.transcript(), files.now()
        error = self._follow(request, folder, cwd, transcript, caller)
        provenance = Provenance(
            runner=self.name,
            runner_version=version,
            provider=transcript.provider or request.provider,
            model=transcript.model or request.model,
            thinking=transcript.thinking or request.thinking,
            executor="local",
            host=platform.node(),
            git_sha=git.head_commit(capsule),
            started_at=started,
            finished_at=files.now(),
            total_tokens=transcript.tokens,
            cost_usd=transcript.cost,
        )
        entry = Phase(
            folder=folder.name,
            phase=phase,
            error=error and redact(" ".join(error.split())[:600]),
            provenance=provenance,
            commands=transcript.commands,
        )
        return Session(entry, transcript)

    def _request(self, capsule: Path, *, tools: bool) -> Request:
        # The settings' model belongs to the settings' runner, and a capsule's pins belong to pi.
        chosen = {name: getattr(self.settings, name) for name in PINNED if self.name == self.settings.runner.lower()}
        if self.name == "pi" and (file := capsule / ".pi/settings.json").exists():
            pins = read_json(file)
            chosen |= {name: str(pins[key]) for name, key in PINNED.items() if pins.get(key)}
        return Request(**chosen, offline=self.settings.offline, tools=tools)

    def _follow(self, request: Request, folder: Path, cwd: Path, transcript: Transcript, caller: Caller) -> str | None:
        deadline, budget = time.monotonic() + self.settings.timeout_seconds, self.settings.max_tokens
        unread = bytearray()

        def reason_to_stop() -> Stop | None:
            if caller.cancelled.is_set():
                return "cancelled"
            if budget and transcript.tokens > budget and not transcript.finished:
                return "output limit"
            return "timeout" if time.monotonic() > deadline else None

        def arrive(data: bytes) -> None:
            events.write(data)
            unread.extend(data)
            if b"\n" in data:
                *lines, unread[:] = unread.split(b"\n")
                shown = len(transcript.calls)
                feed(transcript, lines)
                for number, call in enumerate(transcript.calls[shown:], shown + 1):
                    caller.progress(" ".join(call.split())[:100], number, None)

        with (
            (folder / "prompt.md").open("rb") as prompt,
            (folder / "events.jsonl").open("wb", buffering=0) as events,
            tempfile.TemporaryFile() as errors,
        ):
            argv = [self._runner.program, *self._runner.arguments(request)]
            try:
                process = start_process(argv, cwd=cwd, stdin=prompt, stdout=subprocess.PIPE, stderr=errors)
            except OSError as error:
                return f"{argv[0]} cannot be started: {error.strerror}"
            try:
                with contextlib.closing(Pipes({process.stdout: arrive})) as pipes:
                    stopped = follow(process, pipes, reason_to_stop)
            except KeyboardInterrupt:
                stopped = "cancelled"
            finally:
                # Nothing that the agent left running may outlive the check that follows.
                end_group(process)
            feed(transcript, [unread])
            errors.seek(0)
            complaint = errors.read().decode(errors="replace").strip()[-400:]
        if stopped:
            return {
                "cancelled": "the phase was cancelled",
                "timeout": f"the phase timed out after {self.settings.timeout_seconds:g} s (agent.timeout_seconds)",
                "output limit": f"the phase used more than {budget} tokens (agent.max_tokens)",
            }[stopped]
        if process.returncode:
            return f"{argv[0]} exited {process.returncode}: {transcript.error or complaint}"
        return transcript.error or (None if transcript.finished else "the agent ended before its work was done")


def write_meta(capsule: Path, phase: Phase) -> None:
    """Write a phase's meta.json, in the form that capscorp has."""
    meta = {
        "phase": "design" if phase.phase == "revise" else phase.phase,
        "ok": not (phase.error or phase.tampered),
        "error": "; ".join(phase.tampered) or phase.error,
        "git_sha": phase.provenance.git_sha,
        "provenance": attrs.asdict(phase.provenance, filter=lambda _, value: value is not None),
    }
    files.write_json(capsule / "runs" / phase.folder / "meta.json", meta)
