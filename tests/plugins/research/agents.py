"""Run a research command with a real agent, whose model is scripted and whose network is only that model."""

import json
import os
import threading
from pathlib import Path

from tests.plugins.hosts import scripted_model
from tests.plugins.hosts.driver import DIRECT_MODEL, SCRIPTS, Say, ScriptedModel, Shell, Tool, run_isolated
from tests.plugins.research.cli_driver import Said

PRICES = {"input": 2, "output": 10, "cacheRead": 0, "cacheWrite": 0}
"""Dollars for a million tokens. Each scripted reply uses 100 and 10 of them."""


class Model(ScriptedModel):
    """A step may also be an HTTP status, or `SILENCE`. A request with no tools is the judge's, and is answered."""

    SILENCE = "silence"

    def __init__(self, steps):
        self.steps, self.over = list(steps), threading.Event()
        super().__init__([])

    def __exit__(self, *details):
        self.over.set()
        super().__exit__(*details)

    def serve(self, listener):
        port = super().serve(listener)
        self._servers[-1].RequestHandlerClass = _Handler
        return port

    def _next_step(self, request, prompts):
        return self.steps.pop(0) if self.steps else Say("Done.")


class _Handler(scripted_model._Handler):
    def do_POST(self):
        model = self.server.model
        if model.steps[:1] == [Model.SILENCE]:
            model.over.wait()
        elif model.steps and isinstance(model.steps[0], int):
            self.rfile.read(int(self.headers["Content-Length"]))
            # 401 stays, as a wrong key does. Any other status comes once.
            self.send_error(401 if model.steps[0] == 401 else model.steps.pop(0))
        else:
            super().do_POST()


def shell(runner, command):
    return Tool("bash", {"command": command}) if runner == "pi" else Shell(command)


def writes(runner, name, text):
    return shell(runner, f"cat > {name} <<'END'\n{text}\nEND")


def opinion(supports):
    answer = {"supports_hypothesis": supports, "confidence": 0.8, "reasoning": "Scripted.", "concerns": []}
    return Say(f"```json\n{json.dumps(answer)}\n```")


def with_agent(lab, runner, steps, *args, program=SCRIPTS / "capsule", settings=""):
    """Give what the command said, and the model, which holds what it was sent."""
    home = Path(os.environ["HOME"])
    env = {name: os.environ[name] for name in ("HOME", "PATH", "TMPDIR", "CAPSULE_STATE")} | {"LANG": "C.UTF-8"}
    with Model(steps) as model:
        chosen = {"pi": _pi, "codex": _codex, "claude": _claude}[runner](home, model.url, env)
        lab.settings(f'[agent]\nrunner = "{runner}"\n{chosen}\n{settings}\n')
        done = run_isolated([program, *args], env=env, cwd=lab.root, model=model)
    return Said(done.returncode, done.stdout + done.stderr), model


def _pi(home, url, env):
    (home / ".pi/agent").mkdir(parents=True, exist_ok=True)
    models = [{"id": name, "cost": PRICES} for name in ("script-1", "script-2")]
    provider = {"baseUrl": url, "api": "anthropic-messages", "apiKey": "unused", "models": models}
    (home / ".pi/agent/models.json").write_text(json.dumps({"providers": {"scripted": provider}}))
    (home / ".pi/agent/settings.json").write_text(json.dumps({"retry": {"baseDelayMs": 20}}))
    return 'provider = "scripted"\nmodel = "script-1"\noffline = true'


def _codex(home, url, env):
    (home / ".codex").mkdir(exist_ok=True)
    provider = f'name = "scripted"\nbase_url = "{url}/v1"\nwire_api = "responses"\nenv_key = "SCRIPTED_KEY"'
    retries = "request_max_retries = 0\nstream_max_retries = 0"
    no_analytics = "[analytics]\nenabled = false"  # Or it waits five seconds at each exit.
    (home / ".codex/config.toml").write_text(f"[model_providers.scripted]\n{provider}\n{retries}\n{no_analytics}\n")
    env["SCRIPTED_KEY"] = "scripted"
    return f'provider = "scripted"\nmodel = "{DIRECT_MODEL}"'


def _claude(home, url, env):
    env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "scripted", "CLAUDE_CODE_MAX_RETRIES": "0"}
    env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_TMPDIR": env["TMPDIR"], "SHELL": "/bin/bash"}
    return ""
