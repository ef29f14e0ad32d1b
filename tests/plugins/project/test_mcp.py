import os
import sys
from pathlib import Path

import anyio
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


def test_the_read_only_tool_answers_a_query_and_follows_an_edit(shop, write):
    command = str(Path(sys.executable).with_name("capsule"))
    server = StdioServerParameters(command=command, args=["mcp"], cwd=shop, env=dict(os.environ))

    async def converse():
        async with stdio_client(server, errlog=sys.__stderr__) as streams, ClientSession(*streams) as session:
            await session.initialize()
            call = {"action": "project", "payload": {"query": "send_newsletter"}}
            before = await session.call_tool("capsule_read", call)
            write({"shop/mail.py": "def send_newsletter(to):\n    return 'queued'\n"})
            after = await session.call_tool("capsule_read", call)
            return before.content[0].text, after.content[0].text

    before, after = anyio.run(converse)
    assert "def send_newsletter(address):" in before
    assert "return 'queued'" in after
