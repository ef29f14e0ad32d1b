"""Answer the hosts' hooks within a deadline. Hosts take an error result for no answer, and send the original."""

import asyncio
import collections
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from capsule_core import Engine
from capsule_mcp.tools import Answer, Call

_THREADS = 32
_SENDING_SECONDS = 0.005
"""Time for an answer to leave before other work competes with it for the interpreter."""
_USUAL_TIMEOUT_SECONDS = 10
_SHARE_FOR_ANSWER = 0.8
"""Of the host's time-out. An answer that the host no longer takes must not be booked as shown."""
_SHARE_FOR_EARLIER_WORK = 0.1

_Work = Callable[[], None]


class Hooks:
    """They have threads of their own, so that no number of actions can keep one waiting."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads = ThreadPoolExecutor(_THREADS)
        self._left: collections.deque[_Work] = collections.deque()
        self._finishing = threading.Lock()
        self._timeout: float = _USUAL_TIMEOUT_SECONDS

    def warm_up(self) -> None:
        def load() -> None:
            self._engine.import_spool()
            self._engine.profiles  # noqa: B018

        self._threads.submit(load)

    async def answer(self, call: Call) -> Answer:
        """A hook says how long its host waits, in `timeout_seconds`."""
        self._timeout = float(call.arguments.get("timeout_seconds", _USUAL_TIMEOUT_SECONDS))
        deadline = self._timeout * _SHARE_FOR_ANSWER
        afterwards: list[_Work] = []
        future = self._threads.submit(self._ask_plugins, call, afterwards)
        try:
            answer = await asyncio.wait_for(asyncio.wrap_future(future), deadline)
        except TimeoutError:
            cause = f"no answer within {deadline:g} seconds; `capsule install --hook-timeout` can allow more"
            self._engine.state.log_error("hook", TimeoutError(cause))
            return Answer("Capsule's hook timed out.", is_error=True)
        if afterwards and answer and not answer.is_error:
            self._left.extend(afterwards)
            asyncio.get_running_loop().call_later(_SENDING_SECONDS, self._threads.submit, self.finish)
        return answer or Answer("No plugin knows this hook.", is_error=True)

    def finish(self) -> None:
        """Do the work that answered hooks have left, in order. If another thread is at it, wait, but not for long."""
        if not self._finishing.acquire(timeout=self._timeout * _SHARE_FOR_EARLIER_WORK):
            return
        while self._left:
            try:
                self._left.popleft()()
            except (Exception, SystemExit) as error:
                self._engine.state.log_error("hook", error)
        self._finishing.release()

    def _ask_plugins(self, call: Call, afterwards: list[_Work]) -> Answer | None:
        self.finish()
        engine = self._engine
        try:
            text = engine.plugins.hook.capsule_host_call(
                arguments=call.arguments, meta=call.meta, engine=engine, afterwards=afterwards
            )
        except (Exception, SystemExit) as error:
            engine.state.log_error("hook", error)
            return Answer("Capsule's hook failed.", is_error=True)
        return None if text is None else Answer(text)
