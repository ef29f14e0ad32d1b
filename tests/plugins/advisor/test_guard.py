import concurrent.futures
import subprocess
import sys

import pytest

from capsule_core import HostLimits, Reader
from capsule_core.events import AfterTool, BeforeTool, PlanItem, ToolCall
from capsule_plugins.advisor.calls import purpose_of
from tests.plugins.advisor.scripted_conversation import edit, lines, own, read, shell

PLAN = ToolCall(kind="plan", plan=(PlanItem("look"),), arguments={"plan": ["look"]})


def spawn(job):
    return ToolCall(kind="agent", arguments={"prompt": job})


@pytest.mark.parametrize(
    ("purpose", "commands"),
    {
        "read": [
            "rg -n 'a > b' src 2>/dev/null | head -5",
            "git status --short",
            "git -C repo --no-pager log -3",
            "Get-Content a.txt | Select-Object -First 5",
            "cd src && sed -n '1,9p' a.py",
            "bash -lc 'ls -la'",
            "awk '$1 > 5 {print}' a.txt",
            "capsule file a.py | head",
            "capsule project query --root . 'edit the cart'",
            "capsule read total Cart.add a.py:1-9; capsule uses total; rg x",
            "/opt/bin/capsule find 'remove the cart' && capsule tests && capsule outline src",
        ],
        "mutation": [
            "sed -i.bak s/a/b/ a.py",
            "perl -pi -e s/a/b/ a.py",
            "cat > a.py <<'E'\nx\nE",
            "grep -l x *.py | xargs rm",
            "git apply fix.patch",
            "echo x>>a.txt",
            "capsule edit --check pytest <<'E'\na.py\n<<<<<<< SEARCH\nx\n=======\ny\n>>>>>>> REPLACE\nE",
            "capsule rename a b > /dev/null",
            "capsule replace a b src; capsule read b",
            "capsule undo",
        ],
        "run": [
            "pytest -q | tail -5",
            "cat a.py && make test",
            "find . -name '*.pyc' -delete",
            "pytest > run.log 2>&1",
            "cat $(mktemp)",
            "git commit -m x",
            "bin/test core",
            "awk '{print $1 > \"out\"}' a.txt",
            "sed -n '1,5w part.txt' a.txt",
            "cat a.txt | sort -o a.txt",
            "fd -e tmp -x gzip",
            "git diff --check",
            "capsule file a.py --operation edit",
            "capsule project scan",
            "grep -q fixed a.py && echo ok",
            "python - <<E\nif 2 > 1: pass\nE",
        ],
        "poll": ["sleep 5; cat status.txt", "tail -n 20 build.log", "gh run view 7", "docker ps", "cat t/b1.output"],
        "free": ["capsule expand cap_0123456789abcdef | grep x", "pwd", "", "capsule rename a b --preview"],
    }.items(),
)
def test_a_command_is_a_read_only_if_all_of_it_only_looks(purpose, commands):
    assert {command: purpose_of(shell(command)) for command in commands} == dict.fromkeys(commands, purpose)


def test_past_the_budget_reads_and_planning_are_withheld(tight):
    assert not tight.attempt(PLAN)
    tight.spend()
    for call in (read("a.py"), shell("git status"), own("file", {"path": "a.py"}), own("search", "x"), PLAN):
        assert "read budget (4) is spent" in tight.attempt(call)


def test_past_the_budget_mutations_verification_expansion_and_polls_go_through(tight):
    tight.spend()
    for call in (
        edit("a.py"),
        own("file", '{"operation": "edit", "path": "b.py"}'),
        shell("pytest -q"),
        shell("git diff"),
        read("a.py"),
        own("run", {"command": "make"}),
        ToolCall(kind="other", name="mcp__db__query"),
        *[own("expand", {"capsule_id": "cap_0123456789abcdef"}), shell("capsule expand cap_0123456789abcdef")] * 6,
        *[ToolCall(kind="poll"), shell("tail build.log")] * 6,
        *[read("tasks/b1.output")] * 6,
    ):
        tight.do(call)
    assert tight.attempt(read("unchanged.py"))


def test_each_tool_is_told_a_way_on_that_works_for_it_once(tight):
    tight.spend()
    comment = tight.attempt(shell("cat a.py")).split("`")[1]
    assert tight.attempt(shell("cat a.py"))
    assert not tight.attempt(shell(f"cat a.py{comment}"))

    assert '"capsule_force":true' in tight.attempt(own("file", {"path": "a.py"}))
    assert not tight.attempt(own("file", {"path": "a.py", "capsule_force": True}))
    assert not tight.attempt(own("file", '{"path": "b.py", "capsule_force": true}'))

    assert "same call again" in tight.attempt(read("a.py"))
    assert tight.attempt(read("b.py"))
    assert not tight.attempt(read("a.py"))
    assert tight.attempt(read("a.py"))
    assert tight.attempt(shell("cat c.py # capsule_force=false"))
    assert tight.report().data["controls"]["forced calls"] == 4


def test_by_default_no_first_read_plan_or_subagent_is_withheld(chat):
    chat.prompt()
    for reader in (chat, chat.subagent()):
        calls = [make(f"{n}.py") for n in range(150) for make in (read, lambda path: shell(f"cat {path}"))]
        assert not any(map(reader.attempt, [*calls, PLAN, *(spawn(f"job {n}") for n in range(20))]))


@pytest.mark.parametrize("make", [read, lambda path: shell(f"cat {path}")])
@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize(("files", "first_withheld"), [(1, 5), (2, 6), (3, 7), (6, 13)])
def test_a_loop_of_reads_is_stopped_and_stays_stopped(chat, make, size, files, first_withheld):
    chat.prompt()
    for number in range(first_withheld - 1):
        chat.view(make(f"{number % files}.py"), lines(f"file{number % files}", size))
    assert all("repeats an earlier read" in chat.attempt(make(f"{number % files}.py")) for number in range(12))
    assert not chat.attempt(read("0.py", offset=1))
    assert not chat.attempt(shell("cat 0.py # capsule_force=true"))


@pytest.mark.parametrize("fate", ["refused", "failed", "cut", "truncated view", "taken by a script", "withheld"])
def test_a_read_whose_result_the_reader_lacks_is_never_withheld(chat, fate):
    chat.prompt()
    call, source = {"failed": read("a.py"), "withheld": own("file", "a.py")}.get(fate, shell("cat a.py")), lines("x")
    for _ in range(10):
        assert not chat.attempt(call)
        match fate:
            case "failed":
                chat.send(AfterTool, call=call, output="The file is too large.", exit_code=1)
            case "cut":
                chat.view(call, source, host=HostLimits(cut=lambda text: text[:50]))
            case "truncated view":
                assert chat.view(call, lines("x", 2000), host=HostLimits(max_chars=300)).shortened
            case "taken by a script":
                chat.send(AfterTool, call=call, output=source)
            case "withheld":
                chat.send(AfterTool, call=call)


@pytest.mark.parametrize("loss", ["time", "rewind", "compaction"])
def test_a_loop_is_let_through_once_the_reader_has_lost_the_text(chat, wait, loss):
    call = shell("cat a.py")
    for _ in range(4):
        chat.view(call, lines("source"))
    assert chat.attempt(call)
    {"time": lambda: wait(3_600), "rewind": lambda: chat.engine.forget(chat.reader), "compaction": chat.compact}[loss]()
    assert not chat.attempt(call)


@pytest.mark.parametrize("change", ["file", "output", "edit", "command", "prompt", "switch"])
def test_reading_again_after_a_change_is_no_loop(chat, monkeypatch, change):
    chat.prompt()
    for number in range(10):
        chat.view(shell("cat a.py"), str(number) if change == "output" else "the same")
        match change:
            case "file":
                (chat.cwd / "a.py").write_text("x" * number)
            case "edit":
                chat.do(edit("b.py"))
            case "command":
                chat.do(shell("make"))
            case "prompt":
                chat.prompt("again")
            case "switch":
                monkeypatch.setenv("CAPSULE_ADVISOR_LOOP_GUARD", "0")
    assert chat.status()["reads"] == 10


def test_a_fan_out_that_nobody_asked_for_is_withheld_in_strict_mode(chat, strict):
    chat.prompt()
    assert not chat.attempt(spawn("one"))
    assert "did not ask for subagents" in chat.attempt(spawn("two"))
    assert not chat.attempt(spawn("two"))


def test_the_settings_allow_more_subagents(chat, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR_SUBAGENTS", "3")
    chat.prompt()
    assert [bool(chat.attempt(spawn(f"job {n}"))) for n in range(4)] == [False, False, False, True]


def test_subagents_that_the_user_asked_for_are_never_withheld(tight):
    tight.spend()
    tight.prompt("Also use subagents")
    assert not any(tight.attempt(spawn(f"job {n}")) for n in range(20))
    assert not any(tight.subagent().attempt(read(f"{n}.py")) for n in range(20))


def test_each_subagent_and_conversation_has_its_own_count(tight):
    readers = [tight.subagent("a"), tight, tight.subagent("b"), tight.but(reader=Reader("other"))]
    assert [each.spend() for each in readers] == [4, 4, 4, 4]


def test_a_call_that_is_reported_twice_counts_once_and_an_unknown_reader_not_at_all(tight):
    for _ in range(9):
        assert not tight.send(BeforeTool, call=ToolCall(kind="read", call_id="one")).withhold
        assert not tight.but(reader=None).attempt(read("a.py"))
    assert tight.status()["reads"] == 1


READER = """
import pathlib, sys
from capsule_core import Engine
from tests.plugins.advisor.scripted_conversation import ScriptedConversation, read
from capsule_core.events import BeforeTool
from capsule_plugins.advisor import database
database._WAIT_MS = 600_000
chat = ScriptedConversation(Engine(), pathlib.Path(sys.argv[1]))
print(sum(not chat.send(BeforeTool, call=read(f"{sys.argv[2]}-{n}")).withhold for n in range(30)))
"""


def test_concurrent_processes_and_threads_spend_exactly_the_budget(chat, strict, pytestconfig):
    chat.prompt()
    children = [
        subprocess.Popen(
            [sys.executable, "-c", READER, chat.cwd, name], cwd=pytestconfig.rootpath, stdout=subprocess.PIPE
        )
        for name in "abcd"
    ]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        allowed = sum(pool.map(lambda n: not chat.attempt(read(f"thread-{n}")), range(30)))
    allowed += sum(int(child.communicate()[0]) for child in children)
    assert (allowed, chat.report().data["withheld"]["read"]) == (90, 60)
