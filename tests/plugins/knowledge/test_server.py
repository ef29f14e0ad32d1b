import os
import shutil

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client


def test_a_real_client_finds_through_the_reading_tool_what_workers_indexed(site, write, workspace):
    write("guide.md", "The quokka eats leaves.")
    url = site.page("/zoo", "<html><body><h1>Zoo</h1><p>The quokka sleeps.</p></body></html>")
    server = StdioServerParameters(command=shutil.which("capsule"), args=["mcp"], env=dict(os.environ), cwd=workspace)

    async def converse():
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()

            async def call(tool, action, **payload):
                result = await session.call_tool(tool, {"action": action, "payload": payload})
                return result.content[0].text

            await call("capsule", "index", path=".")
            await call("capsule", "fetch", url=url)
            await call("capsule", "remember", content="The quokka smiles.")
            return await call("capsule_read", "search", query="quokka"), await call("capsule_read", "fetch", url=url)

    found, refused = anyio.run(converse)
    assert all(words in found for words in ("eats leaves", "sleeps", "smiles"))
    assert "only reads" in refused
