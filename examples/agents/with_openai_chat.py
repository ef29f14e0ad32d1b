"""An agent loop on OpenAI's Chat Completions API: python with_openai_chat.py MODEL QUESTION"""

import json
import sys

from files import SCHEMA, read_file
from openai import OpenAI

from capsule_core import Engine
from capsule_core.tools import Tools

model, question = sys.argv[1:]
client, engine = OpenAI(), Engine()
capsule = Tools(engine)
tools = [{"type": "function", "function": {"name": "read_file", "parameters": SCHEMA}}, *capsule.definitions("chat")]
messages, usage = [{"role": "user", "content": question}], None
while True:
    sent = engine.compact(messages, usage=usage, model=model)
    reply = client.chat.completions.create(model=model, tools=tools, messages=sent)
    usage, said = reply.usage, reply.choices[0].message
    if not said.tool_calls:
        break
    messages.append(said)
    for call in said.tool_calls:
        name, arguments = call.function.name, call.function.arguments
        text = capsule.call(name, arguments).text if name in capsule else read_file(**json.loads(arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
print(said.content)
