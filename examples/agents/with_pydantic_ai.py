"""An agent on pydantic-ai: python with_pydantic_ai.py PROVIDER:MODEL QUESTION"""

import sys

from files import read_file
from pydantic_ai import Agent

from capsule_plugins.frameworks.pydantic_ai import Capsule

model, question = sys.argv[1:]
agent = Agent(model, tools=[read_file], capabilities=[Capsule()], model_settings={"max_tokens": 4096})
print(agent.run_sync(question).output)
