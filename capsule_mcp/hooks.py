"""Answer the hosts' hooks within a deadline. Hosts take an error result for no answer, and send the original."""

import asyncio
import collections
import functools
import threading
from collections.abc import Callable

from capsule_core import Engine, SettingsError
from capsule_mcp.running import Running
from capsule_mcp.settings import McpSettings
from capsule_mcp.tools import Answer, Call

_SENDING_SECONDS = 0.005
"""Time for an answer to leave before other work competes with it for the interpreter."""
_PATIENCE_SECONDS = 1

_Work = Callable[[], None]


class Hooks:
    """They have threads of their own, so that no number of actions can keep one waiting."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._running: Running[Answer | None] = Running()
        self._left: collections.deque[_Work] = collections.deque()
        self._finishing = threading.Lock()

    def warm_up(self) -> None:
        def load(_: threading.Event) -> None:
            self._engine.import_spool()
            self._engine.profiles  # noqa: B018

        self._running.start(load, threading.Event())

    async def answer(self, call: Call, expired: threading.Event) -> Answer:
        try:
            deadline_ms = self._engine.settings(McpSettings).hook_deadline_ms
        except SettingsError:
            deadline_ms = McpSettings().hook_deadline_ms
        afterwards: list[_Work] = []
        future = self._running.start(functools.partial(self._ask_plugins, call, afterwards), expired)
        try:
            answer = await asyncio.wait_for(asyncio.wrap_future(future), deadline_ms / 1000)
        except TimeoutError:
            expired.set()
            self._engine.state.log_error("hook", TimeoutError(f"no answer within {deadline_ms} ms"))
            return Answer("Capsule's hook timed out.", is_error=True)
        if afterwards and answer and not answer.is_error:
            self._left.extend(afterwards)
            finish = functools.partial(self._running.start, lambda _: self.finish(), threading.Event())
            asyncio.get_running_loop().call_later(_SENDING_SECONDS, finish)
        return answer or Answer("No plugin knows this hook.", is_error=True)

    def finish(self) -> None:
        """Do the work that answered hooks have left, in order. If another thread is at it, wait, but not for long."""
        if not self._finishing.acquire(timeout=_PATIENCE_SECONDS):
            return
        while self._left:
            try:
                self._left.popleft()()
            except (Exception, SystemExit) as error:
                self._engine.state.log_error("hook", error)
        self._finishing.release()

    def _ask_plugins(self, call: Call, afterwards: list[_Work], expired: threading.Event) -> Answer | None:
        self.finish()
        engine = self._engine
        try:
            text = engine.plugins.hook.capsule_host_call(
                arguments=call.arguments, meta=call.meta, engine=engine, expired=expired, afterwards=afterwards
            )
        except (Exception, SystemExit) as error:
            expired.set()
            engine.state.log_error("hook", error)
            return Answer("Capsule's hook failed.", is_error=True)
        return None if text is None else Answer(text)
