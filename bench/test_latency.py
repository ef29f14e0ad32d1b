"""What the hooks and the shell shims cost, as ratios taken in one run: `pytest bench/test_latency.py -s`.

The things compared take turns, so that a busy machine slows them alike. Figures are medians.
The aims are for wall time. CPU time is printed too, for a machine so busy that waits drown the work.
"""

import functools
import itertools
import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from capsule_core import Engine, recovery_id
from capsule_plugins.hosts.claude import trap
from capsule_plugins.hosts.codex.install import startup_script
from capsule_plugins.kit.hosts import host_named
from capsule_plugins.kit.hosts.install.installer import plan_install
from capsule_plugins.kit.hosts.install.launchers import Setup
from capsule_plugins.kit.hosts.install.rpc import conversation

CAPSULE = str(Path(sys.executable).with_name("capsule"))
BARE = [sys.executable, "-I", "-S", "-c", "pass"]
SIX_IMPORTS = [sys.executable, "-c", "import attrs, cattrs, zstandard, platformdirs, portalocker, pluggy"]
SERIAL = itertools.count()
RECORDED = Path(__file__).resolve().parents[2] / "shared/bench/outputs/dev"


@pytest.fixture(autouse=True)
def engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"HOME": tmp_path, "TMPDIR": tmp_path, "CAPSULE_STATE": tmp_path / "state"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return Engine()


def run(argv, **options):
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("input", b"")
    return subprocess.run(argv, **options)


def cpu_of_children():
    """Seconds used by those that have ended and, on Linux, by those that still run."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    listing = Path(f"/proc/self/task/{os.getpid()}/children")
    running = listing.read_text().split() if listing.exists() else []
    # This is how the kernel numbers a process's CPU clock.
    return ended.ru_utime + ended.ru_stime + sum(time.clock_gettime(~int(pid) << 3 | 2) for pid in running)


def take_turns(benchmark, rounds, *, before=lambda: None, settle=0, **tasks):
    """Give each task's median in milliseconds. What *before* gives is passed to every task of a round.

    *settle* is the time that a server gets after each task for the work that follows its answer.
    """
    times, cpu = ({name: [] for name in tasks} for _ in range(2))

    def one_round():
        prepared = before()
        for name, task in tasks.items():
            used, began = cpu_of_children(), time.perf_counter()
            task(prepared)
            times[name].append((time.perf_counter() - began) * 1000)
            time.sleep(settle)
            cpu[name].append((cpu_of_children() - used) * 1000)

    benchmark.pedantic(one_round, rounds=rounds, warmup_rounds=3)
    medians = {name: statistics.median(each[3:]) for name, each in times.items()}
    benchmark.extra_info.update(medians)
    print("\n" + ", ".join(f"{name} {median:.1f} ms" for name, median in medians.items()))
    print("CPU: " + ", ".join(f"{name} {statistics.median(each[3:]):.1f} ms" for name, each in cpu.items()))
    return medians


@functools.cache
def recorded_outputs():
    """Those of 16 KB or more, each cut to its two ends."""
    cases = [(case, (case.parent / "output.txt").read_bytes()) for case in sorted(RECORDED.glob("*/case.json"))]
    return [
        (json.loads(case.read_bytes())["command"], (data[:8180] + data[-8180:]).decode(errors="replace"))
        for case, data in cases
        if len(data) >= 16_384
    ]


def event_with(kind):
    """A result of 16 KB that is new to its reader and to the store."""
    serial = next(SERIAL)
    if kind == "tests":
        rows = (f"tests/test_{serial}.py::test_case_{n} PASSED{' ' * 20}[{n // 3:3}%]" for n in range(300))
        command, ending = "pytest -v", f"\n===== 300 passed in {serial}.01s ====="
    elif kind == "recorded":
        command, text = recorded_outputs()[serial % len(recorded_outputs())]
        rows, ending = text.split("\n"), f"\n{serial}"
    else:
        rows = (
            f"{n:6}\t    total_{serial}_{n} = combine(first[{n * 7}], second, scale={serial})" for n in range(1, 400)
        )
        command, ending = f"cat -n module_{serial}.py", ""
    output = "\n".join(rows)[: 16_384 - len(ending)].rpartition("\n")[0] + ending
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"call_{serial}"}
    session = str(serial) if kind == "recorded" else "s"
    return {"hook_event_name": "PostToolUse", "session_id": session, **call, "tool_response": {"stdout": output}}


def view_in(answer):
    return json.loads(answer)["hookSpecificOutput"]["updatedToolOutput"]["stdout"]


@pytest.mark.parametrize("kind", ["tests", "source", "recorded"])
def test_the_warm_hook_adds_at_most_one_start_to_an_empty_call(benchmark, kind):
    with conversation([CAPSULE, "mcp"], cwd=Path.cwd(), env=os.environ) as ask:
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
        ask("notifications/initialized")

        def call(event):
            return ask("tools/call", name="hook", arguments={"host": "claude", **event})["content"][0]["text"]

        def hook(event):
            answer = call(event)
            assert kind == "recorded" or len(view_in(answer)) < len(event["tool_response"]["stdout"])

        tasks = {"bare": lambda _: run(BARE), "empty": lambda _: call({}), "hook": hook}
        took = take_turns(benchmark, 60, before=lambda: event_with(kind), settle=0.05, **tasks)
    print(f"warm hook, {kind}: {(starts := (took['hook'] - took['empty']) / took['bare']):.2f} starts")
    assert starts <= 1


def test_the_exit_trap_adds_at_most_three_starts_to_a_small_failure(benchmark, engine):
    line = f": && eval {shlex.quote('echo no; exit 3')} < /dev/null && pwd -P >| /dev/null"

    def shell(script):
        with Path("out").open("wb") as out:
            assert run(["bash", "-c", script], stdout=out).returncode == 3

    trapped = f"{trap.script(engine)}\n{line}"
    tasks = {"bare": lambda _: run(BARE), "plain": lambda _: shell(line), "trapped": lambda _: shell(trapped)}
    took = take_turns(benchmark, 60, **tasks)
    print(f"exit trap: {(starts := (took['trapped'] - took['plain']) / took['bare']):.2f} starts")
    assert starts <= 3


def test_the_shell_wrapper_adds_at_most_three_starts_to_a_small_output(benchmark, engine, tmp_path):
    (tmp_path / "startup").write_text(startup_script(tmp_path, Setup(sys.executable, str(engine.state.path))))
    wrapping = {"BASH_ENV": str(tmp_path / "startup"), "SHLVL": "1"}

    def announce():
        call = {"tool_name": "Bash", "tool_input": {"command": "echo hi"}, "tool_use_id": f"call_{next(SERIAL)}"}
        host_named("codex", engine).answer({"hook_event_name": "PreToolUse", **call}, None)
        return {"CODEX_TOOL_CALL_ID": call["tool_use_id"]}

    def shell(variables):
        assert run(["bash", "-c", "echo hi"], env=os.environ | variables).stdout == b"hi\n"

    tasks = {"bare": lambda _: run(BARE), "plain": shell, "wrapped": lambda call: shell(call | wrapping)}
    took = take_turns(benchmark, 60, before=announce, **tasks)
    assert {path.read_text() for path in tmp_path.glob("capsule-held-*.status")} == {"0\n"}, "it was not wrapped"
    print(f"shell wrapper: {(starts := (took['wrapped'] - took['plain']) / took['bare']):.2f} starts")
    assert starts <= 3


def test_a_cold_hook_takes_at_most_1_3_times_the_six_imports(benchmark):
    def hook(event):
        assert recovery_id(view_in(run([CAPSULE, "hook", "claude"], input=json.dumps(event).encode()).stdout))

    took = take_turns(benchmark, 25, before=lambda: event_with("tests"), imports=lambda _: run(SIX_IMPORTS), hook=hook)
    print(f"cold hook: {(ratio := took['hook'] / took['imports']):.2f} times the imports")
    assert ratio <= 1.3


def test_the_hook_of_opencode_and_pi_takes_at_most_two_starts(benchmark):
    """Both events of a call, through the process that the shim keeps. The shim itself only writes and reads a line."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([CAPSULE, "hook", "opencode", "--lines"], **pipes) as opencode,
        subprocess.Popen([CAPSULE, "hook", "pi", "--lines"], **pipes) as pi,
    ):

        def call(process, _):
            event = event_with("tests")
            output = event.pop("tool_response")["stdout"]
            event |= {"tool_name": "bash", "extensions": {}}
            event |= {"content": [{"type": "text", "text": output}]} if process is pi else {"output": output}
            for name in ("PreToolUse", "PostToolUse"):
                process.stdin.write(json.dumps(event | {"hook_event_name": name}).encode() + b"\n")
                process.stdin.flush()
                reply = json.loads(process.stdout.readline())
            assert recovery_id(reply["hookSpecificOutput"]["text"])

        tasks = {"opencode": functools.partial(call, opencode), "pi": functools.partial(call, pi)}
        took = take_turns(benchmark, 40, settle=0.05, bare=lambda _: run(BARE), **tasks)
    print(", ".join(f"{name}: {took[name] / took['bare']:.2f} starts" for name in tasks))
    assert max(took[name] for name in tasks) <= 2 * took["bare"]


def test_the_hooks_of_copilot_and_gemini_take_at_most_two_and_three_times_the_six_imports(benchmark, engine, tmp_path):
    """The installed lines, in a shell. Gemini CLI runs its hook again when it has read the view."""
    for name in ("copilot", "gemini"):
        plan_install(host_named(name, engine)).apply()

    def hook(line, event):
        return json.loads(run(["bash", "-c", line], input=json.dumps({"cwd": str(tmp_path), **event}).encode()).stdout)

    def copilot(event):
        line = json.loads((tmp_path / ".copilot/hooks/capsule.json").read_bytes())["hooks"]["postToolUse"][0]["bash"]
        result = {"textResultForLlm": f"{event['tool_response']['stdout']}\n<shellId: 0 completed with exit code 0>"}
        call = {"sessionId": "s", "toolName": "bash", "toolArgs": event["tool_input"], "toolResult": result}
        assert "modifiedResult" in hook(line, call)

    def gemini(event):
        hooks = json.loads((tmp_path / ".gemini/extensions/capsule/hooks/hooks.json").read_bytes())
        line = hooks["hooks"]["AfterTool"][0]["hooks"][0]["command"]
        content = f"<untrusted_context>\nOutput: {event['tool_response']['stdout']}\n</untrusted_context>"
        call = {**event, "hook_event_name": "AfterTool", "tool_name": "run_shell_command"}
        call |= {"transcript_path": str(tmp_path / "chats/log"), "tool_response": {"llmContent": content}}
        read = hook(line, call)["hookSpecificOutput"]["tailToolCallRequest"]
        hook(line, call | {"original_request_name": "run_shell_command", "tool_input": read["args"]})

    tasks = {"imports": lambda _: run(SIX_IMPORTS), "copilot": copilot, "gemini": gemini}
    took = take_turns(benchmark, 15, before=lambda: event_with("tests"), **tasks)
    print(", ".join(f"{name}: {took[name] / took['imports']:.2f} times the imports" for name in ("copilot", "gemini")))
    assert took["copilot"] <= 2 * took["imports"] and took["gemini"] <= 3 * took["imports"]
