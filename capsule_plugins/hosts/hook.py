"""The two ways in for a hook: a call to the running server, and a process of its own."""

import gc
import json
import math
import sys
import time
from collections.abc import Callable

from capsule_core import Engine
from capsule_plugins._support.streams import reserved_stdout
from capsule_plugins.kit.hosts import hosts_of
from capsule_plugins.kit.hosts.fields import Fields

_USAGE = "Usage: capsule hook {hosts}\n\n  Read one of the host's hook events on stdin, and print the answer.\n"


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
    if len(args) != 1 or args[0].lower() not in hosts:
        asked = args in (["--help"], ["-h"])
        (sys.stdout if asked else sys.stderr).write(_USAGE.format(hosts="|".join(hosts)))
        return int(not asked)
    gc.disable()
    with reserved_stdout() as out:
        try:
            fields = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", errors="replace"))
            answer = hosts[args[0].lower()].answer(fields, None)
            reply = b"" if answer.reply is None else json.dumps(answer.reply).encode() + b"\n"
        except Exception as error:
            engine.state.log_error("hook", error)
            sys.stderr.write(f"capsule hook: the event was left alone ({type(error).__name__}). See capsule doctor.\n")
            out.write(b"{}\n")
            return 0
        out.write(reply)
    answer.commit()
    gc.freeze()  # The host waits for the exit, and a last collection would visit every module.
    return 0
