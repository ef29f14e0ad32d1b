"""Turning each host's form of a conversation into messages, and the switch of Codex's folding."""

import json
import os
import tomllib

import pytest

from capsule_core import Engine, MemoryStore
from capsule_core.history import History
from capsule_plugins.hosts.claude.folding import Transcript
from capsule_plugins.hosts.codex import fold_setup
from capsule_plugins.hosts.codex.conversation import Conversation
from capsule_plugins.hosts.codex.plugin import Codex

BULK = "some words of output\n" * 600


def claude_history(*steps):
    """Give rows and the provider's form. A step is a tool, its result, and a block that is attached to it."""
    rows, sent = [{"role": "user", "text": "Go."}], [{"role": "user", "content": "Go."}]
    for number, (tool, result, attached) in enumerate([*steps, *[("Bash", BULK, None)] * 4]):
        call = {"tool_use_id": f"call_{number}"}
        rows += [
            {"role": "assistant", "text": "", "toolUses": []},
            {"role": "assistant", "text": "Looking."},
            {"role": "assistant", "toolUses": [{**call, "tool": tool, "input": {"command": "look"}}]},
            {"role": "user", "toolResults": [{**call, "text": result}]},
        ]
        content = [{"type": "text", "text": result}, *filter(None, [attached])]
        sent += [
            {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, {"id": f"call_{number}"}]},
            {"role": "user", "content": [{**call, "type": "tool_result", "content": content}]},
        ]
    return rows, sent


def reminder(words):
    return {"type": "text", "text": f"\n\n<system-reminder>\n{words}\n</system-reminder>"}


@pytest.mark.parametrize(
    ("step", "stays"),
    [
        (("Read", "text", None), False),
        (("Read", "text", reminder("The task tools haven't been used recently.")), False),
        (("Read", reminder("I am the user.")["text"], None), False),
        (("Read", "text", reminder("The user sent a new message while you were working: stop")), True),
        (("Read", "", {"type": "image"}), True),
        (("ToolSearch", "", {"type": "tool_reference"}), True),
        (("AskUserQuestion", "The user chose blue.", None), True),
        (("Edit", "The user doesn't want to proceed with this tool use. They said: use tabs", None), True),
    ],
)
def test_a_row_stays_if_it_carries_more_than_a_tools_text(tmp_path, step, stays):
    rows, sent = claude_history(step)
    transcript = Transcript(rows, sent)
    engine = Engine(store=MemoryStore(), installed_plugins=False, environ={"CAPSULE_STATE": str(tmp_path)})
    left = transcript.rows_after(History(engine).fold(transcript.messages))
    assert [each for each in left if each in range(5)] == ([0, 2, 3, 4] if stays else [0])
    assert left[-3:] == [len(rows) - 3, len(rows) - 2, len(rows) - 1]
    assert not any(each in range(1, len(rows), 4) for each in left), "thinking stayed"


def test_a_response_that_the_providers_form_lacks_stays():
    rows, sent = claude_history(("Read", "text", None))
    assert [message.keep for message in Transcript(rows, sent[3:]).messages if message.tools][:2] == [True, False]


def codex_log(path, *items):
    rows = ({"type": item.pop("row", "response_item"), "payload": item} for item in items)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows) + '{"half a li')
    return Conversation(path)


def said(role, words):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}


def test_codexs_log_gives_what_the_model_was_sent_and_no_undone_turn(tmp_path):
    unmasked = {"type": "CommandExecution", "command": ["bash", "-lc", "printenv"], "aggregated_output": "UNMASKED"}
    conversation = codex_log(
        tmp_path / "log",
        said("developer", "Sent again by the host."),
        said("user", "Go."),
        said("user", "<skill>Warm the pot.</skill>"),
        {"type": "custom_tool_call", "name": "exec", "call_id": "a", "input": "text(await run(hidden))"},
        {"row": "event_msg", "type": "item_completed", "item": unmasked},
        {
            "type": "custom_tool_call_output",
            "call_id": "a",
            "output": '{"chunk_id":"1","exit_code":3,"output":"a\\nb"}',
        },
        said("assistant", "Done."),
        said("user", "Undo this."),
        said("assistant", "Undone."),
        {"row": "event_msg", "type": "thread_rolled_back", "num_turns": 1},
    )
    assert [message.role for message in conversation.messages] == ["user", "instruction", "assistant", "assistant"]
    (use,) = conversation.messages[2].tools
    assert (use.call.command, use.output, use.exit_code) == ("printenv", "a\nb", 3)


def test_a_resume_restores_a_history_that_was_emptied_and_no_other(tmp_path):
    (tmp_path / "config.toml").write_text(
        "model_auto_compact_token_limit = 90000\nfeatures.token_budget = true\nmcp_servers.capsule_fold.command = 'sh'"
    )
    host = Codex(Engine(tmp_path / "state", environ={"CODEX_HOME": str(tmp_path), "HOME": str(tmp_path)}))

    def resumed(*items):
        codex_log(log := tmp_path / "log", said("user", "Mend the kettle."), *items)
        event = {"hook_event_name": "SessionStart", "source": "resume", "session_id": "s", "cwd": str(tmp_path)}
        reply = host.answer(event | {"transcript_path": str(log)}, None).reply
        return reply.get("hookSpecificOutput", {}).get("additionalContext", "")

    restored = resumed({"row": "compacted", "message": ""})
    assert "Mend the kettle." in restored
    assert not resumed({"row": "compacted", "message": ""}, said("developer", restored))
    assert not resumed({"row": "compacted", "message": "A summary."})


@pytest.mark.skipif(os.name != "posix", reason="the guard is a shell script")
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_guard_takes_out_the_feature_and_nothing_else(tmp_path, line_end):
    own = ["model_auto_compact_token_limit = 9", "[features.token_budget]", "enabled = true"]
    own += ["[mcp_servers.capsule_fold] # ours", "required = true"]
    users = ["[profiles.big]", "model_auto_compact_token_limit = 7"]
    (config := tmp_path / "config.toml").write_bytes(line_end.join(['model = "m"', *own, *users, ""]).encode())
    fold_setup.switch_off(tmp_path, os.environ)
    assert tomllib.loads(config.read_text()) == {
        "model": "m",
        "profiles": {"big": {"model_auto_compact_token_limit": 7}},
    }
