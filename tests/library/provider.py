"""A scripted model on loopback, which refuses a request that breaks its provider's rules."""

import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.library import rules

FILES = 14


class Provider(HTTPServer):
    """Reads one file twice and expands the view. Then reads on until a fold, and looks up what that removed."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.refusals, self.script = [], [], self.play()
        next(self.script)

    def play(self):
        yield
        yield "read_file", {"path": "f0.py"}
        texts = yield "read_file", {"path": "f0.py"}
        assert "shown earlier" in texts[-1], "the second read came whole"
        payload = {"capsule_id": re.search(r"cap_\w+", texts[-1])[0], "start_line": 7, "end_line": 7}
        texts = yield "capsule_read", {"action": "expand", "payload": payload}
        assert "price_7" in texts[-1], texts[-1]
        for number in range(1, FILES):
            texts = yield "read_file", {"path": f"f{number}.py"}
            if texts[0].startswith("[Capsule folded"):
                break
        assert "price_9" not in texts[0], "nothing was folded"
        payload = {"capsule_id": re.search(r"cap_\w+", texts[0])[0], "pattern": "total_f1_9 "}
        texts = yield "capsule_read", {"action": "history", "payload": payload}
        assert "price_9" in texts[-1], texts[-1]
        yield None

    def answer(self, api, body):
        messages = body["input" if api == "responses" else "messages"]
        rules.check(api, messages)
        assert "capsule_read" in json.dumps(body["tools"])
        outputs = rules.outputs_in(messages)
        call = self.script.send([each if isinstance(each, str) else each[0]["text"] for each in outputs])
        self.requests.append(messages)
        said = rules.response(api, messages, len(self.requests), [call] if call else [], "Next." if call else "Found.")
        tokens = len(json.dumps(body)) // 3
        common = {"id": f"r{len(self.requests)}", "model": body["model"]}
        usage = {"input_tokens": tokens, "output_tokens": 9, "total_tokens": tokens + 9}
        if api == "anthropic":
            reason = "tool_use" if call else "end_turn"
            return {**common, **said[0], "type": "message", "stop_reason": reason, "usage": usage}
        if api == "chat":
            choice = {"index": 0, "message": said[0], "finish_reason": "tool_calls" if call else "stop"}
            usage = {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9}
            return {**common, "object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        return {**common, "object": "response", "created_at": 1, "status": "completed", "output": said, "usage": usage}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        api = "anthropic" if "/messages" in self.path else "chat" if "/chat" in self.path else "responses"
        try:
            status, answer = (
                200,
                self.server.answer(api, json.loads(self.rfile.read(int(self.headers["Content-Length"])))),
            )
        except AssertionError as error:
            self.server.refusals.append(str(error))
            status, answer = 400, {"type": "error", "error": {"type": "invalid_request_error", "message": str(error)}}
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
