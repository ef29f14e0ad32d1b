import json
import re
import subprocess
import sys
import tempfile
import threading

import pytest

from capsule_core import Caller, CapsuleError, Effect, PayloadError
from capsule_plugins.commands.execute import jobs
from tests.cli.support import timed_out_once_begun, wait_until
from tests.plugins.commands.test_batch import SLEEPER, has_ended

GATE = 'until [ -e "$WORKSPACE/go" ]; do sleep 0.02; done; '


@pytest.fixture
def execute(engine, workspace, private_world, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(private_world / "tmp"))

    def call(language="python", code="", caller=None, **payload):
        return engine.call("execute", {"language": language, "code": code, **payload}, caller=caller)

    return call


@pytest.mark.parametrize(
    ("language", "program", "code"),
    [
        ("Python", "python3", "import sys\nprint(sum(map(int, sys.stdin)))"),
        ("bash", "bash", '\ufefftotal=0\r\nfor n in $(cat "$1"); do total=$((total+n)); done\r\necho $total\r\n'),
        ("node", "node", "console.log(eval(require('fs').readFileSync(0, 'utf8').trim().replaceAll('\\n', '+')))"),
        ("js", "node", "import fs from 'fs'\nconsole.log(eval(`${fs.readFileSync(0)}0`.replaceAll('\\n', '+')))"),
        (
            "ts",
            "node",
            "let all: any = require('fs').readFileSync(0)\nconsole.log(eval(`${all}0`.replaceAll('\\n', '+')))",
        ),
        ("php", "php", "echo array_sum(file($argv[1])), PHP_EOL;"),
        ("ruby", "ruby", "puts STDIN.sum(&:to_i)"),
        ("lua", "lua", "total = 0 for line in io.lines() do total = total + line end print(total)"),
        ("perl", "perl", '$total += $_ while <>; print "$total\\n"'),
        ("awk", "awk", "{ total += $1 } END { print total }"),
        ("zsh", "zsh", "lines=($(<$1)); print $((${(j:+:)lines}))"),
        ("pwsh", "pwsh", "(Get-Content $args[0] | Measure-Object -Sum).Sum"),
    ],
)
def test_a_program_works_on_a_file_and_only_its_result_is_shown(execute, workspace, need, language, program, code):
    need(program)
    if language == "ts" and subprocess.run(["node", "--experimental-strip-types", "-e", ""]).returncode:
        need("Node 22.6")
    (workspace / "it's $(a) list").write_text("".join(f"{n}\n" for n in range(1, 101)))
    assert execute(language, code, path="it's $(a) list").text == "5050\n[exit 0]"


def test_a_compiled_language_is_built_first_and_a_failed_build_is_the_result(execute, workspace, monkeypatch):
    """A stand-in compiler copies its source, so that no toolchain is needed."""
    (workspace / "rustc").write_text('#!/bin/sh\ngrep -q sh "$4" || { echo no main; exit 7; }\ninstall "$4" "$3"\n')
    (workspace / "rustc").chmod(0o755)
    monkeypatch.setenv("PATH", str(workspace), prepend=":")
    assert execute("rust", "#!/bin/sh\necho built").text == "built\n[exit 0]"
    assert execute("rust", "oops").text == "no main\n[exit 7]"


def test_files_and_capsules_arrive_in_order_and_byte_exact(execute, engine, workspace):
    (workspace / "a").write_bytes(b"\xff\r\n")
    code = "import sys\nfor name in sys.argv[1:]: sys.stdout.buffer.write(open(name, 'rb').read())"
    (workspace / "b").write_bytes(b"b")
    result = execute(
        code=code, path="a", paths=["b"], capsule_ids=[engine.store.put(b"\0one"), engine.store.put(b"two")]
    )
    assert engine.expand(result.capsule_id) == b"\xff\r\nb\0onetwo"


def test_it_runs_in_a_temporary_folder_that_is_then_removed(execute, workspace, private_world):
    result = execute("shell", 'touch litter; echo "$WORKSPACE $WORD"', env={"WORD": "$(id)"})
    assert result.text == f"{workspace} $(id)\n[exit 0]"
    assert [*workspace.iterdir(), *(private_world / "tmp").iterdir()] == []
    assert execute("shell", "pwd", cwd=".").text.startswith(f"{workspace}\n")


@pytest.mark.parametrize(
    ("data", "expression", "output"),
    [
        (b'\xef\xbb\xbf{"a": [1, {"b": "\xc3\xa9"}]}\r\n', ".a, .a[1].b # both", '[1,{"b":"é"}]\né\n'),
        (b'{"id": 12345678901234567891}\n{"id": 2}\n', ".id", "12345678901234567891\n2\n"),
        (b"[1, 2]", "def twice: . * 2; map(twice) | add", "6\n"),
    ],
)
def test_jq_reads_json_and_json_lines(execute, engine, data, expression, output):
    assert execute("jq", expression, capsule_id=engine.store.put(data)).text == f"{output}[exit 0]"


@pytest.mark.parametrize(
    ("data", "expression", "cause"), [(b"{}", ".[", "syntax error"), (b"a,b", ".", "must be JSON")]
)
def test_a_jq_error_names_its_cause(execute, engine, data, expression, cause):
    result = execute("jq", expression, capsule_id=engine.store.put(data))
    assert result.exit_code
    assert cause in result.text


def test_a_failing_program_gives_its_error_and_status(execute):
    result = execute(code="1 / 0")
    assert result.exit_code == 1
    assert "ZeroDivisionError" in result.text


def test_time_is_bounded_and_partial_output_kept(execute):
    code = "import time\nprint('so far')\nopen('begun', 'w')\ntime.sleep(600)"
    result = timed_out_once_begun(lambda ms: execute(code=code, cwd=".", timeout_ms=ms))
    assert result.text.startswith("so far\n[exit 124; timed out")
    assert execute("jq", "last(repeat(1))", timeout_ms=300).exit_code == 124


def test_output_is_bounded_and_the_intent_picks_what_is_shown(execute, engine):
    endless = execute("shell", "yes", max_output_bytes=10_000)
    assert "raise max_output_bytes" in endless.text
    code = "for n in range(3000): print(n, 'walrus' if n == 1234 else 'nothing here', n * n)"
    result = execute(code=code, intent="walrus", max_chars=600)
    assert "1234 walrus" in result.text
    assert len(result.text) < 620
    assert engine.expand(result.capsule_id).count(b"\n") == 3000
    assert execute(code=code, profile="raw").text.count("\n") == 3000


def test_cancelling_ends_the_program(execute, workspace):
    caller = Caller()
    threading.Thread(target=lambda: (wait_until((workspace / "pid").exists), caller.cancelled.set())).start()
    assert "cancelled" in execute("shell", SLEEPER.format("pid"), cwd=".", caller=caller).text
    assert has_ended(workspace / "pid")


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({"language": "cobol"}, "the languages are"),
        ({"language": "elixir"}, "needs elixir, which is not on PATH"),
        ({"path": "gone"}, "not a readable file"),
        ({"path": "link"}, "outside the workspace"),
        ({"path": "huge"}, "256 MiB"),
        ({"capsule_id": "cap_0123456789abcdef"}, "not in the store"),
        ({"code": "#" * 300_000}, "limit is"),
        ({"code": " "}, "give either code"),
        ({"code": "", "job_id": "../key"}, "no job"),
        ({"path": ".env", "background": True}, "reads secrets"),
        ({"caller": Caller(allowed=Effect.READ)}, "only reads"),
    ],
)
def test_a_bad_call_is_refused_and_leaves_nothing(execute, workspace, private_world, monkeypatch, payload, cause):
    monkeypatch.setenv("PATH", "")
    (workspace / "link").symlink_to(sys.executable)
    (workspace / ".env").touch()
    with (workspace / "huge").open("wb") as huge:
        huge.truncate(2**32)
    with pytest.raises(CapsuleError, match=cause):
        execute(**{"code": "print(1)", **payload})
    assert not list((private_world / "tmp").iterdir())


def test_a_job_outlives_the_command_line_and_its_result_can_be_fetched(execute, capsule, engine, workspace):
    payload = {"language": "shell", "code": GATE + "echo done; exit 3", "background": True, "env": {"A": "FAKE-1"}}
    call = json.loads(re.search(r"\{.*", capsule("call", "execute", json.dumps(payload)).stdout)[0])
    assert execute(**call["payload"], timeout_ms=100).data["running"]
    assert not any(b"FAKE-1" in path.read_bytes() for path in (engine.state.path / "jobs").iterdir())
    (workspace / "go").touch()
    result = engine.call(call["action"], call["payload"], caller=Caller(allowed=Effect.READ))
    assert (result.text, result.exit_code) == ("done\n[exit 3]", 3)


@pytest.mark.parametrize("how", ["cancel", "purge"])
def test_a_job_can_be_stopped(execute, engine, workspace, how):
    job_id = execute("shell", "echo begun; " + SLEEPER.format("pid"), cwd=".", background=True).data["job_id"]
    wait_until((workspace / "pid").exists)
    if how == "cancel":
        assert execute(job_id=job_id, cancel=True).text == "begun\n[exit 143; cancelled]"
    else:
        assert "the background jobs" in engine.call("purge", {"scope": "jobs", "confirm": True}).text
    wait_until(lambda: has_ended(workspace / "pid"))


def test_running_jobs_are_limited(execute, workspace, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_RUNNING", 1)
    job_id = execute("shell", GATE, background=True).data["job_id"]
    with pytest.raises(PayloadError, match="which is the limit"):
        execute("shell", "true", background=True)
    (workspace / "go").touch()
    assert execute(job_id=job_id).exit_code == 0


def test_closing_the_server_ends_the_children_of_a_batch_a_flow_and_a_job(workspace):
    calls = {
        "batch": {"commands": [SLEEPER.format("batch")]},
        "flow": {"steps": [{"id": "a", "payload": {"command": SLEEPER.format("flow"), "idempotent": True}}]},
        "execute": {"language": "shell", "code": SLEEPER.format("execute"), "cwd": ".", "background": True},
    }
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    argv = [sys.executable, "-m", "capsule_cli", "mcp"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        send(id=0, method="initialize", params=hello)
        server.stdout.readline()
        send(method="notifications/initialized")
        for action, payload in calls.items():
            arguments = {"action": action, "payload": payload}
            send(id=action, method="tools/call", params={"name": "capsule", "arguments": arguments})
        wait_until(lambda: all((workspace / action).exists() for action in calls))
        assert not any(has_ended(workspace / action) for action in calls)
        server.communicate()
    wait_until(lambda: all(has_ended(workspace / action) for action in calls))


def test_a_program_that_misses_a_workspace_file_is_told_where_it_ran(execute, workspace):
    (workspace / "data.txt").write_text("found")
    code = "print(open('data.txt').read())"
    assert 'set cwd to "."' in execute(code=code).text
    assert execute(code=code, cwd=".").text == "found\n[exit 0]"
