import subprocess

import pytest

from capsule_core import Caller, Engine, PayloadError, Reader, hookimpl
from capsule_core.budget import Budget
from capsule_core.events import Start
from tests.plugins.advisor.talk import LINE, OTHER_TASK, TASK, Talk, edit, lines, shell

PASSING_TESTS = "".join(f"tests/test_a.py::test_{n} PASSED [ 50%]\n" for n in range(200)) + "200 passed in 1.00s\n"


def test_all_text_for_an_ordinary_task_is_short_and_comes_once(talk):
    line = talk.prompt()
    notice = talk.do(edit("a.py"))
    assert line == LINE
    assert "verify once" in notice
    assert len(line + notice) <= 205
    assert [talk.do(edit("b.py")), talk.prompt(), talk.prompt("devam et"), talk.prompt(OTHER_TASK)] == [""] * 4


def test_a_line_that_has_changed_is_sent(talk):
    talk.prompt()
    assert talk.prompt("Also wire it to Stripe, in a worktree") == (
        "Capsule: ≤112 reads; batch calls; verify; no subagents; answer ≤220 words unless asked; integrations: stripe"
    )


@pytest.mark.parametrize("prompt", ["hi", "Thanks!", "What is 2 + 2?", "Go."])
def test_a_trivial_prompt_gets_no_line_but_the_task_after_it_does(talk, prompt):
    assert talk.prompt(prompt) == ""
    assert talk.prompt("fix the login") != ""


def test_a_failed_edit_earns_no_notice_and_each_task_gets_one(talk):
    talk.prompt()
    assert talk.do(edit("a.py"), exit_code=1) == ""
    assert talk.do(shell("sed -i s/a/b/ a.py")) != ""
    talk.prompt(OTHER_TASK)
    assert talk.do(edit("a.py")) != ""


def test_every_injected_text_is_charged_and_the_telemetry_is_that_of_the_line(engine, workspace):
    receipts = []

    class Bookkeeper:
        @hookimpl
        def capsule_receipt(self, receipt):
            receipts.append(receipt)

        @hookimpl
        def capsule_budget(self):
            return Budget(reads=2, brief_reasoning=True)

    talk = Talk(Engine(engine.state.path, plugins=[Bookkeeper()]), workspace)
    line = talk.prompt()
    assert ("reason briefly" in line, talk.spend()) == (True, 2)
    assert [each.kind for each in receipts] == ["overhead"] * 2
    assert talk.report().data["budget_lines"] == {
        "sent": 1,
        "characters": len(line),
        "tokens": receipts[0].shown_tokens,
    }


def test_the_edit_notice_has_a_switch(talk, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR_EDIT_NOTICE", "0")
    assert (talk.prompt(), talk.do(edit("a.py"))) == (LINE, "")


def test_a_continuation_keeps_the_count_and_a_new_task_starts_afresh(tight):
    assert tight.spend() == 4
    tight.prompt("yeniden başlattım")
    assert tight.spend() == 0
    tight.prompt(OTHER_TASK)
    assert tight.spend() == 4


def test_a_repeated_read_is_answered_from_the_record_until_the_task_changes(talk):
    talk.prompt()
    call, source = shell("cat a.py"), lines("source")
    assert talk.view(call, source).text == source
    assert len(talk.view(call, source).text) < len(source) / 10
    talk.prompt(OTHER_TASK)
    assert talk.view(call, source).text == source


def test_a_task_belongs_to_its_workspace(tight, tmp_path):
    tight.spend()
    assert tight.but(cwd=tight.cwd / "src").attempt(shell("ls"))
    elsewhere = tight.but(cwd=tmp_path / "other")
    assert not elsewhere.attempt(shell("ls"))
    elsewhere.prompt("continue")
    assert elsewhere.spend() == 4


@pytest.mark.parametrize(("is_repository", "reads_left"), [(True, 0), (False, 90)])
def test_the_folders_of_one_repository_are_one_workspace(talk, need, is_repository, reads_left):
    (talk.cwd / ".git").mkdir()
    if is_repository:
        subprocess.run([need("git"), "init", "-q"], check=True)
    first, second = (talk.but(cwd=talk.cwd / name) for name in ("src", "docs"))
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


def test_an_invisible_advisor_says_nothing_but_still_withholds(talk, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR_VISIBLE", "0")
    assert (talk.prompt(), talk.do(edit("a.py")), talk.spend()) == ("", "", 90)


def test_an_advisor_that_is_off_says_and_withholds_nothing(tight, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR", "0")
    other = tight.but(reader=Reader("other"))
    assert (other.prompt(), other.do(edit("a.py"))) == ("", "")
    assert not any(other.attempt(shell("cat a.py")) for _ in range(12))
    assert tight.engine.call("advisor", TASK).data == {"enabled": False}


def test_raw_output_is_respected_for_that_task_alone(talk):
    line = talk.prompt("Run the login tests and show me the raw output")
    assert line.startswith("Capsule") and "words" not in line
    talk.prompt("continue")
    for reader in (talk, talk.subagent()):
        assert not reader.view(shell("pytest -v"), PASSING_TESTS).shortened
    assert talk.but(reader=Reader("other")).view(shell("pytest -v"), PASSING_TESTS).shortened
    talk.prompt(OTHER_TASK)
    assert talk.view(shell("pytest -v"), PASSING_TESTS).shortened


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
