"""The two ways in for a hook: a call to the running server, and a process of its own."""

import gc
import json
import math
import sys
import time
from collections.abc import Callable

from capsule_core import Engine
from capsule_plugins.kit.hosts import Host, hosts_of
from capsule_plugins.kit.hosts.fields import Fields
from capsule_plugins.kit.streams import reserved_stdout

_USAGE = """\
Usage: capsule hook {hosts} [--lines | --project]

  Read one of the host's hook events on stdin, and print the answer.
  With --lines, do so for each line until stdin ends.
  With --project, do nothing if the user has an install of their own.
"""


def answer_warm(arguments: Fields, meta: Fields, engine: Engine, afterwards: list[Callable[[], None]]) -> str | None:
    """Answer a hook that called the server, and leave its commit in *afterwards*. `None` for an unknown host."""
    host = next((each for each in hosts_of(engine) if each.name == arguments.get("host")), None)
    if host is None:
        return None
    try:
        answer = host.answer(arguments, meta)
        reply = json.dumps(answer.reply or {})
    except Exception as error:
        engine.state.log_error("hook", error)
        return "{}"
    if time.time() * 1000 < arguments.get("deadline_ms", math.inf):
        afterwards.append(answer.commit)
    return reply


def answer_cold(args: list[str], engine: Engine) -> int:
    """Run `capsule hook HOST`. It never exits with 2, which a host takes as an order to block."""
    hosts = {host.name: host for host in hosts_of(engine)}
    if not args or args[0].lower() not in hosts or args[1:] not in ([], ["--lines"], ["--project"]):
        asked = args in (["--help"], ["-h"])
        (sys.stdout if asked else sys.stderr).write(_USAGE.format(hosts="|".join(hosts)))
        return int(not asked)
    host = hosts[args[0].lower()]
    if args[1:] == ["--project"] and _is_installed(host):
        sys.stdin.buffer.read()
        return 0
    if args[1:] == ["--lines"]:
        _answer_lines(host)
        return 0
    gc.disable()
    with reserved_stdout() as out:
        reply, commit = _answer(host, sys.stdin.buffer.read())
        out.write(reply)
    commit()
    return 0


def _is_installed(host: Host) -> bool:
    """Say whether the user's own hooks run too. A result that both reduced would refer to itself."""
    with host.engine.state.logging_errors("hook"):
        return host.installed_options() is not None or host.check_without_install() is not None
    return True


def _answer_lines(host: Host) -> None:
    with reserved_stdout() as out:
        for line in sys.stdin.buffer:
            reply, commit = _answer(host, line)
            out.write(reply or b"{}\n")
            out.flush()
            commit()


def _answer(host: Host, event: bytes) -> tuple[bytes, Callable[[], None]]:
    """Give the line for the host, and what to call once that has gone out."""
    try:
        fields = json.loads(event.decode("utf-8-sig", errors="replace"))
        answer = host.answer(fields, None)
        if time.time() * 1000 >= fields.get("deadline_ms", math.inf):
            raise TimeoutError("the answer came too late; `capsule install --hook-timeout` can allow more")
        if isinstance(answer.reply, bytes):
            return answer.reply, answer.commit
        return b"" if answer.reply is None else json.dumps(answer.reply).encode() + b"\n", answer.commit
    except Exception as error:
        host.engine.state.log_error("hook", error)
        sys.stderr.write(f"capsule hook: the event was left alone ({type(error).__name__}). See capsule doctor.\n")
        return b"{}\n", lambda: None
