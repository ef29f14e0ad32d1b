import concurrent.futures
import subprocess
import sys

import pytest

from capsule_core import Reader
from capsule_core.events import AfterTool, BeforeTool, PlanItem, ToolCall
from capsule_plugins.advisor.calls import purpose_of
from tests.plugins.advisor.talk import edit, own, read, shell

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
        ],
        "mutation": [
            "sed -i.bak s/a/b/ a.py",
            "perl -pi -e s/a/b/ a.py",
            "cat > a.py <<'E'\nx\nE",
            "grep -l x *.py | xargs rm",
            "git apply fix.patch",
            "echo x>>a.txt",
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
        "free": ["capsule expand cap_0123456789abcdef | grep x", "pwd", ""],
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


@pytest.mark.parametrize("make", [read, lambda path: shell(f"cat {path}")])
@pytest.mark.parametrize("files", [1, 2, 3, 6])
def test_a_loop_of_reads_is_stopped_within_ten_calls_and_stays_stopped(talk, make, files):
    talk.prompt()
    withheld = []
    for number in range(20):
        call = make(f"{number % files}.py")
        withheld.append(bool(talk.attempt(call)))
        if not withheld[-1]:
            talk.send(AfterTool, call=call, output="the same")
    assert not any(withheld[: files + 1])
    assert all(withheld[9:])
    assert not talk.attempt(read("0.py", offset=1))
    assert not talk.attempt(shell("cat 0.py # capsule_force=true"))


@pytest.mark.parametrize("change", ["file", "output", "edit", "command", "prompt", "switch"])
def test_reading_again_after_a_change_is_no_loop(talk, monkeypatch, change):
    talk.prompt()
    for number in range(10):
        talk.do(shell("cat a.py"), output=str(number) if change == "output" else "the same")
        match change:
            case "file":
                (talk.cwd / "a.py").write_text("x" * number)
            case "edit":
                talk.do(edit("b.py"))
            case "command":
                talk.do(shell("make"))
            case "prompt":
                talk.prompt("again")
            case "switch":
                monkeypatch.setenv("CAPSULE_ADVISOR_LOOP_GUARD", "0")
    assert talk.status()["reads"] == 10


def test_a_fan_out_that_nobody_asked_for_is_withheld(talk):
    talk.prompt()
    assert not talk.attempt(spawn("one"))
    assert "did not ask for subagents" in talk.attempt(spawn("two"))
    assert not talk.attempt(spawn("two"))


def test_the_settings_allow_more_subagents(talk, monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR_SUBAGENTS", "3")
    talk.prompt()
    assert [bool(talk.attempt(spawn(f"job {n}"))) for n in range(4)] == [False, False, False, True]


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
from tests.plugins.advisor.talk import Talk, read
from capsule_core.events import BeforeTool
from capsule_plugins.advisor import records
records._WAIT_MS = 600_000
talk = Talk(Engine(), pathlib.Path(sys.argv[1]))
print(sum(not talk.send(BeforeTool, call=read(f"{sys.argv[2]}-{n}")).withhold for n in range(30)))
"""


def test_concurrent_processes_and_threads_spend_exactly_the_budget(talk, pytestconfig):
    talk.prompt()
    children = [
        subprocess.Popen(
            [sys.executable, "-c", READER, talk.cwd, name], cwd=pytestconfig.rootpath, stdout=subprocess.PIPE
        )
        for name in "abcd"
    ]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        allowed = sum(pool.map(lambda n: not talk.attempt(read(f"thread-{n}")), range(30)))
    allowed += sum(int(child.communicate()[0]) for child in children)
    assert (allowed, talk.report().data["withheld"]["read"]) == (90, 60)
