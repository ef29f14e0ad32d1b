"""Run an installed third-party plugin so that a hook never waits long for it.

Its code runs in a thread that can be left behind. While one such call is overdue the plugin is
skipped, so a plugin that hangs costs a server one wait and one thread.
"""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pluggy

PATIENCE_SECONDS = 5
# The hooks on the way of a tool's output. `capsule_read_denied` is not among them: skipping it would allow the read.
_TIMED_HOOKS = frozenset(
    f"capsule_{name}"
    for name in (
        "actions budget commands count_tokens event filter gate host_caller maintain profiles receipt settings store "
        "test_outcome view_limit"
    ).split()
)


class Guard:
    """Watches over one plugin."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._overdue: threading.Thread | None = None

    def load(self, importer: Callable[[], object]) -> object:
        return self._call(importer)

    def watch(self, plugin: object, hooks: Iterable[pluggy.HookCaller]) -> None:
        for hook in hooks:
            for each in hook.get_hookimpls():
                if each.plugin is plugin and hook.name in _TIMED_HOOKS and not (each.wrapper or each.hookwrapper):
                    call = self._profiles if hook.name == "capsule_profiles" else self._call
                    each.function = functools.partial(call, each.function)  # type: ignore[misc]

    def _profiles(self, function: Callable[..., Any], *arguments: object) -> list[Any]:
        return [
            profile._replace(
                select=functools.partial(self._call, profile.select),
                on_request=profile.on_request and functools.partial(self._call, profile.on_request),
            )
            for profile in self._call(function, *arguments) or ()
        ]

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        if self._overdue and self._overdue.is_alive():
            return None
        answers: list[Any] = []
        errors: list[BaseException] = []

        def work() -> None:
            try:
                answer = function(*arguments)
                answers.append(list(answer) if isinstance(answer, Iterator) else answer)
            except BaseException as error:
                errors.append(error)

        thread = threading.Thread(target=work, name=f"capsule plugin {self._name}", daemon=True)
        with _stdout_to_stderr():
            thread.start()
            thread.join(PATIENCE_SECONDS)
        if answers:
            return answers[0]
        if errors:
            # An exit or an interrupt raised in that thread is the plugin's fault, and not the user's wish.
            raise errors[0] if isinstance(errors[0], Exception) else RuntimeError(repr(errors[0]))
        self._overdue = thread
        raise TimeoutError(f"the plugin {self._name} gave no answer within {PATIENCE_SECONDS} seconds")


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """A plugin's child process or C library prints past `sys.stdout`, into a hook's answer or a command's output."""
    if threading.active_count() > 1:
        # Another thread may be writing there. The server, which has threads, keeps stdout to itself.
        yield
        return
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        with contextlib.suppress(OSError):  # A process may have been started without these streams.
            stack.callback(os.close, stdout := os.dup(1))
            stack.callback(os.dup2, stdout, 1)
            os.dup2(2, 1)
        yield
