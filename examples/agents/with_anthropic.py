"""An agent loop on Anthropic's SDK: python with_anthropic.py MODEL QUESTION"""

import sys

from anthropic import Anthropic
from files import SCHEMA, read_file

from capsule_core import Engine
from capsule_core.tools import Tools

model, question = sys.argv[1:]
client, engine = Anthropic(), Engine()
capsule = Tools(engine)
tools = [{"name": "read_file", "description": read_file.__doc__, "input_schema": SCHEMA}]
tools += capsule.definitions("anthropic")
messages, usage = [{"role": "user", "content": question}], None
while True:
    sent = engine.compact(messages, usage=usage, model=model)
    reply = client.messages.create(model=model, max_tokens=4096, tools=tools, messages=sent)
    usage, results = reply.usage, []
    for call in (block for block in reply.content if block.type == "tool_use"):
        text = capsule.call(call.name, call.input).text if call.name in capsule else read_file(**call.input)
        results.append({"type": "tool_result", "tool_use_id": call.id, "content": text})
    if not results:
        break
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print("".join(block.text for block in reply.content if block.type == "text"))
