"""Capsule for the OpenAI Agents SDK.

capsule = Capsule()
agent = Agent(name="coder", tools=[*mine, *capsule.tools])
await Runner.run(agent, task, run_config=RunConfig(call_model_input_filter=capsule))
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from agents import FunctionTool
from agents.run import CallModelData, ModelInputData

from capsule_core import Engine
from capsule_core.tools import Definition, Tools


class Capsule:
    """A `call_model_input_filter` that compacts the requests of each agent that has its `tools`.

    *actions* are those of `Tools`, and *options* those of `Engine.compact`. The run's own items stay whole.
    """

    def __init__(self, engine: Engine | None = None, *, actions: Sequence[str] = (), **options: Any) -> None:
        self._engine, self._options = engine or Engine(), options
        self._tools = Tools(self._engine, actions)
        self.tools = [self._tool(definition) for definition in self._tools.all]

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        if not any(tool.name == self.tools[0].name for tool in data.agent.tools):
            return data.model_data  # This agent could not get back what a view leaves out.
        options = {"model": str(getattr(data.agent.model, "model", data.agent.model) or ""), **self._options}
        sent = await self._engine.acompact(data.model_data.input, **options)
        return dataclasses.replace(data.model_data, input=list(sent))

    def _tool(self, definition: Definition) -> FunctionTool:
        async def run(context: object, arguments: str) -> str:
            return (await self._tools.acall(definition.name, arguments)).text

        return FunctionTool(*definition, on_invoke_tool=run, strict_json_schema=False)
