"""Claude Code. Its last event totals the whole phase, subagents included."""

from typing import Any

from capsule_plugins.research.runners.base import Request, Transcript
from capsule_plugins.research.runners.stream import note_call

_REPLY_TOKENS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_TOTAL_TOKENS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class ClaudeTranscript(Transcript):
    def __init__(self) -> None:
        super().__init__()
        self._replies: dict[str, int] = {}

    def take(self, event: dict[str, Any]) -> None:
        if event["type"] == "assistant":
            message = event["message"]
            if not (event.get("parent_tool_use_id") or message["model"].startswith("<")):
                self.model = message["model"]
            for part in message["content"]:
                if part["type"] == "tool_use":
                    note_call(self, part["name"], part["input"], shell=part["name"] == "Bash")
            # A running count for a phase that is stopped. Each block of a reply repeats its usage.
            self._replies[message["id"]] = sum(message["usage"].get(name) or 0 for name in _REPLY_TOKENS)
            self.tokens = sum(self._replies.values())
        elif event["type"] == "result":
            self.finished, self.reply = True, event.get("result") or ""
            self.error = (self.reply or event["subtype"]) if event["is_error"] else None
            self.cost = round(event["total_cost_usd"], 9) or None
            models = event["modelUsage"].values()
            self.tokens = sum(usage.get(name, 0) for usage in models for name in _TOTAL_TOKENS)
            provider = next((usage.get("provider") for usage in models), None)
            self.provider = "anthropic" if provider == "firstParty" else provider


class Claude:
    program = "claude"

    def arguments(self, request: Request) -> list[str]:
        arguments = ["--print", "--output-format=stream-json", "--verbose", "--no-session-persistence"]
        arguments += [f"--model={request.model}"] if request.model else []
        arguments += [f"--effort={request.thinking}"] if request.thinking else []
        if request.tools:
            # Nobody is there to answer a prompt. The user's own deny rules still apply.
            return [*arguments, "--permission-mode=acceptEdits", "--allowedTools=Bash"]
        return [*arguments, "--safe-mode", "--strict-mcp-config", "--tools", ""]

    def transcript(self) -> Transcript:
        return ClaudeTranscript()
