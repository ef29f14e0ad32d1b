"""Capsule in the real Codex, set up by the real installer."""

import json
import re

import pytest

from capsule_core import Engine, recovery_id
from tests.plugins.hosts import other_server
from tests.plugins.hosts.cell_shapes import PARSING, PRINTING, cell
from tests.plugins.hosts.driver import DIRECT_MODEL, Cell, Shell, Tool
from tests.plugins.hosts.scenes import NOISE, capsule_in, expansion_as_printed, printed_result, write_program

pytestmark = pytest.mark.host
SANDBOX = ("-s", "workspace-write")
# A scratch home lies in /tmp, where the sandbox would let a command write.
TIGHT = (*SANDBOX, "-c", "sandbox_workspace_write.exclude_slash_tmp=true")


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_failing_suite_arrives_short_and_rules_decide_as_before(host_with, failing_test_log, need, shell):
    host = host_with("codex", shell=shell)
    (host.project / "log").write_bytes(failing_test_log)
    rules = {"allowed": "allow", "asked": "prompt", "denied": "forbidden"}
    for name in (*rules, "suite"):
        write_program(host.project, name, f"echo run >>{name}.ran; cat log; exit 1")
    (host.config / "rules").mkdir()
    with (host.config / "rules/default.rules").open("w") as file:
        for program, decision in rules.items():
            print(f'prefix_rule(["./{program}"], decision="{decision}")', file=file)
    for name in ("mine.sh", ".zshenv"):
        (host.home / name).write_text("mine() { echo from my start-up file; }\n")
    (host.config / "config.toml").write_text(f'[shell_environment_policy.set]\nBASH_ENV = "{host.home}/mine.sh"\n')
    host.install()

    def expand(results):
        payload = {"capsule_id": capsule_in(results[0].text), "start_line": 300, "end_line": 300}
        return Cell(
            f"text(await tools.mcp__capsule__capsule_read({json.dumps({'action': 'expand', 'payload': payload})}))"
        )

    options = {"shell": need(shell)}
    steps = [
        Shell("./suite", options),
        expansion_as_printed(0),
        expand,
        Shell(f"mine; {shell} -c './noisy 0' | wc -l; ./noisy 3 >copy; touch {host.state}/key", options),
        Cell("text(await tools.mcp__capsule__capsule({action: 'run', payload: {command: './denied'}}))"),
        *(Shell(f"./{name}", options) for name in rules),
    ]
    view, printed, expanded, piped, _, allowed, *_ = host.play(steps, *TIGHT).outputs

    result = printed_result(view)
    assert result["exit_code"] == 1 and len(result["output"]) < 3_000
    assert "the ledger is out by 7 cents" in view and "1 failed, 699 passed" in view
    assert Engine(host.state).expand(recovery_id(result["output"])) == failing_test_log
    assert "case_3] PASSED" in printed
    assert failing_test_log.decode().split("\n")[299] in expanded
    assert printed_result(piped)["output"].startswith("from my start-up file\n601\ntouch: "), "or no sandbox"
    assert (host.project / "copy").read_text() == NOISE
    assert printed_result(allowed)["exit_code"] == 1 and len(allowed) < 3_000
    ran = {path.stem: path.read_text() for path in host.project.glob("*.ran")}
    assert ran == {"allowed": "run\n", "suite": "run\n"}


def test_a_cell_that_parses_gets_the_original_and_one_that_prints_gets_the_view(host_with):
    host = host_with("codex")
    host.install()
    cells = [Cell(cell(shape, number)) for number, shape in enumerate([*PARSING, *PRINTING])]
    outputs = host.play(cells, *SANDBOX).outputs

    assert len(PARSING) >= 20 and len(outputs) == len(cells)
    for shape, output in zip(PARSING, outputs, strict=False):
        assert output.endswith("\n601"), shape
    for shape, output in zip(PRINTING, outputs[len(PARSING) :], strict=True):
        assert "capsule expand cap_" in output and "step 300 ok" not in output, shape


def test_references_go_only_to_a_reader_who_was_sent_the_text(host_with):
    host = host_with("codex")
    host.install()
    read, call = Shell("cat -n a.py"), "tools.exec_command({cmd: 'cat -n a.py', yield_time_ms: 30000})"
    spawn = {"task_name": "child", "message": "SECOND_READER", "fork_turns": "none"}
    steps = [
        Cell(f"await {call}; text('unread')"),
        Cell(f"text('x'.repeat(30000)); text(await {call}); text('y'.repeat(30000))"),
        read,
        read,
        Tool("spawn_agent", spawn, "collaboration"),
        Tool("wait_agent", {"timeout_ms": 100_000}, "collaboration"),
        Shell("true", input_tokens=990_000),
        Shell("cat -n a.py; echo compacted"),
    ]
    by_subagent = Shell("cat -n a.py; echo child")
    outputs = host.play(steps, *TIGHT, subagents={"SECOND_READER": [by_subagent]}).outputs
    _, cut, first, again = outputs[:4]

    assert "value_30" not in cut and "\\nvalue_30 = " in first
    assert "shown earlier" in again and "value_30" not in again
    for word in ("child", "compacted"):
        [output] = [output for output in outputs[4:] if f"{word}\\n" in output]
        assert "value_30 = " in output


@pytest.mark.parametrize("wrapper", ["1", "0"])
def test_in_direct_mode_the_exit_code_arrives_and_each_result_is_booked_once(host_with, wrapper):
    host = host_with("codex", model=DIRECT_MODEL, env={"CAPSULE_HOSTS_CODEX_WRAPPER": wrapper})
    server = other_server.registration()
    config = f"[mcp_servers.other]\ncommand = {json.dumps(server['command'])}\nargs = {json.dumps(server['args'])}\n"
    (host.config / "config.toml").write_text(config)
    host.install()
    steps = [
        Shell("./noisy 3"),
        Shell("cat -n a.py"),
        Shell("seq -f 'part %g done' 3000; echo 'error: late'; exit 4", {"max_output_tokens": 500}),
        Tool("emit", {"lines": 50_000}, "mcp__other"),
        Tool("emit", {"lines": 40_000, "typed": True}, "mcp__other"),
    ]
    failure, read, limited, giant, typed = host.play(steps, *TIGHT).outputs
    engine = Engine(host.state)

    assert re.search(r"^Process exited with code 3$", failure, re.MULTILINE) and recovery_id(failure)
    assert "code 0\n" in read and "\nvalue_30 = " in read and "shown earlier" not in read
    assert "code 4\n" in limited and engine.expand(recovery_id(limited)).count(b"\n") == 3001
    assert len(giant) < 4_000 and engine.expand(recovery_id(giant)).count(b"\n") == 49_999
    assert len(typed) < 4_000 and engine.expand(recovery_id(typed)).count(b"\n") == 39_999
    assert engine.call("stats").data["results"] == len(steps)


def test_the_users_own_limits_and_environment_policy_are_heeded(host_with):
    host = host_with("codex", model=DIRECT_MODEL, env={"CAPSULE_HOSTS_REPLACE_RESULTS": "0"})
    config = 'tool_output_token_limit = 900\n[shell_environment_policy]\ninclude_only = ["PATH", "HOME", "TMPDIR"]\n'
    (host.config / "config.toml").write_text(config)
    host.install()
    [failure] = host.play([Shell("seq 7 13 90000 | shuf | paste - - -; exit 3")], *TIGHT).outputs
    assert recovery_id(failure) and "truncated" not in failure

    steps = [Shell("cat -n a.py"), Shell("cat -n a.py | sed -n 50,70p")]
    cut, middle = host.play(steps, *TIGHT, "-c", "tool_output_token_limit=200").outputs
    assert "value_60 " not in cut and "value_60 = " in middle


def test_under_a_read_only_sandbox_output_passes(host_with):
    host = host_with("codex")
    host.install()
    [output] = host.play([Shell("cat noise.txt; exit 3")], "-s", "read-only").outputs
    assert (printed_result(output)["output"], printed_result(output)["exit_code"]) == (NOISE, 3)


def test_doctor_sees_a_hook_that_codex_no_longer_trusts(host_with):
    host = host_with("codex")
    host.install()
    assert host.capsule("doctor").returncode == 0
    config = host.config / "config.toml"
    config.write_text(re.sub(r'(pre_tool_use:0:0"\]\ntrusted_hash = "sha256:)', r"\g<1>0", config.read_text()))
    doctor = host.capsule("doctor")
    assert doctor.returncode == 1 and "untrusted or disabled: PreToolUse\n" in doctor.stdout
