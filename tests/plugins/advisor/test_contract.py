import subprocess

import pytest

from capsule_core import Caller, Engine, PayloadError, Reader, hookimpl
from capsule_core.budget import Budget
from capsule_core.events import Start
from tests.plugins.advisor.scripted_conversation import (
    LINE,
    OTHER_TASK,
    STRICT_LINE,
    TASK,
    ScriptedConversation,
    edit,
    lines,
    shell,
)

PASSING_TESTS = "".join(f"tests/test_a.py::test_{n} PASSED [ 50%]\n" for n in range(200)) + "200 passed in 1.00s\n"


@pytest.mark.parametrize("prompt", [TASK, "Utilise trois sous-agents en parallèle pour relire ce module", "- a\n" * 9])
def test_by_default_the_model_is_told_one_short_line_and_no_limit(chat, prompt):
    assert chat.prompt(prompt) == LINE
    assert [chat.do(edit("a.py")), chat.prompt(OTHER_TASK)] == ["", ""]


@pytest.mark.parametrize(
    ("settings", "rules"),
    [
        ("", f'tells the model "{LINE}", and withholds only a loop of reads that the model already has.'),
        ("loop_guard = false\nvisible = false", "shows the model no contract, and withholds no call."),
        ("strict = true", "reads past 90, and subagents past 1 that the prompt did not ask for."),
        ("enabled = false\nstrict = true", "gives the model no contract, and withholds no call."),
    ],
)
def test_the_rules_say_what_the_model_is_told_and_what_is_withheld(engine, settings, rules):
    engine.state.write("settings.toml", f"[advisor]\n{settings}".encode())
    assert engine.call("advisor", {"operation": "rules"}).text.endswith(rules)


def test_a_limit_that_the_user_sets_holds_without_strict_mode(chat, monkeypatch):
    monkeypatch.setenv("CAPSULE_TOOL_CALL_BUDGET", "7")
    assert (chat.prompt(), chat.spend()) == ("Capsule: ≤7 reads; batch calls; verify", 7)


def test_a_model_gets_the_counters_of_its_own_project_and_a_person_those_of_all(chat, tmp_path):
    chat.prompt()
    other = chat.but(cwd=tmp_path / "other", reader=Reader("other"))
    other.prompt()
    other.prompt(OTHER_TASK)

    def tasks(project):
        report = chat.engine.call("advisor", {"operation": "report"}, caller=Caller(project=project))
        return report.data["controls"]["tasks"]

    assert [tasks(chat.cwd), tasks(other.cwd), tasks(tmp_path), tasks(None)] == [1, 2, 0, 3]


def test_all_strict_text_for_an_ordinary_task_is_short_and_comes_once(chat, strict):
    line = chat.prompt()
    notice = chat.do(edit("a.py"))
    assert line == STRICT_LINE
    assert "verify once" in notice
    assert len(line + notice) <= 205
    assert [chat.do(edit("b.py")), chat.prompt(), chat.prompt("devam et"), chat.prompt(OTHER_TASK)] == [""] * 4


def test_a_line_that_has_changed_is_sent(chat, strict):
    chat.prompt()
    assert chat.prompt("Also wire it to Stripe, in a worktree") == (
        "Capsule: ≤112 reads; batch calls; verify; no subagents; answer ≤220 words unless asked; integrations: stripe"
    )


@pytest.mark.parametrize("prompt", ["hi", "Thanks!", "What is 2 + 2?", "Go."])
def test_a_trivial_prompt_gets_no_line_but_the_task_after_it_does(chat, prompt):
    assert chat.prompt(prompt) == ""
    assert chat.prompt("fix the login") != ""


def test_a_failed_edit_earns_no_notice_and_each_task_gets_one(chat, strict):
    chat.prompt()
    assert chat.do(edit("a.py"), exit_code=1) == ""
    assert chat.do(shell("sed -i s/a/b/ a.py")) != ""
    chat.prompt(OTHER_TASK)
    assert chat.do(edit("a.py")) != ""


def test_every_injected_text_is_charged_and_the_telemetry_is_that_of_the_line(engine, workspace):
    receipts = []

    class Bookkeeper:
        @hookimpl
        def capsule_receipt(self, receipt):
            receipts.append(receipt)

        @hookimpl
        def capsule_budget(self):
            return Budget(reads=2, brief_reasoning=True)

    chat = ScriptedConversation(Engine(engine.state.path, plugins=[Bookkeeper()]), workspace)
    line = chat.prompt()
    assert ("reason briefly" in line, chat.spend()) == (True, 2)
    assert [each.kind for each in receipts] == ["overhead"] * 2
    assert chat.report().data["budget_lines"] == {
        "sent": 1,
        "characters": len(line),
        "tokens": receipts[0].shown_tokens,
    }


def test_the_edit_notice_has_a_switch(chat, strict, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR_EDIT_NOTICE", "0")
    assert (chat.prompt(), chat.do(edit("a.py"))) == (STRICT_LINE, "")


def test_a_continuation_keeps_the_count_and_a_new_task_starts_afresh(tight):
    assert tight.spend() == 4
    tight.prompt("yeniden başlattım")
    assert tight.spend() == 0
    tight.prompt(OTHER_TASK)
    assert tight.spend() == 4


def test_a_repeated_read_is_answered_from_the_record_until_the_task_changes(chat):
    chat.prompt()
    call, source = shell("cat a.py"), lines("source")
    assert chat.view(call, source).text == source
    assert len(chat.view(call, source).text) < len(source) / 10
    chat.prompt(OTHER_TASK)
    assert chat.view(call, source).text == source


def test_a_task_belongs_to_its_workspace(tight, tmp_path):
    tight.spend()
    assert tight.but(cwd=tight.cwd / "src").attempt(shell("ls"))
    elsewhere = tight.but(cwd=tmp_path / "other")
    assert not elsewhere.attempt(shell("ls"))
    elsewhere.prompt("continue")
    assert elsewhere.spend() == 4


@pytest.mark.parametrize(("is_repository", "reads_left"), [(True, 0), (False, 90)])
def test_the_folders_of_one_repository_are_one_workspace(chat, strict, need, is_repository, reads_left):
    (chat.cwd / ".git").mkdir()
    if is_repository:
        subprocess.run([need("git"), "init", "-q"], check=True)
    first, second = (chat.but(cwd=chat.cwd / name) for name in ("src", "docs"))
    first.prompt()
    first.spend()
    second.prompt("continue")
    assert second.spend() == reads_left


@pytest.mark.parametrize(
    ("variable", "lease"), [("", 6 * 3600), ("120000", 120), ("1", 60), ("99999999999999", 7 * 86_400)]
)
def test_the_lease_is_six_hours_or_as_set_within_its_bounds(tight, monkeypatch, wait, variable, lease):
    wait(0)
    monkeypatch.setenv("CAPSULE_ADVISOR_TASK_TTL_MS", variable)
    tight.spend()
    tight.prompt("continue")
    wait(lease - 20)
    tight.prompt("continue")
    assert tight.spend() == 0
    wait(lease + 20)
    tight.prompt("continue")
    assert tight.spend() == 4


def test_a_cleared_conversation_starts_again_and_a_resumed_one_does_not(tight):
    tight.spend()
    tight.send(Start, source="resume")
    assert (tight.prompt(), tight.spend()) == ("", 0)
    tight.send(Start, source="clear")
    assert tight.prompt() != ""
    assert tight.spend() == 4


def test_an_invisible_advisor_says_nothing_but_still_withholds(chat, strict, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR_VISIBLE", "0")
    assert (chat.prompt(), chat.do(edit("a.py")), chat.spend()) == ("", "", 90)


def test_an_advisor_that_is_off_says_and_withholds_nothing(tight, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR", "0")
    other = tight.but(reader=Reader("other"))
    assert (other.prompt(), other.do(edit("a.py"))) == ("", "")
    assert not any(other.attempt(shell("cat a.py")) for _ in range(12))
    assert tight.engine.call("advisor", TASK).data == {"enabled": False}


def test_raw_output_is_respected_for_that_task_alone(chat, strict):
    line = chat.prompt("Run the login tests and show me the raw output")
    assert line.startswith("Capsule") and "words" not in line
    chat.prompt("continue")
    for reader in (chat, chat.subagent()):
        assert not reader.view(shell("pytest -v"), PASSING_TESTS).shortened
    assert chat.but(reader=Reader("other")).view(shell("pytest -v"), PASSING_TESTS).shortened
    chat.prompt(OTHER_TASK)
    assert chat.view(shell("pytest -v"), PASSING_TESTS).shortened


def test_the_action_gives_the_contract_and_tells_a_continuation_from_a_new_task(engine, workspace):
    first = engine.call("advisor", {"operation": "plan", "prompt": f"{TASK} and its Firebase rules"})
    assert first.data["budget"]["lanes"] == ["firebase"]
    assert all(text in first.text for text in [first.data["line"], first.data["task"], *first.data["steps"]])
    for previous in (first.data["task"], TASK):
        assert not engine.call("advisor", {"prompt": "devam et", "previous_task": previous}).data["new_task"]
        assert engine.call("advisor", {"prompt": OTHER_TASK, "previous_task": previous}).data["new_task"]


def test_asking_for_a_plan_does_not_refill_the_budget(tight):
    tight.spend()
    tight.engine.call("advisor", OTHER_TASK, caller=Caller(cwd=tight.cwd, reader=tight.reader))
    assert (tight.spend(), tight.status()["reads"]) == (0, 4)


@pytest.mark.parametrize(
    ("payload", "way_out"),
    [
        ({}, "needs a prompt"),
        ({"operation": "status"}, "use the operation report"),
        ({"prompt": "go", "previous_task": "task_0123456789abcdef"}, "Leave previous_task out"),
    ],
)
def test_a_wrong_call_names_the_way_out(engine, payload, way_out):
    with pytest.raises(PayloadError, match=way_out):
        engine.call("advisor", payload)
