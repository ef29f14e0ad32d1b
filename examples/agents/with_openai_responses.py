"""An agent loop on OpenAI's Responses API: python with_openai_responses.py MODEL QUESTION"""

import json
import sys

from files import SCHEMA, read_file
from openai import OpenAI

from capsule_core import Engine
from capsule_core.tools import Tools

model, question = sys.argv[1:]
client, engine = OpenAI(), Engine()
capsule = Tools(engine)
tools = [{"type": "function", "name": "read_file", "parameters": SCHEMA}, *capsule.definitions("responses")]
items, usage = [{"role": "user", "content": question}], None
while True:
    reply = client.responses.create(model=model, tools=tools, input=engine.compact(items, usage=usage, model=model))
    usage, calls = reply.usage, [item for item in reply.output if item.type == "function_call"]
    if not calls:
        break
    items += reply.output
    for call in calls:
        name, arguments = call.name, call.arguments
        text = capsule.call(name, arguments).text if name in capsule else read_file(**json.loads(arguments))
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": text})
print(reply.output_text)
