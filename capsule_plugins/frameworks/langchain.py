"""Capsule for LangChain: `create_agent(model, tools, middleware=[Capsule()])`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool

from capsule_core import Engine
from capsule_core.messages import Call, Entry, Output, is_plain, texts_of, with_texts
from capsule_core.tools import Definition, Tools

_THINKING = ("thinking", "redacted_thinking", "reasoning_content")
_KNOWN = (*_THINKING, "text", "reasoning", "tool_use", "tool_call", "function_call")


class Capsule(AgentMiddleware[Any, Any]):
    """Compacts each request, and adds Capsule's `tools`. The graph's own state stays whole.

    *actions* are those of `Tools`, and *options* those of `Engine.compact`.
    """

    def __init__(self, engine: Engine | None = None, *, actions: Sequence[str] = (), **options: Any) -> None:
        super().__init__()
        self._engine, self._options = engine or Engine(), options
        self._tools = Tools(self._engine, actions)
        self.tools = [self._tool(definition) for definition in self._tools.all]

    def compact(self, messages: Sequence[Any], model: object = None) -> list[Any]:
        """Give the messages to send: for a LangGraph node that calls its *model* itself."""
        return list(self._engine.compact(messages, **self._options_for(messages, model)))

    async def acompact(self, messages: Sequence[Any], model: object = None) -> list[Any]:
        """As `compact`, without blocking the event loop."""
        return list(await self._engine.acompact(messages, **self._options_for(messages, model)))

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return handler(request.override(messages=self.compact(request.messages, request.model)))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await handler(request.override(messages=await self.acompact(request.messages, request.model)))

    def _options_for(self, messages: Sequence[Any], model: object) -> dict[str, Any]:
        usage = next((each.usage_metadata for each in reversed(messages) if isinstance(each, AIMessage)), None)
        name = getattr(model, "model_name", None) or getattr(model, "model", "")
        return {"format": LangChainFormat(), "usage": usage, "model": str(name), **self._options}

    def _tool(self, definition: Definition) -> StructuredTool:
        name, description, schema = definition

        def run(**arguments: Any) -> str:
            return self._tools.call(name, arguments).text

        async def arun(**arguments: Any) -> str:
            return (await self._tools.acall(name, arguments)).text

        return StructuredTool(name=name, description=description, args_schema=schema, func=run, coroutine=arun)


class LangChainFormat:
    """The `Format` of LangChain's messages."""

    def read(self, message: Any) -> Entry:
        if not isinstance(message, BaseMessage):
            raise ValueError(f"it is a {type(message).__name__}")
        texts = texts_of(message.content)
        blocks = (
            [] if isinstance(message.content, str) else [each for each in message.content if isinstance(each, dict)]
        )
        marked = any("cache_control" in block for block in blocks)
        if isinstance(message, ToolMessage):
            output = Output(message.tool_call_id, texts, message.status == "error")
            return Entry("tool", outputs=[output], keep=not is_plain(message.content), marked=marked)
        if not isinstance(message, AIMessage):
            return Entry("user" if isinstance(message, HumanMessage) else "instruction", "\n".join(texts))
        calls = [*message.tool_calls, *message.invalid_tool_calls]
        return Entry(
            "assistant",
            "\n".join(texts),
            [Call(call["id"] or "", call["name"] or "", call["args"]) for call in calls],
            keep=any(block.get("type") not in _KNOWN for block in blocks),
            marked=marked,
            thinking="bound" if any(map(_is_bound, blocks)) else "",
            restarts=any(block.get("type") == "compaction" for block in blocks),
        )

    def with_outputs(self, message: Any, outputs: Mapping[str, Sequence[str] | None]) -> Any:
        return message.model_copy(update={"content": with_texts(message.content, outputs[message.tool_call_id] or ())})

    def without_thinking(self, message: Any) -> Any:
        content = [block for block in message.content if not (isinstance(block, dict) and _is_bound(block))]
        return message.model_copy(update={"content": content}) if content or message.tool_calls else None

    def exchange(self, call: Call, text: str) -> list[Any]:
        return [
            AIMessage("", tool_calls=[{"id": call.call_id, "name": call.name, "args": call.arguments}]),
            ToolMessage(text, tool_call_id=call.call_id, name=call.name),
        ]


def _is_bound(block: Mapping[str, Any]) -> bool:
    """Know Anthropic's thinking in its own form, and in LangChain's standard one."""
    return block.get("type") in _THINKING or (
        block.get("type") == "reasoning" and "signature" in block.get("extras", ())
    )
