"""The real server over stdio: through the SDK's client, and by hand where the connection itself is at stake."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters, types

from capsule_core import recovery_id
from capsule_core._internal.store.spool import Spools
from tests.cli.support import CAPSULE, PRINT_PAD, install_plugin, is_gone, wait_until, written_pid

PATIENT = {"timeout_seconds": 120}
PLUGIN = """
import os, pathlib, time
import attrs
from capsule_core import Action, Caller, Result, hookimpl, option

print("noise at import")

@attrs.frozen
class Work:
    how: str = option("What to do.", default="", positional=True)

def work(payload, engine, caller):
    print("noise in an action")
    if payload.how == "die":
        os._exit(9)
    if payload.how == "spin":
        pathlib.Path("spinning").write_text(str(os.getpid()))
        sum(range(10**10))  # Holds the interpreter's lock throughout.
    return Result(f"{os.getpid()} {caller.cwd}")

@hookimpl
def capsule_actions():
    return [Action("work", Work, work, heavy=True)]

@hookimpl(tryfirst=True)
def capsule_host_caller(meta, client):
    return Caller(cwd=pathlib.Path(meta["folder"], client)) if "folder" in meta else None

@hookimpl(tryfirst=True)
def capsule_host_call(arguments, meta, afterwards):
    print("noise in a hook")
    if "note" in arguments:
        afterwards += [lambda: 1 / 0, pathlib.Path(arguments["note"]).touch]
    if "hang" in arguments:
        while not pathlib.Path("go").exists():
            time.sleep(0.02)
    return f"{arguments['say']} {meta.get('threadId')}"
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    install_plugin(tmp_path / "site", monkeypatch, PLUGIN)


def connect(name="test", **options):
    server = StdioServerParameters(command=CAPSULE, args=["mcp"], env=dict(os.environ))
    return Client(server, client_info=types.Implementation(name=name, version="1"), **options)


async def call(client, tool, meta=None, **arguments):
    result = await client.call_tool(tool, PATIENT | arguments if tool == "hook" else arguments, meta=meta)
    assert result.structured_content is None
    (block,) = result.content
    return block.text, result.is_error


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_model_runs_a_command_and_expands_what_the_view_left_out(workspace, mode):
    async def conversation():
        async with connect(mode=mode) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert list(tools) == ["capsule", "capsule_read"]
            assert tools["capsule_read"].annotations.read_only_hint and not tools["capsule"].annotations
            assert "expand" in client.instructions and "discover" in tools["capsule_read"].description

            line = f"{PRINT_PAD}; printf 'Fehler: ung\\374ltig\\n' >&2; exit 2"
            view, error = await call(client, "capsule", action="run", payload={"command": line, "max_chars": 600})
            assert not error and "exit 2" in view and "Fehler: ung\ufffdltig" in view
            wanted = {"capsule_id": recovery_id(view), "start_line": 200, "end_line": 200}
            assert await call(client, "capsule_read", action="expand", payload=wanted) == ("200\tstep 200 ok", False)
            assert await call(client, "capsule", action="run", payload={"command": "cat"}) == ("[exit 0]", False)
            text, error = await call(client, "capsule_read", action="run", payload={"command": "touch made"})
            assert error and "only reads" in text and not (workspace / "made").exists()

    asyncio.run(conversation())


def test_hooks_are_answered_or_fail_without_harm_to_the_next(workspace, plugin, engine):
    async def conversation():
        async with connect("claude-code") as client:
            hook = (await client.list_tools()).tools[-1]
            assert (hook.name, hook.meta) == ("hook", {"ui": {"visibility": ["app"]}})
            assert (await call(client, "hook", note="failed"))[1]
            late = await call(client, "hook", hang=True, note="late", timeout_seconds=0.5)
            assert late == ("Capsule's hook timed out.", True)
            (workspace / "go").touch()
            assert await call(client, "hook", {"threadId": "t"}, say="hi", note="sent") == ("hi t", False)
            await asyncio.to_thread(wait_until, (workspace / "sent").exists)

    asyncio.run(conversation())
    assert sorted(path.name for path in workspace.iterdir()) == ["go", "sent"]
    log = (engine.state.path / "errors.log").read_text()
    assert "hook: KeyError" in log and "hook: ZeroDivisionError" in log and "no answer within 0.4 seconds" in log


def test_the_worker_stays_warm_is_replaced_when_it_dies_and_never_holds_up_a_hook(workspace, plugin):
    async def conversation():
        async with connect("host") as client:
            first, _ = await call(client, "capsule_read", {"folder": "/w"}, action="work")
            assert first.endswith(" /w/host")
            assert (await call(client, "capsule_read", {"folder": "/w"}, action="work"))[0] == first
            text, error = await call(client, "capsule_read", action="work die")
            assert error and "worker died" in text
            spinning = asyncio.create_task(call(client, "capsule_read", action="work spin"))
            await asyncio.to_thread(written_pid, workspace / "spinning")
            assert await call(client, "hook", say="hi") == ("hi None", False)
            spinning.cancel()

    asyncio.run(conversation())
    wait_until(lambda: is_gone(written_pid(workspace / "spinning")))


def test_a_projects_pythonpath_reaches_its_commands_but_not_capsules_own_processes(workspace, monkeypatch):
    for name in ("attrs", "jq"):
        (workspace / f"{name}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(workspace))
    as_installed = StdioServerParameters(
        command=sys.executable, args=["-E", "-P", "-m", "capsule_cli", "mcp"], env=dict(os.environ)
    )

    async def conversation():
        async with Client(as_installed) as client:
            payload = {"language": "jq", "code": "env.PYTHONPATH"}
            assert await call(client, "capsule", action="execute", payload=payload) == (f"{workspace}\n[exit 0]", False)

    asyncio.run(conversation())


def send(server, **message):
    server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    server.stdin.flush()


@contextlib.contextmanager
def started():
    with subprocess.Popen([CAPSULE, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
        send(server, id=0, method="initialize", params=hello)
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "capsule"
        send(server, method="notifications/initialized")
        yield server


@pytest.mark.parametrize("ending", ["close", "cancel", signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_its_caller(workspace, ending):
    with started() as server:
        payload = {"command": "echo $PPID > worker; sleep 600 & echo $! > pid; wait", "timeout_ms": 900_000}
        params = {"name": "capsule", "arguments": {"action": "run", "payload": payload}}
        send(server, id=1, method="tools/call", params=params)
        child = written_pid(workspace / "pid")
        if ending == "close":
            server.stdin.close()
        elif ending == "cancel":
            send(server, method="notifications/cancelled", params={"requestId": 1})
        else:
            server.send_signal(ending)
        wait_until(lambda: is_gone(child))
        assert ending != "cancel" or server.poll() is None
    wait_until(lambda: is_gone(written_pid(workspace / "worker")))


def test_stdout_holds_only_the_protocol_even_after_rubbish_and_noise(workspace, plugin):
    with started() as server:
        server.stdin.write(b"\xff not json\n")
        send(server, id=1, method="tools/call", params={"name": "hook", "arguments": {"say": "hi", **PATIENT}})
        while (reply := json.loads(server.stdout.readline())).get("id") != 1:
            assert "error" in reply
        assert reply["result"]["content"][0]["text"] == "hi None"
        server.stdin.close()
        assert server.stdout.read() == b""
    assert server.returncode == 0


def test_a_host_that_leaves_during_a_reply_is_no_error(engine):
    with started() as server:
        server.stdout.close()
        send(server, id=1, method="tools/list")
        # Time for the reply to be tried before stdin closes too. On a slow machine it is not, with the same result.
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(1)
    assert server.returncode == 0
    assert not (engine.state.path / "errors.log").exists()


def test_the_spool_is_imported_at_the_start(engine):
    capsule_id = Spools(engine.state, engine.environ).put(b"from a sandbox", series="", project=engine.project)
    assert engine.store.usage().entries == 0
    with started():
        wait_until(lambda: engine.store.usage().entries)
    assert b"".join(engine.store.chunks(capsule_id)) == b"from a sandbox"


def test_a_client_that_gave_up_on_discovery_while_the_server_started_can_still_initialize():
    version = "io.modelcontextprotocol/protocolVersion"
    envelope = {version: "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
    with subprocess.Popen([CAPSULE, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        send(server, id=1, method="server/discover", params={"_meta": envelope})
        send(server, id=2, method="initialize", params=hello)
        reply = json.loads(server.stdout.readline())
    assert (reply["id"], reply["result"]["protocolVersion"]) == (2, "2025-06-18")
