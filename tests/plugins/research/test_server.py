import asyncio
import os

from mcp import Client, StdioServerParameters

from tests.plugins.hosts.driver import SCRIPTS
from tests.plugins.research.cli_driver import experiment, plan


def test_an_mcp_client_takes_a_capsule_to_its_verdict_and_cannot_freeze_it_twice(lab):
    async def main():
        server = StdioServerParameters(command=str(SCRIPTS / "capsule"), args=["mcp"], env=dict(os.environ))
        async with Client(server) as client:

            async def call(operation, tool="capsule", **fields):
                arguments = {"action": "research", "payload": {"operation": operation, **fields}}
                return (await client.call_tool(tool, arguments)).content[0].text

            assert "Created 0001" in await call("new", title="Trial")
            await call("design", ident="1", prereg=plan())
            await call("freeze", ident="1")
            (lab.root / "capsules/0001-trial/run.py").write_text(experiment("0.1"))
            assert "this tool only reads" in await call("run", "capsule_read", ident="1")
            assert "the deciding run" in await call("run", ident="1")
            assert "0001 refuted" in await call("verify", ident="1", skip_judge=True)
            assert "is frozen" in await call("freeze", ident="1")
            assert "Status: refuted; 0 revisions" in await call("get", "capsule_read", ident="1")

    asyncio.run(main())
