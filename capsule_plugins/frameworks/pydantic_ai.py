"""Capsule for pydantic-ai: `Agent(model, capabilities=[Capsule()])`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai import FunctionToolset, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext

from capsule_core import Engine
from capsule_core.messages import Call, Entry, Output, is_plain, texts_of
from capsule_core.tools import Definition, Tools


class Capsule(AbstractCapability[Any]):
    """Compacts each request, and adds Capsule's tools. The run's own history stays whole.

    *actions* are those of `Tools`, and *options* those of `Engine.compact`.
    """

    def __init__(self, engine: Engine | None = None, *, actions: Sequence[str] = (), **options: Any) -> None:
        super().__init__()
        self._engine, self._options = engine or Engine(), options
        self._tools = Tools(self._engine, actions)

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([self._tool(definition) for definition in self._tools.all])

    async def before_model_request(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> Any:
        messages = request_context.messages
        used = next((each.usage for each in reversed(messages) if isinstance(each, ModelResponse)), None)
        usage = {"input_tokens": used.input_tokens} if used and used.input_tokens else None
        options = {"usage": usage, "model": request_context.model.model_name, **self._options}
        sent = await self._engine.acompact(messages, format=PydanticFormat(), **options)
        return dataclasses.replace(request_context, messages=list(sent))

    def _tool(self, definition: Definition) -> Tool[Any]:
        async def run(**arguments: Any) -> str:
            return (await self._tools.acall(definition.name, arguments)).text

        return Tool.from_schema(run, *definition, strict=False)


class PydanticFormat:
    """The `Format` of pydantic-ai's messages."""

    def read(self, message: Any) -> Entry:
        if not isinstance(message, (ModelRequest, ModelResponse)):
            raise ValueError(f"it is a {type(message).__name__}")
        texts, calls, outputs, keep, is_bound = [], [], [], False, False
        for part in message.parts:
            if isinstance(part, ToolCallPart):
                calls.append(Call(part.tool_call_id, part.tool_name, part.args or {}))
            elif isinstance(part, ToolReturnPart):
                is_text = not (part.files or part.tool_kind)
                shown = [part.model_response_str(wrap_if_error=False)] if is_text else []
                outputs.append(Output(part.tool_call_id, shown, part.outcome != "success"))
                keep = keep or not is_text
            elif isinstance(part, (TextPart, UserPromptPart, SystemPromptPart)):
                texts += texts_of(part.content)
                keep = keep or not is_plain(part.content)
            elif isinstance(part, ThinkingPart):
                is_bound = is_bound or part.provider_name in ("anthropic", "bedrock")
            else:
                keep = True
        restarts = any(part.part_kind == "compaction" for part in message.parts)
        entry = Entry("assistant", "\n".join(texts), calls, outputs, keep, False, "bound" if is_bound else "", restarts)
        if isinstance(message, ModelResponse):
            return entry
        return entry._replace(role="tool" if outputs and len(outputs) == len(message.parts) else "user")

    def with_outputs(self, message: Any, outputs: Mapping[str, Sequence[str] | None]) -> Any:
        parts = []
        for part in message.parts:
            if not isinstance(part, ToolReturnPart) or part.tool_call_id not in outputs:
                parts.append(part)
            elif texts := outputs[part.tool_call_id]:
                parts.append(dataclasses.replace(part, content=texts[0]))
        return dataclasses.replace(message, parts=parts)

    def without_thinking(self, message: Any) -> Any:
        parts = [part for part in message.parts if not isinstance(part, ThinkingPart)]
        return dataclasses.replace(message, parts=parts) if parts else None

    def exchange(self, call: Call, text: str) -> list[Any]:
        return [
            ModelResponse([ToolCallPart(call.name, call.arguments, call.call_id)]),
            ModelRequest([ToolReturnPart(call.name, text, call.call_id)]),
        ]
