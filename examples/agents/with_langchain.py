"""An agent on LangChain and LangGraph: python with_langchain.py PROVIDER:MODEL QUESTION"""

import sys

from files import read_file
from langchain.agents import create_agent

from capsule_plugins.frameworks.langchain import Capsule

model, question = sys.argv[1:]
agent = create_agent(model, [read_file], middleware=[Capsule()])
print(agent.invoke({"messages": [{"role": "user", "content": question}]})["messages"][-1].text)
