"""A model that follows a script, on loopback. It speaks the APIs of OpenAI, Anthropic and Google.

    with ScriptedModel([Shell("ls"), Say("Done.")]) as model:
        ...  # Point an agent at model.url.
    model.results  # What the agent sent back for each call.

A step is one reply. It may also be a function that takes the results so far and gives a step.
"""

import json
import socket
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DIRECT_MODEL = "gpt-5.5"
CODE_MODE_MODEL = "gpt-6.1-sol"
_LONGEST_YIELD_MS = 30_000
"""Codex is asked to wait as long as it can, or a slow machine would get a first part of the result."""
_ASKS_FOR_SUMMARY = ("CONTEXT CHECKPOINT COMPACTION", "create a detailed summary of")


@dataclass(kw_only=True)
class Step:
    input_tokens: int = 100
    """The usage to report. A large figure makes the host compact."""
    cached_tokens: int = 0
    """Of the input."""
    reasoning_tokens: int = 0

    @property
    def output_tokens(self):
        return 10 + self.reasoning_tokens


@dataclass
class Say(Step):
    """Ends the turn."""

    text: str


@dataclass
class Tool(Step):
    """Calls any tool. Text as *arguments* makes it one of Codex's free-form tools."""

    name: str
    arguments: dict | str
    namespace: str | None = None


@dataclass
class Cell(Step):
    """Runs JavaScript in Codex's code mode."""

    source: str


@dataclass
class Shell(Step):
    """Runs a command in the way that is usual for the host and model."""

    command: str
    options: dict = field(default_factory=dict)


@dataclass
class Search(Step):
    """Searches the deferred tools of Claude Code, or of Codex in direct mode."""

    query: str


@dataclass
class Until:
    """Plays *step* again and again, until *met* is true of the latest result's text. That may be at once."""

    met: Callable[[str], object]
    step: object


@dataclass
class Result:
    """A tool result as the model first received it."""

    text: str
    is_error: bool = False


class ScriptedModel:
    """Plays *steps*. A conversation whose prompt holds a key of *subagents* plays that key's steps."""

    def __init__(self, steps, subagents=None):
        self.requests = []
        self._results = {}
        self._issued = []
        self._main = self._unrolled(steps)
        self._subagents = {word: self._unrolled(script) for word, script in (subagents or {}).items()}
        self._lock = threading.Lock()
        self._servers = []
        self.port = self.serve(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    @property
    def results(self):
        """The results of this script's calls, in the order in which the calls were made."""
        return [self._results[call_id] for call_id in self._issued if call_id in self._results]

    def serve(self, listener):
        """Also answer on a listening socket, which may belong to another network namespace."""
        server = ThreadingHTTPServer(listener.getsockname(), _Handler, bind_and_activate=False)
        server.socket.close()
        server.socket, server.model = listener, self
        self._servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return listener.getsockname()[1]

    def answer(self, request, stream):
        with self._lock:
            self.requests.append(request)
            prompts = self._take_in(request)
            step, call_id = self._next_step(request, prompts), f"call_{uuid.uuid4().hex[:12]}"
            self._issued.append(call_id)
        return stream(step, call_id, request.get("model"))

    def _unrolled(self, steps):
        for step in steps:
            if isinstance(step, Until):
                while not step.met(self.results[-1].text):
                    yield step.step
            else:
                yield step

    def _take_in(self, request):
        prompts = []
        for item in request.get("messages") or request.get("input") or _messages_of(request.get("contents", [])):
            if item.get("role") == "tool":
                self._results.setdefault(item["tool_call_id"], Result(_flatten(item["content"])))
            elif item.get("type", "").endswith("_output"):
                self._results.setdefault(
                    item["call_id"], Result(_flatten(item.get("output") or item.get("tools") or ""))
                )
            elif item.get("role") == "user" or item.get("type") == "agent_message":
                for part in _parts(item["content"]):
                    if part.get("type") == "tool_result":
                        result = Result(_flatten(part.get("content") or ""), bool(part.get("is_error")))
                        self._results.setdefault(part["tool_use_id"], result)
                    else:
                        prompts.append(_flatten([part]))
        return prompts

    def _next_step(self, request, prompts):
        if prompts and any(words in prompts[-1] for words in _ASKS_FOR_SUMMARY):
            return Say("<summary>The work so far.</summary>")
        if "input" not in request and not request.get("tools"):
            return Say("A side request, such as for a title.")
        scripts = (steps for word, steps in self._subagents.items() if any(word in each for each in prompts))
        step = next(next(scripts, self._main), Say("Done."))
        return step(self.results) if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        api = next((each for end, each in _STREAMS.items() if self.path.partition("?")[0].endswith(end)), None)
        if not api:
            self.send_error(404)
            return
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in self.server.model.answer(json.loads(body), api)
        )
        stream += "data: [DONE]\n\n" if api is _chat_stream else ""
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(stream.encode())

    def log_message(self, *_):
        """Keep test output clean."""


def _parts(content):
    return [{"text": content}] if isinstance(content, str) else content


def _flatten(content):
    return "\n".join(part["text"] if "text" in part else json.dumps(part) for part in _parts(content))


def _messages_stream(step, call_id, model):
    usage = {
        "input_tokens": step.input_tokens - step.cached_tokens,
        "cache_read_input_tokens": step.cached_tokens,
        "output_tokens": step.output_tokens,
        "output_tokens_details": {"thinking_tokens": step.reasoning_tokens},
    }
    if isinstance(step, Shell):
        step = Tool("Bash", {"command": step.command, **step.options})
    if isinstance(step, Search):
        step = Tool("ToolSearch", {"query": step.query})
    if isinstance(step, Tool):
        block = {"type": "tool_use", "id": call_id, "name": step.name, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}, "tool_use"
    else:
        block, delta, stop = (
            {"type": "text", "text": ""},
            {"type": "text_delta", "text": step.text},
            "end_turn",
        )
    opening = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": model, "content": []}
    return [
        {"type": "message_start", "message": {**opening, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses_stream(step, call_id, model):
    usage = {
        "input_tokens": step.input_tokens,
        "input_tokens_details": {"cached_tokens": step.cached_tokens},
        "output_tokens": step.output_tokens,
        "output_tokens_details": {"reasoning_tokens": step.reasoning_tokens},
        "total_tokens": step.input_tokens + step.output_tokens,
    }
    response = {"id": f"resp_{call_id}"}
    item = _response_item(step, call_id, model)
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {**response, "status": "completed", "usage": usage}},
    ]


def _response_item(step, call_id, model):
    if isinstance(step, Shell):
        arguments = {"cmd": step.command, "yield_time_ms": _LONGEST_YIELD_MS, **step.options}
        cell = Cell(f"text(await tools.exec_command({json.dumps(arguments)}))")
        step = Tool("exec_command", arguments) if model == DIRECT_MODEL else cell
    if isinstance(step, Search):
        call = {"call_id": call_id, "execution": "client", "arguments": {"query": step.query}}
        return {**call, "type": "tool_search_call"}
    if isinstance(step, Cell):
        step = Tool("exec", step.source)
    if isinstance(step, Say):
        return {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": step.text}],
        }
    call = {"call_id": call_id, "name": step.name, "namespace": step.namespace}
    if isinstance(step.arguments, str):
        return {**call, "type": "custom_tool_call", "input": step.arguments}
    return {**call, "type": "function_call", "arguments": json.dumps(step.arguments)}


def _chat_stream(step, call_id, model):
    usage = {
        "prompt_tokens": step.input_tokens,
        "prompt_tokens_details": {"cached_tokens": step.cached_tokens},
        "completion_tokens": step.output_tokens,
        "total_tokens": step.input_tokens + step.output_tokens,
    }
    if isinstance(step, Shell):
        step = Tool("bash", {"command": step.command, "description": "Run it", **step.options})
    if isinstance(step, Tool):
        function = {"name": step.name, "arguments": json.dumps(step.arguments)}
        delta = {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
    else:
        delta = {"content": step.text}
    head = {"id": f"chat_{call_id}", "object": "chat.completion.chunk", "created": 1, "model": model}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if "tool_calls" in delta else "stop"}
    return [
        {**head, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
        {**head, "choices": [ending], "usage": usage},
    ]


def _gemini_stream(step, call_id, _model):
    usage = {
        "promptTokenCount": step.input_tokens,
        "cachedContentTokenCount": step.cached_tokens,
        "candidatesTokenCount": step.output_tokens,
        "totalTokenCount": step.input_tokens + step.output_tokens,
    }
    if isinstance(step, Shell):
        step = Tool("run_shell_command", {"command": step.command, **step.options})
    if isinstance(step, Tool):
        part = {"functionCall": {"id": call_id, "name": step.name, "args": step.arguments}, "thoughtSignature": "c2ln"}
    else:
        part = {"text": step.text}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": usage}]


def _messages_of(contents):
    """Give Gemini's turns as chat messages. The host may put the tool's name in front of a call's id."""
    for turn in contents:
        for part in turn["parts"]:
            if result := part.get("functionResponse"):
                text = result["response"].get("output") or result["response"].get("error", "")
                yield {"role": "tool", "tool_call_id": "call_" + result["id"].rpartition("call_")[2], "content": text}
            elif "text" in part:
                yield {"role": turn["role"], "content": part["text"]}


_STREAMS = {
    "/messages": _messages_stream,
    "/responses": _responses_stream,
    "/chat/completions": _chat_stream,
    ":streamGenerateContent": _gemini_stream,
}
