"""pi. It exits 0 whatever the provider answered, so only its last reply tells how a phase went."""

from typing import Any

from capsule_plugins.research.runners.base import Request, Transcript
from capsule_plugins.research.runners.stream import note_call

_SEALED = ["--no-tools", "--no-context-files", "--no-extensions", "--no-skills", "--no-prompt-templates"]


class PiTranscript(Transcript):
    _replied = False

    def take(self, event: dict[str, Any]) -> None:
        if event["type"] == "agent_settled":
            self.finished = self._replied
        elif event["type"] == "compaction_end":
            self._add(event["result"]["usage"])
        elif event["type"] == "tool_execution_start":
            note_call(self, event["toolName"], event["args"], shell=event["toolName"] == "bash")
        elif event["type"] == "message_end" and (message := event["message"])["role"] == "assistant":
            stop, self._replied = message["stopReason"], True
            self.error = None if stop == "stop" else message.get("errorMessage", f"the reply ended in {stop}")
            self.reply = "".join(part["text"] for part in message["content"] if part["type"] == "text")
            self.provider, self.thinking = message.get("provider"), message.get("thinkingLevel")
            self.model = message.get("responseModel") or message.get("model")
            self._add(message["usage"])

    def _add(self, usage: dict[str, Any]) -> None:
        self.tokens += usage["totalTokens"]
        # A model without prices costs 0, which means unknown.
        self.cost = round((self.cost or 0) + usage["cost"]["total"], 9) or None


class Pi:
    program = "pi"

    def arguments(self, request: Request) -> list[str]:
        # --approve would also run whatever is in .pi/extensions, so the pinned values go as flags.
        arguments = ["--print", "--mode", "json", "--no-session", "--no-approve"]
        for name in ("provider", "model", "thinking"):
            arguments += [f"--{name}", value] if (value := getattr(request, name)) else []
        if request.offline:
            arguments.append("--offline")
        return arguments if request.tools else [*arguments, *_SEALED]

    def transcript(self) -> Transcript:
        return PiTranscript()
