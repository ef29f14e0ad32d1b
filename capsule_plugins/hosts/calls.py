"""The two ways in for a hook: a call to the running server, and a process of its own."""

import gc
import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

import attrs

from capsule_core import Caller, Engine, PayloadError
from capsule_plugins._support.streams import reserved_stdout
from capsule_plugins.hosts import sessions, tickets
from capsule_plugins.hosts.exchange import Exchange
from capsule_plugins.hosts.fields import Fields, table, text

_USAGE = "Usage: capsule hook codex|claude\n\n  Read one of the host's hook events on stdin, and print the answer.\n"


def exchange_for(host: str, fields: Fields, engine: Engine) -> Exchange:
    if host == "claude":
        from capsule_plugins.hosts.claude.hooks import ClaudeExchange

        return ClaudeExchange(fields, engine)
    if host == "codex":
        from capsule_plugins.hosts.codex.hooks import CodexExchange

        return CodexExchange(fields, engine)
    raise PayloadError(f"{host!r} is not a host. Give codex or claude.")


def answer_warm(arguments: Fields, meta: Fields, engine: Engine, afterwards: list[Callable[[], None]]) -> str:
    """Booking is left in *afterwards*, for when the answer has gone out."""
    try:
        host, fields = text(arguments, "host"), dict(arguments)
        if fields.get("registered_by") == "plugin" and _is_installed(host, engine):
            return "{}"  # Both sets of hooks run, and a result that is reduced twice would refer to itself.
        if host == "claude":
            from capsule_plugins.hosts.claude.results import with_objects

            fields = with_objects(fields)
        elif (thread := text(meta, "threadId")) != fields.get("session_id"):
            # Codex skips a hook whose input names a missing field, as `agent_id` is outside subagents.
            fields |= {"agent_id": thread} if thread else {"session_id": ""}
        exchange = exchange_for(host, fields, engine)
        answer = json.dumps(exchange.answer())
    except Exception as error:
        engine.state.log_error("hook", error)
        return "{}"
    if time.time() * 1000 < arguments.get("deadline_ms", math.inf):
        afterwards.append(exchange.delivered)
    return answer


def answer_cold(args: list[str], engine: Engine) -> int:
    """`capsule hook`. It never exits with 2, which a host takes as an order to block."""
    if len(args) != 1 or args[0].lower() not in ("codex", "claude"):
        asked = args in (["--help"], ["-h"])
        (sys.stdout if asked else sys.stderr).write(_USAGE)
        return int(not asked)
    gc.disable()
    with reserved_stdout() as out:
        try:
            fields = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", errors="replace"))
            exchange = exchange_for(args[0].lower(), fields, engine)
            answer = exchange.answer()
        except Exception as error:
            engine.state.log_error("hook", error)
            sys.stderr.write(f"capsule hook: the event was left alone ({type(error).__name__}). See capsule doctor.\n")
            out.write(b"{}\n")
            return 0
        # Whatever this hook prints, even `{}`, Claude Code adds to its request for a summary.
        if (exchange.host, exchange.name) != ("claude", "PreCompact"):
            out.write(json.dumps(answer).encode() + b"\n")
    exchange.delivered()
    gc.freeze()  # The host waits for the exit, and a last collection would visit every module.
    return 0


def caller_of(meta: Fields, client: str, engine: Engine, *, preapproved: bool) -> Caller | None:
    """Say who is behind a call of Capsule's tools, where that agent stands, and how its host is asked."""
    if client.startswith("claude-code"):
        from capsule_plugins.hosts.claude.limits import mcp_limits
        from capsule_plugins.hosts.claude.permissions import ClaudePermissions

        call_id = text(meta, "claudecode/toolUseId")
        ticket = tickets.find(engine, call_id)
        ask = ClaudePermissions(engine, call_id, ticket, preapproved=preapproved)
        caller = Caller(host=mcp_limits(engine.environ), refusals=ask)
        if ticket:
            return attrs.evolve(caller, cwd=Path(ticket.cwd), project=Path(ticket.project), reader=ticket.reader)
        return caller
    if client.startswith("codex"):
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        from capsule_plugins.hosts.codex.limits import DEFAULT_TOKENS, most_tokens, output_limits
        from capsule_plugins.hosts.codex.permissions import SANDBOX, CodexPermissions

        folder = text(table(meta.get(SANDBOX)), "sandboxCwd")
        folder = url2pathname(urlsplit(folder).path) if folder.startswith("file:") else folder
        exchange = exchange_for("codex", {"session_id": text(meta, "sessionId"), "cwd": folder}, engine)
        ticket = tickets.find(engine, text(meta, "callId"))
        return Caller(
            cwd=exchange.cwd,
            project=Path(exchange.session.project),
            reader=ticket.reader if ticket else None,
            host=output_limits(min(DEFAULT_TOKENS, most_tokens(exchange.cwd, engine.environ))),
            refusals=CodexPermissions(meta, exchange.cwd, engine.environ, exchange.hook_on),
        )
    return None


def note_answer(meta: Fields, answer: str, engine: Engine) -> None:
    """Leave word of what a tool answered, so that the hook after it can tell whether that reached the model."""
    if ticket := tickets.find(engine, call_id := text(meta, "claudecode/toolUseId")):
        tickets.issue(engine, call_id, ticket._replace(answer=tickets.digest(engine, answer)))


def project_of_shell(engine: Engine) -> Path | None:
    """Give the project of the agent whose shell this process runs in. `None` in a person's terminal."""
    for variable in ("CODEX_SESSION_ID", "CLAUDE_CODE_SESSION_ID"):
        if session_id := engine.environ.get(variable):
            session = sessions.find(engine, session_id)
            return Path(session.project) if session else engine.project
    return None


def _is_installed(host: str, engine: Engine) -> bool:
    from capsule_plugins.hosts.configuration import own_folder
    from capsule_plugins.hosts.setup.plan import RECORD

    return (own_folder(host, engine.environ) / RECORD).exists()
