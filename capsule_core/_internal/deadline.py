"""Run an installed third-party plugin so that a hook never waits long for it.

Its code runs in a thread that can be left behind. While one such call is overdue the plugin is
skipped, so a plugin that hangs costs a server one wait and one thread.
"""

import contextlib
import copy
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from capsule_core._internal.selection import Profile

DEADLINE_SECONDS = 5
# The hooks on the way of a tool's output. `capsule_read_denied` is not among them: skipping it would allow the read.
_TIMED_HOOKS = frozenset(
    f"capsule_{name}"
    for name in (
        "actions budget commands count_tokens event filter gate host_caller maintain profiles receipt rules settings "
        "state_areas store test_outcome unclaimed_ids view_limit"
    ).split()
)


class _StandIn:
    def __init__(self, hooks: dict[str, object]) -> None:
        vars(self).update(hooks)


class Deadline:
    """Times the calls of one plugin."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._overdue: threading.Thread | None = None

    def stand_in(self, plugin: object) -> object:
        """Give an object to register in place of *plugin*, with the same hooks under the deadline."""
        hooks = {}
        for name in dir(plugin):
            if isinstance(options := getattr(function := getattr(plugin, name), "capsule_impl", None), dict):
                hook = options.get("specname") or name
                is_timed = hook in _TIMED_HOOKS and not (options.get("wrapper") or options.get("hookwrapper"))
                hooks[name] = self._timed_hook(function, hook) if is_timed else function
        return _StandIn(hooks)

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Give the function's answer, or raise `TimeoutError`. While an earlier call is overdue, give `None`."""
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
            thread.join(DEADLINE_SECONDS)
        if answers:
            return answers[0]
        if errors:
            # An exit or an interrupt raised in that thread is the plugin's fault, and not the user's wish.
            raise errors[0] if isinstance(errors[0], Exception) else RuntimeError(repr(errors[0]))
        self._overdue = thread
        raise TimeoutError(f"the plugin {self._name} gave no answer within {DEADLINE_SECONDS} seconds")

    def _timed_hook(self, function: Callable[..., Any], hook: str) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*arguments: object) -> Any:
            answer = self.call(function, *arguments)
            return (
                list(map(self._timed_rule, answer or ())) if hook in ("capsule_profiles", "capsule_rules") else answer
            )

        return timed

    def _timed_rule(self, rule: Any) -> Any:
        def timed(function: Callable[..., Any]) -> Callable[..., Any]:
            return functools.partial(self.call, function)

        if isinstance(rule, Profile):
            return rule._replace(select=timed(rule.select), on_request=rule.on_request and timed(rule.on_request))
        rule = copy.copy(rule)
        rule.when, rule.apply = timed(rule.when), timed(rule.apply)
        return rule


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Send all prints to stderr, also those of a child process or C library, which bypass `sys.stdout`."""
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
