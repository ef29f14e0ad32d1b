"""Answer the sessions benchmark's protocol through `Engine.compact`: one event a line, and an answer to each.

python bench/sessions_library.py

Claude Code's sessions take the form of Anthropic's Messages API, and Codex's that of OpenAI's Responses API.
The tool's definition is not in the answers: give it as `--overhead`.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from capsule_core import Engine, MemoryStore
from tests.plugins.hosts.replay import host_call

# The kinds of note that the hooks fold too. A program knows which of its messages these are.
NOTES = (
    *(f'{{"type": "{kind}"' for kind in ("task_reminder", "todo_reminder", "edited_text_file", "diagnostics")),
    *("<task-notification>", "<local-command-stdout>", "<bash-stdout>"),
)


def flatten(value):
    if isinstance(value, (dict, list)):
        return "\n".join(map(flatten, value.values() if isinstance(value, dict) else value))
    return "" if value is None else str(value)


class Session:
    """The protocol asks for a result's view before its request. So a second engine, which never folds,
    is given each result as it comes, and the run ends if the request then holds another view."""

    def __init__(self, opening, variables):
        self.opening, self.is_anthropic = opening, opening["host"] == "claude"
        self.environ = {"CAPSULE_PRICES_CACHE_WRITE": str(opening["write_price"]), **variables}
        self.engine = Engine(store=MemoryStore(), environ=self.environ)
        self.ahead = Engine(store=MemoryStore(), environ={"CAPSULE_HISTORY_FOLD": "0"})
        self.calls, self.now = {}, 0.0
        self.start_again()

    def start_again(self):
        self.messages, self.early, self.waiting, self.said, self.usage = [], [], [], {}, None

    def __call__(self, event):
        if event["kind"] == "request":
            return self.request(event)
        if event["kind"] == "compact":
            self.start_again()
        elif event["kind"] != "session":
            self.waiting.append(event)
        if event["kind"] != "call":
            return {}
        self.calls[f"call_{event['index']}"] = event
        self.early += self.response([event])
        ((_, text),) = self.results_in(self.ahead.compact(self.early)[-1:])
        event["sent"] = text
        return {"shown": text.removeprefix(self.status(event))}

    def status(self, event):
        return f"Exit code {event['exit_code']}\n" * bool(event["exit_code"] and event["tool"] == "shell")

    def response(self, events):
        """Give one response, and its results."""
        said, results = [], []
        for event in events:
            if event["kind"] == "reply":
                block = {"type": "text", "text": event["text"]}
                said.append(block if self.is_anthropic else {"role": "assistant", "content": event["text"]})
                self.said[id(said[-1])] = event["index"], said[-1]
                continue
            call_id, output = f"call_{event['index']}", self.status(event) + event["output"]
            name, given = host_call(self.opening["host"], event["tool"].replace("poll", "other"), event["input"])
            if self.is_anthropic:
                said.append({"type": "tool_use", "id": call_id, "name": name, "input": given})
                failed = bool(event["exit_code"])
                results.append({"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": failed})
            else:
                said.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(given)})
                results.append({"type": "function_call_output", "call_id": call_id, "output": output})
        if not self.is_anthropic:
            return said + results
        return [{"role": role, "content": each} for role, each in (("assistant", said), ("user", results)) if each]

    def parts_of(self, messages):
        for message in messages:
            yield from message["content"] if isinstance(message.get("content"), list) else [message]

    def results_in(self, messages):
        for part in self.parts_of(messages):
            if part.get("type") in ("tool_result", "function_call_output"):
                yield part.get("tool_use_id") or part["call_id"], part.get("content", part.get("output"))

    def request(self, request):
        spoken = [event for event in self.waiting if event["kind"] in ("reply", "call")]
        self.messages += self.response(spoken)
        for event in self.waiting:
            if event["kind"] in ("prompt", "note"):
                self.messages.append({"role": "user", "content": event["text"]})
                self.said[id(self.messages[-1])] = event["index"], self.messages[-1]
        self.waiting, self.now = [], self.now + request["idle_seconds"]
        self.environ["CAPSULE_PRICES_CACHE_READ"] = str(request["read_price"])
        facts = {"model": self.opening["model"], "long_cache": self.opening["cache_seconds"] > 300}
        facts["is_note"] = lambda text: text.startswith(NOTES)
        sent = self.engine.compact(self.messages, usage=self.usage, now=self.now, **facts)
        self.usage = {"input_tokens": request["context"]}
        if not sent.notice:
            if any(self.calls[each]["sent"] != text for each, text in self.results_in(sent) if each in self.calls):
                raise SystemExit(f"request {request['index']} holds a view that the scorer was not told of")
            return {}
        history, self.early = [self.said[id(part)][0] for part in self.parts_of(sent) if id(part) in self.said], []
        for call_id, text in self.results_in(sent):
            if not (event := self.calls.get(call_id)):
                history.append(text)
                continue
            self.early += self.response([event])
            is_same, event["sent"] = event["sent"] == text and not event.get("is_rewritten"), text
            event["is_rewritten"] = not is_same
            # The scorer takes an unread result as lost unless its first view stays, so that is paid for too.
            history += [event["index"]] if event in spoken and not is_same else []
            history.append(event["index"] if is_same else f"{flatten(event['input'])}\n{text}")
        return {"history": history}


def main():
    session = None
    for event in map(json.loads, sys.stdin.buffer):
        session = session or Session(event, {})
        print(json.dumps(session(event)), flush=True)


if __name__ == "__main__":
    main()
