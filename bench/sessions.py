"""Answer the sessions benchmark's protocol through the hooks' own code: one event a line, and an answer to each.

python bench/sessions.py [--defaults] [--no-paying-folds]

Codex's `--fold` is on, unless `--defaults` is given. This file stands in for the hosts alone:
it keeps the conversation in their forms, and folds only when and how they can.
All that Capsule tells the model is in the answers, but for `STANDING_TOKENS`: give those as `--overhead`.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from capsule_core import Engine
from capsule_plugins.hosts.codex.config import CodexSettings
from capsule_plugins.hosts.hook import answer_warm
from tests.plugins.hosts.replay import Replay, host_call

CODEX_FOLD = "BENCH_CODEX_FOLD"
"""Among a session's variables, it stands for `capsule install codex --fold`."""
# How Claude Code words the attachments that the recordings hold as JSON. Any other keeps the row that it is on.
WORDING = {
    "task_reminder": "The task tools haven't been used recently.",
    "todo_reminder": "The TodoWrite tool hasn't been used recently.",
    "edited_text_file": "Note: a file was modified, either by the user or by a linter.",
    "diagnostics": "<new-diagnostics>",
}


class Session:
    """One recorded conversation. Call it with each event."""

    def __init__(self, opening, folder, variables):
        self.opening, self.folder, self.now = opening, Path(folder), 0.0
        self.environ = {"HOME": str(folder), "CAPSULE_PRICES_CACHE_WRITE": str(opening["write_price"]), **variables}
        self.engine = Engine(self.folder / "state", environ=self.environ, clock=lambda: self.now)
        self.replay = Replay(self.engine, opening["host"], cwd=Path(opening["cwd"]))
        self.unsaid, self.waiting, self.requests = [], [], None

    def __call__(self, event):
        self.now = event.get("time") or self.now
        if event["kind"] == "request":
            self.environ["CAPSULE_PRICES_CACHE_READ"] = str(event["read_price"])
            self.take_in()
            history = self.fold(event)
            self.requests = 1 if history else self.requests and self.requests + 1
            return {"history": history} if history else {}
        if event["kind"] == "compact":
            self.waiting, self.requests = [], 1
            self.start_again()
            self.unsaid.append(self.after_compaction())
        elif event["kind"] == "call":
            self.waiting.append(event := {**event, "shown": self.show(event)})
            return {"shown": event["shown"]}
        elif event["kind"] != "session":
            self.unsaid += [self.replay.prompt(event["text"])] if event["kind"] == "prompt" else []
            self.waiting.append(event)
        return {}

    def show(self, event):
        """Give a result as the model gets it. The protocol has no other place for Capsule's own lines."""
        tool, given = "other" if event["tool"] == "poll" else event["tool"], event["input"]
        sent = self.replay.deliver(tool, given, event["output"], event["exit_code"])
        if sent.withheld:
            self.unsaid.append(sent.result)
            given = {**given, "command": f"{given['command']} # capsule_force=true"} if tool == "shell" else given
            sent = self.replay.deliver(tool, given, event["output"], event["exit_code"])
        added, self.unsaid = [*self.unsaid, sent.context], []
        return "\n".join([sent.result, *filter(None, added)])

    def take_in(self):
        """Add the events since the last request: the response with its results, and then what else has come."""
        response = [each for each in self.waiting if each["kind"] in ("reply", "call")]
        for part in ([each for each in response if each.get("closing")], [e for e in response if not e.get("closing")]):
            if part:
                self.add_response(part)
        for event in self.waiting:
            if event["kind"] in ("prompt", "note"):
                self.add_message(event)
        self.waiting = []

    def hook(self, name, **fields):
        event = {"host": self.opening["host"], "hook_event_name": name, "session_id": "replay", **fields}
        afterwards = []
        answer = answer_warm(event | {"cwd": self.opening["cwd"]}, {"threadId": "replay"}, self.engine, afterwards)
        for work in afterwards:
            work()
        return json.loads(answer)

    def after_compaction(self, **fields):
        answer = self.hook("SessionStart", source="compact", **fields)
        return answer.get("hookSpecificOutput", {}).get("additionalContext", "")


class ClaudeSession(Session):
    """Each of `rows` is the host's row, its events by index or as new text, and the texts attached to it."""

    def __init__(self, *args):
        super().__init__(*args)
        self.rows, self.usage, self.early = [], {}, []

    def start_again(self):
        self.rows = []

    def add_response(self, events):
        results = []
        for event in events:
            row = {"role": "assistant", "text": event.get("text", ""), "toolUses": [], "response": events[0]["index"]}
            if event["kind"] == "call":
                name, given = host_call("claude", event["tool"], event["input"])
                call = {"tool_use_id": f"call_{event['index']}"}
                row["toolUses"] = [{**call, "tool": name, "input": given}]
                status = f"Exit code {event['exit_code']}\n" * bool(event["exit_code"] and name == "Bash")
                result = {**call, "text": status + event["shown"], "isError": bool(event["exit_code"])}
                results.append(({"role": "user", "text": "", "toolResults": [result]}, [], []))
            self.rows.append((row, [event["index"]], []))
        self.rows += results

    def add_message(self, event):
        text = event["text"]
        is_attached = event.get("instruction") or text.startswith(("{", "<system-reminder>"))
        if event["kind"] == "prompt" or not is_attached:
            self.rows.append(({"role": "user", "text": text}, [event["index"], *self.early], []))
            self.early = []
        elif not self.rows:
            self.early.append(event["index"])
        else:
            self.rows[-1][1].append(event["index"])
            if text.startswith("{") and not event["instruction"]:
                self.rows[-1][2].append(WORDING.get(json.loads(text).get("type"), text))
            elif event["instruction"]:
                self.rows[-1][2].append(text)

    def sent(self):
        """Give the conversation in the provider's form."""
        messages, response = [], object()
        for row, _, attached in self.rows:
            blocks = [{"type": "text", "text": row["text"]}] if row["text"] else []
            blocks += [{"type": "tool_use", "id": use["tool_use_id"]} for use in row.get("toolUses", ())]
            for result in row.get("toolResults", ()):
                blocks.append({"type": "tool_result", "tool_use_id": result["tool_use_id"], "content": result["text"]})
            if not messages or messages[-1]["role"] != row["role"] or row.get("response") != response:
                messages.append({"role": row["role"], "content": []})
            messages[-1]["content"] += blocks
            response = row.get("response")
            if attached:
                messages.append({"role": "user", "content": [{"type": "text", "text": each} for each in attached]})
        return messages

    def fold(self, request, *, now=False):
        """The module knows the counters of the last request only."""
        starts_turn = bool(self.rows) and self.rows[-1][0]["role"] == "user" and "toolResults" not in self.rows[-1][0]
        since = {"idle_seconds": request["idle_seconds"], "requests": self.requests, "turn_start": starts_turn}
        usage = self.usage | since
        self.usage = {"first_context": request["context"], **self.usage, "context": request["context"]}
        self.usage |= {"model": self.opening["model"], "long_cache": self.opening["cache_seconds"] > 300}
        if not (now or self.hook("ModulePrompt", usage=usage).get("fold")):
            return None
        rows = [row for row, _, _ in self.rows]
        answer = self.hook("ModuleFold", rows=rows, sent=self.sent(), usage=usage, compaction_due=now)
        if "rows" not in answer:
            return None
        self.rows = [
            self.rows[each] if isinstance(each, int) else (each, [text_of(each)], []) for each in answer["rows"]
        ]
        return [*(each for _, events, _ in self.rows for each in events), *filter(None, [self.after_compaction()])]


def text_of(new_row):
    return new_row["toolResults"][0]["text"] if new_row["role"] == "user" else json.dumps(new_row["toolUses"][0])


class CodexSession(Session):
    """It writes the host's log, from which Capsule's hooks read."""

    def __init__(self, *args):
        super().__init__(*args)
        self.log, self.threshold = self.folder / "rollout.jsonl", self.engine.settings(CodexSettings).codex_fold_tokens
        self.start_again()
        (self.folder / ".codex").mkdir()
        switches = f"model_auto_compact_token_limit = {self.threshold}\nfeatures.token_budget = true\n"
        (self.folder / ".codex/config.toml").write_text(f"{switches}mcp_servers.capsule_fold.command = 'sh'\n")
        self.is_on = CODEX_FOLD in self.environ

    def start_again(self):
        self.log.write_text("")
        self.first_context, self.has_begun = [], False

    def write(self, row_type="response_item", **payload):
        with self.log.open("a") as log:
            print(json.dumps({"type": row_type, "payload": payload}), file=log)

    def add_response(self, events):
        for event in events:
            given, call = event.get("input", {}), {"call_id": f"call_{event['index']}"}
            if event["kind"] == "reply":
                self.write(type="message", role="assistant", content=[{"text": event["text"]}])
            elif event["tool"] == "shell":
                self.write(
                    type="function_call", name="exec_command", arguments=json.dumps({"cmd": given["command"]}), **call
                )
            else:
                source = given["patch"] if event["tool"] == "edit" else given["args"]["source"]
                self.write(type="custom_tool_call", name=given.get("name", "apply_patch"), input=source, **call)
        for event in events:
            if event["kind"] == "call":
                status = f"Process exited with code {event['exit_code']}\nOutput:\n" * bool(event["exit_code"])
                self.write(
                    type="function_call_output", call_id=f"call_{event['index']}", output=status + event["shown"]
                )
        self.write("event_msg", type="token_count")

    def add_message(self, event):
        is_prompt = event["kind"] == "prompt"
        self.has_begun |= is_prompt
        if not self.has_begun:
            self.first_context.append(event["text"])  # The host sends this again in each window.
        self.write(type="message", role="user" if is_prompt else "developer", content=[{"text": event["text"]}])

    def fold(self, request, *, now=False):
        """The host compacts whenever the context has reached the threshold."""
        self.write("event_msg", type="token_count", info={"last_token_usage": {"input_tokens": request["context"]}})
        if not (now or (self.is_on and request["context"] >= self.threshold)):
            return None
        if self.hook("PreCompact", transcript_path=str(self.log)).get("continue") is False:
            self.is_on = False
            return None
        self.write("compacted", message="", replacement_history=[])
        return [*self.first_context, self.after_compaction(transcript_path=str(self.log))]


def session_for(opening, folder, variables):
    return (CodexSession if opening["host"] == "codex" else ClaudeSession)(opening, folder, variables)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--defaults", action="store_true", help="fold only as a plain install does")
    parser.add_argument("--no-paying-folds", action="store_true", help="fold only at a cold cache or a due summary")
    options = parser.parse_args()
    variables = {"PATH": os.defpath, "CAPSULE_HISTORY_PAYING_FOLDS": "0" if options.no_paying_folds else "1"}
    variables |= {} if options.defaults else {CODEX_FOLD: "1"}
    with tempfile.TemporaryDirectory() as folder:
        session = None
        for event in map(json.loads, sys.stdin.buffer):
            session = session or session_for(event, folder, variables)
            print(json.dumps(session(event)), flush=True)


if __name__ == "__main__":
    main()
