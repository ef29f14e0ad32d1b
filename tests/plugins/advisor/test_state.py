import hashlib
import json
import sqlite3
import time

from capsule_core import Engine
from capsule_core.events import PlanItem, ToolCall
from capsule_plugins.advisor import plugin
from capsule_plugins.advisor.database import DATABASE
from capsule_plugins.advisor.prompts import read_prompt
from tests.plugins.advisor.scripted_conversation import TASK, ScriptedConversation, edit, own, shell, stored_files
from tests.plugins.hosts.log_rows import append, message_row, request_rows

PROMPT = "Migrate the zanzibar quokka ledgers before marmalade auditors arrive, logging in with Xq7plumbago42"
SECRETS = ["FAKE-123456", "FAKE-654321", "ghp_" + "A1b2" * 9, "hunter2.pw", "Xq7plumbago42"]


def test_no_byte_of_state_holds_a_prompt_or_a_secret_outside_an_exact_original(chat, tmp_path):
    chat = chat.but(log=tmp_path / "log.jsonl")
    chat.prompt(PROMPT)
    chat.engine.call("advisor", {"prompt": PROMPT, "previous_task": PROMPT})
    output = (
        "".join(f"t.py::test_{n} PASSED [ 1%]\n" for n in range(200)) + f"PASSWORD={SECRETS[1]}\n200 passed in 1s\n"
    )
    view = chat.view(shell(f"pytest -v --token={SECRETS[0]} -p {SECRETS[3]} {SECRETS[4]}"), output)
    for _ in range(6):
        chat.attempt(shell(f"rg {SECRETS[0]} zanzibar"))
    chat.do(shell(f"sleep 1; curl -H 'Authorization: Bearer {SECRETS[2]}' x"), f"token={SECRETS[2]}")
    chat.do(shell(f"echo {SECRETS[0]} > {SECRETS[2]}.txt"))
    chat.do(ToolCall(kind="plan", plan=(PlanItem(PROMPT.upper()), PlanItem(f"Try {SECRETS[4]} and {SECRETS[2]}"))))
    for number in range(40):
        chat.do(edit(f"enough/files/to/overflow/{number}.py"))
    chat.do(own("remember", f"Deploy with api_key={SECRETS[1]}"))
    append(chat.log, message_row("claude", f"I decided to {PROMPT}."))
    chat.stop(f"You asked: {PROMPT}. I'll use password={SECRETS[0]} for now.")
    assert "All of it" in chat.compact()

    files = dict(stored_files(chat.engine.state.path))
    assert any(b"Deploy with" in data for data in files.values())
    assert [data for data in files.values() if SECRETS[1].encode() in data] == [chat.engine.expand(view.capsule_id)]
    for path, data in files.items():
        for planted in ["zanzibar", "quokka", "marmalade", *SECRETS] if data != output.encode() else []:
            assert planted.lower().encode() not in data.lower(), path
        assert hashlib.sha256(PROMPT.encode()).hexdigest()[:12].encode() not in data
        assert path.stat().st_mode & 0o077 == 0, path


def test_a_secret_that_looks_like_a_path_does_not_name_a_call_in_the_ledger(chat):
    chat.prompt()
    chat.do(shell("pytest --api-key FAKE/abc/123 tests/a.py"), "1 passed in 1s")
    assert "(pytest tests/a.py)" in chat.compact()
    assert not any(b"FAKE" in data for _, data in stored_files(chat.engine.state.path))


def test_term_hashes_depend_on_the_installation_s_key(tmp_path):
    one, other = (read_prompt(TASK, Engine(tmp_path / name, installed_plugins=False)) for name in "ab")
    assert one.terms
    assert not {*one.terms, *one.phrases} & {*other.terms, *other.phrases}


def test_a_purge_leaves_no_copy_of_a_ledger_or_a_counter(chat):
    chat.prompt()
    chat.do(edit("telltale.py"))
    assert any(b"telltale" in data for _, data in stored_files(chat.engine.state.path))
    chat.engine.call("purge", {"scope": "all", "confirm": True})
    assert not any(b"telltale" in data for _, data in stored_files(chat.engine.state.path))
    assert "no conversation yet" in chat.report().text


def test_upkeep_drops_a_conversation_after_a_week(chat, wait):
    def records():
        chat.engine.maintain(force=True)
        return sqlite3.connect(chat.engine.state.path / DATABASE).execute("SELECT count(*) FROM record").fetchone()[0]

    chat.prompt()
    assert records() > 0
    wait(8 * 86_400)
    assert records() == 0


def test_the_records_of_release_1_0_0_keep_their_ledger_but_not_a_guessed_context_size(chat, tmp_path):
    chat = chat.but(log=tmp_path / "log.jsonl")
    chat.prompt()
    old = {
        "Gauge": {"request": [1.0, 190_000, 0, 0, 0, 0, 200_000, "", "1"], "window": 200_000, "pressure": "emergency"},
        "Meter": {"reads": 7, "answers": {"0123456789ab": "t01234567"}, "repeats": 3},
        "Ledger": {"files": [str(chat.cwd / "a.py")]},
    }
    with sqlite3.connect(chat.engine.state.path / DATABASE) as database:
        owner, task = database.execute("SELECT owner, body FROM record WHERE kind = 'Task'").fetchone()
        for kind, fields in old.items():
            body = json.dumps({**fields, "task": json.loads(task)["id"]})
            database.execute("REPLACE INTO record VALUES (?, ?, ?, ?)", (owner, kind, body, time.time()))
        database.execute("INSERT INTO total VALUES ('tasks', 41)")
    append(chat.log, *request_rows("claude", 1, 190_000))
    chat.do(shell("cat b.py"))
    assert (chat.status()["reads"], chat.status()["pressure"]) == (8, "normal")
    assert chat.report().data["controls"]["tasks"] == 42
    assert "Changed: a.py" in chat.compact()


def test_a_damaged_database_lets_calls_through_until_doctor_repairs_it(engine, workspace):
    engine.state.write(DATABASE, b"not a database" * 100)
    chat = ScriptedConversation(engine, workspace)
    assert (chat.prompt(), chat.attempt(shell("cat a.py"))) == ("", "")
    alone = Engine(engine.state.path, plugins=[plugin], installed_plugins=False)
    assert "task state afresh" in alone.call("doctor").text
    alone.call("doctor", {"repair": True})
    assert chat.prompt() != ""
