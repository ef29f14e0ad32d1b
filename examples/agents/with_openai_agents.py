"""An agent on the OpenAI Agents SDK: python with_openai_agents.py MODEL QUESTION"""

import asyncio
import sys

from agents import Agent, RunConfig, Runner, function_tool
from files import read_file

from capsule_plugins.frameworks.openai_agents import Capsule

model, question = sys.argv[1:]
capsule = Capsule()
agent = Agent(name="reader", model=model, tools=[function_tool(read_file), *capsule.tools])
config = RunConfig(call_model_input_filter=capsule, tracing_disabled=True)
print(asyncio.run(Runner.run(agent, question, run_config=config, max_turns=50)).final_output)
