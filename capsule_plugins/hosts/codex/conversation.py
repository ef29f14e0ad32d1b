"""Read a thread's whole conversation back from its log, as the model was sent it."""

import json
import re
from pathlib import Path
from typing import Any

import attrs

from capsule_core.events import ToolCall
from capsule_core.history import Counters, Message, ToolUse, is_as_text
from capsule_plugins.hosts.codex.tools import tool_call
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text

_RESENT = (
    *("model.", "token_budget.", "environments.", "permissions.", "agents_md.", "host_skills."),
    *("multi_agent.", "collaboration_mode.", "tools.", "compaction."),
)
"""The kinds of context that Codex itself puts into each new window, or that only held for the old one."""
_FROM_TOOLS = ("<subagent_notification>", "<user_shell_command>")
_HOSTS_TEXT = re.compile(r"<[a-z_]+[ >]|# AGENTS\.md")
_HEADER = re.compile(r"(?:(?:Chunk ID|Exit code|Wall time|Process|Script|Original token)[^\n]*\n)+Output:\n?")
_STRING = r'"(?:[^"\\]|\\.)*+"'
_GONE = "[An image or a file was here. It could not be kept: open it again, or ask for it.]"
_LARGEST_PREFIX = 30_000


class Conversation:
    """Its `messages` reach back past every compaction, and lack what Codex sends again by itself."""

    def __init__(self, log: Path) -> None:
        self.messages: list[Message] = []
        self.was_emptied = False
        """The last compaction left nothing of the conversation, not even a summary, and it has not been restored."""
        self._contexts: list[int] = []
        self._model = ""
        self._open: dict[str, tuple[int, int]] = {}
        self._unread: dict[str, str] = {}
        self._ran: list[Fields] = []
        self._responding = self._begun = False
        with log.open("rb") as lines:
            for line in lines:
                try:
                    row = json.loads(line)
                except ValueError:
                    continue  # A crash can leave half a line, which Codex skips too.
                self._take(text(row, "type"), table(row.get("payload")))
        self._restore_unread()
        self._keep_skills()

    @property
    def counters(self) -> Counters:
        first, last = (self._contexts[0], self._contexts[-1]) if self._contexts else (0, 0)
        return Counters(context=last, prefix=min(first, _LARGEST_PREFIX), model=self._model, compaction_due=True)

    def _restore_unread(self) -> None:
        """The model has yet to read the last response's results, so they stay exactly as Codex framed them."""
        for index, message in reversed(list(enumerate(self.messages))):
            if message.role == "assistant":
                tools = (
                    attrs.evolve(use, output=self._unread.get(use.call.call_id, use.output)) for use in message.tools
                )
                self.messages[index] = attrs.evolve(message, tools=tuple(tools))
                return

    def _keep_skills(self) -> None:
        """The model loads a skill by reading its file, and follows it until the end of the turn."""
        for index, message in reversed(list(enumerate(self.messages))):
            if message.role == "user":
                return
            if any(re.search(r"/skills/\S+/SKILL\.md", use.call.command) for use in message.tools):
                self.messages[index] = attrs.evolve(message, keep=True)

    def _take(self, row_type: str, item: Fields) -> None:
        kind = text(item, "type")
        if row_type == "response_item":
            self._item(kind, item)
        elif row_type == "turn_context":
            self._model = text(item, "model")
        elif row_type == "compacted":
            left = {text(each, "type") for each in tables(item.get("replacement_history"))}
            self.was_emptied = not text(item, "message") and not any("compaction" in each for each in left)
        elif kind == "token_count":
            self._responding = False
            if tokens := table(table(item.get("info")).get("last_token_usage")).get("input_tokens"):
                self._contexts.append(int(tokens))
        elif kind == "item_completed":
            self._ran.append(table(item.get("item")))
        elif kind == "thread_rolled_back" and (count := int(item.get("num_turns") or 0)):
            turns = [index for index, message in enumerate(self.messages) if message.role == "user"]
            del self.messages[turns[-count:][0] if turns else 0 :]
            self._open.clear()

    def _item(self, kind: str, item: Fields) -> None:
        if kind in ("function_call", "custom_tool_call", "local_shell_call"):
            message = self._response()
            self._open[text(item, "call_id")] = (len(self.messages) - 1, len(message.tools))
            self.messages[-1] = attrs.evolve(message, tools=(*message.tools, ToolUse(_call(item))))
        elif kind.endswith("_call_output") and (place := self._open.pop(text(item, "call_id"), None)):
            self._result(*place, item.get("output"))
        elif kind == "message" and item.get("role") == "assistant":
            message = self._response()
            said = "\n".join(filter(None, [message.text, *_texts(item.get("content"))]))
            self.messages[-1] = attrs.evolve(message, text=said)
        elif kind == "message":
            self._message(item)
        elif kind == "agent_message":
            self._add(Message("note", "\n".join(_texts(item.get("content"))), keep=True))

    def _response(self) -> Message:
        if not self._responding:
            self._add(Message("assistant"))
            self._unread.clear()
        self._responding = True
        return self.messages[-1]

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        self._responding, self._begun = False, self._begun or message.role == "user"

    def _message(self, item: Fields) -> None:
        kinds = table(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds") or ()
        if kinds and all(str(kind).startswith(_RESENT) for kind in kinds):
            return
        said = "\n".join(_texts(item.get("content")))
        is_typed = any(str(kind).startswith("user.") for kind in kinds) or not _HOSTS_TEXT.match(said)
        if item.get("role") == "user" and said.startswith(_FROM_TOOLS):
            self._add(Message("note", said, keep=True))
        elif item.get("role") == "user" and is_typed:
            self._add(Message("user", said))
        elif is_as_text(said):
            self.was_emptied = False
        elif (kinds or self._begun) and not said.startswith("Capsule"):
            self._add(Message("instruction", said))

    def _result(self, index: int, place: int, output: object) -> None:
        message, ran, self._ran = self.messages[index], self._ran, []
        call = message.tools[place].call
        self._unread[call.call_id] = "\n".join(_texts(output))
        pieces = [_unwrap(each) for each in _texts(output)]
        statuses = [status for _, status in pieces] + [each.get("exit_code") for each in ran if call.name == "exec"]
        if call.name in ("exec", "wait"):
            # Whether an output may be stored depends on every command that the cell really ran.
            run = [tool_call("Bash", each).command for each in ran if each.get("type") == "CommandExecution"]
            commands = "\n".join(
                dict.fromkeys(filter(None, [call.command, *(c for c in run if c not in call.command)]))
            )
            call = attrs.evolve(call, command=commands, kind="shell" if run and call.kind == "other" else call.kind)
        use = ToolUse(call, "\n".join(filter(None, (said for said, _ in pieces))), next(filter(None, statuses), None))
        tools = (*message.tools[:place], use, *message.tools[place + 1 :])
        self.messages[index] = attrs.evolve(message, tools=tools, keep=message.keep or "user_input" in call.name)
        self._responding = False


def _texts(content: object) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [text(part, "text") if "text" in part else _GONE for part in tables(content)]


def _call(item: Fields) -> ToolCall:
    name, namespace, call_id = text(item, "name") or "shell", text(item, "namespace"), text(item, "call_id")
    name = f"{namespace.rstrip('_')}__{name}" if namespace.startswith("mcp__") else name
    source = text(item, "arguments", "input")
    call = tool_call(name, table(item.get("action")) or table(_decoded(source)) or {"input": source}, call_id)
    if name != "exec":
        return call
    commands = "\n".join(str(_decoded(each) or "") for each in re.findall(rf"""\bcmd["']?\s*:\s*({_STRING})""", source))
    if patch := re.search(rf'(?="\*\*\* Begin Patch){_STRING}', source):
        edit = tool_call("apply_patch", {"input": _decoded(patch[0]) or ""}, call_id)
        rest = {"input": source.replace(patch[0], "PATCH"), "PATCH": edit.arguments["input"]}
        return attrs.evolve(edit, name=name, command=commands, arguments=rest)
    is_poll = "tools.write_stdin" in source
    return attrs.evolve(call, kind="shell" if commands else "poll" if is_poll else call.kind, command=commands)


def _decoded(source: str) -> Any:
    try:
        return json.loads(source, strict=False)
    except ValueError:
        return None


def _unwrap(output: str) -> tuple[str, int | None]:
    """Take the host's frame off an output, unless that names a process which still runs, and give the status."""
    if output.startswith('{"chunk_id"') and isinstance(body := (wrapper := table(_decoded(output))).get("output"), str):
        running = f"Process running with session ID {wrapper['session_id']}\n" if "session_id" in wrapper else ""
        return running + body, wrapper.get("exit_code")
    if (header := _HEADER.match(output)) and "running" not in header[0]:
        status = re.search(r" code:? (-?\d{1,9})", header[0])
        return output[header.end() :], int(status[1]) if status else int("Script failed" in header[0]) or None
    return output, None
