"""Calls in progress, so that all of them can be stopped when their caller goes."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from capsule_mcp.tools import Answer

_THREADS = 32
# Long enough for a child that ignores the polite signal to be killed.
_STOP_SECONDS = 3


class Running:
    """Threads are kept between calls, and their database connections with them."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS)
        self._calls: dict[Future[Answer], threading.Event] = {}

    def start(self, work: Callable[[threading.Event], Answer], stop: threading.Event) -> Future[Answer]:
        future = self._threads.submit(work, stop)
        self._calls[future] = stop
        future.add_done_callback(self._calls.pop)
        return future

    def stop_all(self) -> None:
        calls = self._calls.copy()
        for future, stop in calls.items():
            stop.set()
            future.cancel()
        wait([future for future in calls if not future.done()], _STOP_SECONDS)
