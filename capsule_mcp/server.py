"""The stdio server."""

import asyncio
import contextlib
import functools
import json
import os
import signal
import sys
import threading
from collections.abc import Iterable
from typing import Any, NoReturn

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.stdio import stdio_server

from capsule_core import Effect, Engine, __version__
from capsule_core.hookspecs import McpClient
from capsule_core.plugin import CacheSettings, SettingsError
from capsule_mcp import tools
from capsule_mcp.hooks import Hooks
from capsule_mcp.running import Running
from capsule_mcp.tools import Answer, Call
from capsule_mcp.wording import wording_for
from capsule_mcp.worker import Worker

_SWITCH_SECONDS = 0.001
"""How long a busy action's thread may keep a hook's waiting."""
_QUEUED_SECONDS = 0.25
"""Time for a message that is already in the pipe to be read."""


class _Server(Server[Any]):
    """Declares the *experimental* capabilities in both kinds of handshake."""

    experimental: Iterable[str] = ()

    def get_capabilities(self, *args: Any, **options: Any) -> types.ServerCapabilities:
        declared: dict[str, dict[str, Any]] = {name: {} for name in self.experimental}
        return super().get_capabilities(*args, **options).model_copy(update={"experimental": declared})


class CapsuleServer:
    """Answers on the event loop only what takes no time. All else goes to a thread or to the worker."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._actions = Running()
        self._hooks = Hooks(engine)
        self._worker = Worker(engine)
        self._clients: list[McpClient] = engine.plugins.gather("capsule_mcp_clients", engine=engine)
        self._charged = False
        # Now, since a client that gives up on a slow handshake cannot begin another.
        self._offered: list[str] = []
        for name, action in engine.actions.items():
            with engine.state.logging_errors(f"action {name}"):
                self._offered += [name] if action.is_available() else []

    async def serve(self) -> NoReturn:
        server = _Server(
            "capsule",
            version=__version__,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.experimental = [name for client in self._clients for name in client.capabilities]
        server.middleware.append(self._instruct)
        sys.setswitchinterval(_SWITCH_SECONDS)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self._exit())
        try:
            async with stdio_server() as (incoming, outgoing):
                sys.stdout = sys.stderr
                self._hooks.warm_up()
                sender, messages = anyio.create_memory_object_stream[Any]()
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(_relay, incoming, sender)
                    await server.run(messages, outgoing, server.create_initialization_options())
        except* (BrokenPipeError, ConnectionResetError):
            pass  # The host left while a reply was on its way.
        except* Exception as errors:
            for error in _leaves(errors):
                self._engine.state.log_error("server", error)
            self._exit(1)
        self._exit()

    def _exit(self, status: int = 0) -> NoReturn:
        """End every child, and leave without waiting for a thread that may never return."""
        self._worker.close()
        self._actions.stop_all()
        self._hooks.finish()
        os._exit(status)

    def _client_named(self, name: str) -> McpClient | None:
        matching = [client for client in self._clients if name.startswith(client.prefix)]
        return max(matching, key=lambda client: len(client.prefix), default=None)

    async def _instruct(self, ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
        """Add this client's instructions to either kind of handshake."""
        result = await call_next(ctx)
        if ctx.method not in ("initialize", "server/discover") or not isinstance(result, dict):
            return result
        name = (ctx.params or {})["clientInfo"]["name"] if ctx.method == "initialize" else _name(ctx)
        instructions = wording_for(self._client_named(name), self._offered).instructions
        return {**result, "instructions": instructions} if instructions else result

    async def _list_tools(self, context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        call = _call(context, "", {})
        client = self._client_named(call.client)
        words = wording_for(client, self._offered)
        listed = tools.listing(words)
        if not self._charged:
            self._charged = True
            own_words = words.instructions + json.dumps(listed, separators=(",", ":"))
            cost = (client and client.standing_tokens) or own_words
            asyncio.get_running_loop().run_in_executor(None, self._charge_schemas, call, cost)
        listed += [tools.HOOK_TOOL] if client and client.lists_hook_tool else []
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in listed])

    def _charge_schemas(self, call: Call, cost: str | int) -> None:
        caller = tools.identify(call, self._engine)
        self._engine.charge(cost, reason="tool schemas", cwd=caller.cwd, project=caller.project, host=caller.host.name)

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call, stop = _call(context, params.name, params.arguments or {}), threading.Event()
        try:
            if call.tool == tools.HOOK_TOOL["name"]:
                answer = await self._hooks.answer(call)
            else:
                answer = await asyncio.wrap_future(self._actions.start(functools.partial(self._act, call), stop))
        except asyncio.CancelledError:
            stop.set()
            raise
        text = answer.text.encode(errors="replace").decode()
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=answer.is_error)

    def _act(self, call: Call, cancelled: threading.Event) -> Answer:
        self._hooks.finish()
        action = self._engine.actions.get(call.action)
        if action and (action.heavy or Effect.EXECUTE in action.effects):
            with contextlib.suppress(SettingsError, OSError):
                if self._engine.settings(CacheSettings).backend != "memory":
                    return self._worker.answer(call, cancelled)
        return tools.answer(call, self._engine, cancelled)


async def _relay(incoming: Any, sender: MemoryObjectSendStream[Any]) -> None:
    """Pass the client's messages on, but for a `server/discover` on which it gave up while the server was starting.

    The first request fixes the protocol's version, so the `initialize` that follows would be refused.
    """

    def method_of(item: object) -> object:
        return getattr(getattr(item, "message", None), "method", None)

    async with sender:
        waiting = []
        with anyio.CancelScope() as scope:
            async for item in incoming:
                waiting.append(item)
                if method_of(waiting[0]) != "server/discover" or method_of(item) == "initialize":
                    break
                scope.deadline = anyio.current_time() + _QUEUED_SECONDS
        for item in waiting[-1:] if waiting and method_of(waiting[-1]) == "initialize" else waiting:
            await sender.send(item)
        async for item in incoming:
            await sender.send(item)


def _leaves(error: BaseException) -> list[BaseException]:
    """Task groups wrap an error once each, and only the innermost tells what happened."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in _leaves(each)]
    return [error]


def _call(context: ServerRequestContext[Any], tool: str, arguments: dict[str, Any]) -> Call:
    return Call(tool, arguments, dict((context.params or {}).get("_meta") or {}), _name(context))


def _name(context: ServerRequestContext[Any]) -> str:
    client = context.session.client_params
    return client.client_info.name if client else "unknown"
