"""Codex. Its stream names no model and no price, so the record has the model that was asked for and no cost."""

import json
from typing import Any

from capsule_plugins.research.runners.base import Request, Transcript
from capsule_plugins.research.runners.stream import note_call

_TOOL_FEATURES = "shell_tool unified_exec view_image multi_agent apps plugins hooks browser_use computer_use"
_NOT_CALLS = ("agent_message", "reasoning", "error", "todo_list")


class CodexTranscript(Transcript):
    def take(self, event: dict[str, Any]) -> None:
        if event["type"] == "turn.completed":
            self.tokens += event["usage"]["input_tokens"] + event["usage"]["output_tokens"]
            self.finished = True
        elif event["type"] == "turn.failed":
            self.error = event["error"]["message"]
        elif event["type"] == "item.completed":
            item = event["item"]
            if item["type"] == "agent_message":
                self.reply = item["text"]
            elif item["type"] not in _NOT_CALLS:
                note_call(self, item["type"], item, shell=item["type"] == "command_execution")


class Codex:
    program = "codex"

    def arguments(self, request: Request) -> list[str]:
        config: dict[str, object] = {"model_provider": request.provider, "model_reasoning_effort": request.thinking}
        if not request.tools:
            config |= {f"features.{feature}": False for feature in _TOOL_FEATURES.split()}
            config |= {"web_search": "disabled", "project_doc_max_bytes": 0}
        arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check"]
        arguments += ["--sandbox", "workspace-write" if request.tools else "read-only"]
        arguments += [f"--model={request.model}"] if request.model else []
        arguments += [f"--config={key}={json.dumps(value)}" for key, value in config.items() if value is not None]
        return [*arguments, "-"]

    def transcript(self) -> Transcript:
        return CodexTranscript()
