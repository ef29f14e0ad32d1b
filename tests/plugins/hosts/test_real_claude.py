"""Capsule in the real Claude Code, set up by the real installer."""

import json

import pytest

from capsule_core import Engine, recovery_id
from tests.plugins.hosts import other_server
from tests.plugins.hosts.driver import Shell, Tool
from tests.plugins.hosts.scenes import NOISE, SOURCE, capsule_in, expansion_as_printed, write_program

pytestmark = pytest.mark.host
READ_TOOL = "mcp__plugin_capsule_capsule__capsule_read"
ASKING = ("--permission-mode", "default")


def settle(host, **settings):
    (host.config / "settings.json").write_text(json.dumps(settings))
    host.install()


def read(host, name="a.py", **more):
    return Tool("Read", {"file_path": str(host.project / name), **more})


def expand(at, **payload):
    def step(results):
        return Tool(READ_TOOL, {"action": "expand", "payload": {"capsule_id": capsule_in(results[at].text), **payload}})

    return step


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_failing_suite_arrives_short_and_rules_decide_as_before(host_with, failing_test_log, shell):
    host = host_with("claude", shell=shell)
    (host.project / "log").write_bytes(failing_test_log)
    for name in ("allowed", "asked", "denied"):
        write_program(host.project, name, f"echo run >>{name}.ran; cat log; exit 1")
    rules = {
        "allow": ["Bash(./allowed)"],
        "ask": ["Bash(./asked)"],
        "deny": ["Bash(./denied)"],
    }
    settle(host, permissions=rules)
    steps = [
        Shell("./allowed"),
        expansion_as_printed(0),
        expand(0, start_line=300, end_line=300),
        Shell("./asked"),
        Shell("./denied"),
        Tool(READ_TOOL.removesuffix("_read"), {"action": "run", "payload": {"command": "./denied"}}),
    ]
    run = host.play(steps, *ASKING)
    view, printed, expanded, *refused = run.results

    assert view.is_error and view.text.startswith("Exit code 1\n") and len(view.text) < 3_000
    assert "the ledger is out by 7 cents" in view.text and "1 failed, 699 passed" in view.text
    assert Engine(host.state).expand(recovery_id(view.text)) == failing_test_log
    assert "case_3] PASSED" in printed.text and not printed.is_error
    assert failing_test_log.decode().split("\n")[299] in expanded.text
    assert [result.is_error for result in refused] == [True] * 3
    assert {path.name: path.read_text() for path in host.project.glob("*.ran")} == {"allowed.ran": "run\n"}
    assert "capsule__hook" not in run.sent


def test_a_read_arrives_in_our_layout_and_an_edit_applies(host_with):
    host = host_with("claude")
    (host.project / "a.py").write_text(SOURCE.replace("value_55 = 435545\n", "\tvalue_55 = 435545  \n"))
    (host.project / "private.txt").write_text("for nobody")
    settle(host, permissions={"deny": ["Read(./private.txt)"]})

    def edit_from_view(results):
        line = next(line for line in results[0].text.split("\n") if "value_55" in line)
        return Tool("Edit", {"file_path": str(host.project / "a.py"), "old_string": line, "new_string": "edited"})

    subagent = Tool("Agent", {"description": "read", "prompt": "SECOND_READER", "run_in_background": False})
    steps = [
        read(host),
        read(host),
        edit_from_view,
        subagent,
        Tool("Grep", {"pattern": "step 1", "output_mode": "content", "-n": True}),
        Tool(READ_TOOL, {"action": "file", "payload": {"path": "private.txt"}}),
        Shell("true", input_tokens=990_000),
        read(host),
    ]
    allowed = ("--permission-mode", "acceptEdits", "--allowedTools", "Grep")
    run = host.play(steps, *allowed, subagents={"SECOND_READER": [read(host)]})
    first, again, _, _, by_subagent, hits, denied, *_, after_compaction = run.outputs

    assert first.startswith("1\tvalue_1 = 7919\nvalue_2 = 15838\n")
    assert "shown earlier" in again and "value_30" not in again
    assert "\nedited\nvalue_56" in (host.project / "a.py").read_text()
    assert "value_30 = " in by_subagent and "value_30 = " in after_compaction
    assert hits.count("noise.txt") == 1 and "step 199 ok" in hits
    assert "Additional Instructions" not in json.dumps(run.requests)
    assert "for nobody" not in denied and "Read(./private.txt)" in denied


def test_without_the_module_a_read_loses_only_ends_and_keeps_true_numbers(host_with):
    host = host_with("claude", env={"CAPSULE_HOSTS_CLAUDE_MODULE": "0", "CAPSULE_HOSTS_CLAUDE_TRAP": "0"})
    host.install()
    edit = Tool("Edit", {"file_path": str(host.project / "a.py"), "old_string": "value_5 =", "new_string": "v ="})
    steps = [read(host, limit=80), read(host), edit, Shell("./noisy 3")]
    part, whole, _, failure = host.play(steps, "--permission-mode", "acceptEdits", "--allowedTools", "Bash").outputs

    assert part == "\n".join(f"{number}\t{line}" for number, line in enumerate(SOURCE.split("\n")[:80], 1))
    assert whole.startswith("80\t[a.py lines 1-80 shown earlier]\n81\tvalue_81 = ") and "\n120\tvalue_120 = " in whole
    assert "\nv = 39595\n" in (host.project / "a.py").read_text()
    assert failure == f"Exit code 3\n{NOISE.strip()}"


def test_text_that_the_host_cuts_is_never_referred_to_and_uninstall_leaves_nothing(host_with):
    host = host_with("claude")
    rows = (f"hit {number} " + " ".join(f"w{number * k * 7919}" for k in range(1, 15)) for number in range(1, 241))
    (host.project / "wide").write_text("\n".join(rows))
    settle(host, env={"BASH_MAX_OUTPUT_LENGTH": "4000"})
    steps = [
        Tool("Grep", {"pattern": "hit", "path": "wide", "output_mode": "content", "-n": True}),
        Shell("head -150 wide"),
        Shell("head -60 wide | cat -n; exit 3"),
        Shell("cat -n wide | sed -n 100,110p"),
    ]
    *large, middle = host.play(steps, "--allowedTools", "Bash,Grep").outputs

    assert all(recovery_id(output) and len(output) < 4_000 for output in large), large
    assert "hit 105 " in middle and "hit 105 " not in "".join(large)
    assert host.capsule("uninstall", "claude", "--yes").returncode == 0
    assert not [path for path in host.config.glob("plugins/*.json") if "capsule@" in path.read_text()]


def test_in_the_sandbox_a_view_is_spooled_and_expands(host_with, need, tmp_path_factory):
    need("bwrap"), need("socat")
    # The sandbox has sockets in the host's temporary folder, and a socket's path must be short.
    host = host_with("claude", folder=tmp_path_factory.mktemp("s"))
    settle(host, sandbox={"enabled": True, "failIfUnavailable": True, "enableWeakerNestedSandbox": True})
    steps = [Shell("./noisy 3"), expansion_as_printed(0), expand(0), Shell(f"touch {host.state}/key")]
    view, printed, expanded, writing = host.play(steps, "--allowedTools", "Bash").results

    assert writing.is_error, "the sandbox was not in force"
    assert recovery_id(view.text) and "step 300 ok" not in view.text
    assert "step 300 ok" in printed.text and "step 300 ok" in expanded.text


def test_only_text_for_the_model_is_shortened(host_with):
    host = host_with("claude")
    (host.project / "sub").mkdir()
    write_program(host.project, "long", "seq -f 'step %g ok' 20000; echo 'error: at the very end'")
    host.install()
    steps = [
        Shell("./noisy 3 | wc -l; n=$(./noisy 3); echo ${#n}; ./noisy 3 >copy"),
        Shell("exec >own.log; cat noise.txt; exit 4"),
        Shell("CAPSULE_RAW=1 ./noisy 3"),
        Shell("./long"),
        Shell("trap 'echo mine' EXIT; ./noisy 5"),
        Tool("mcp__other__emit", {"lines": 1500}),
        Tool("mcp__other__emit", {"lines": 1400, "typed": True}),
        Shell("cd sub"),
        Shell("pwd"),
    ]
    servers = ("--mcp-config", json.dumps({"mcpServers": {"other": other_server.registration()}}))
    run = host.play(steps, *servers, "--allowedTools", "Bash,mcp__other__emit", "--permission-mode", "acceptEdits")
    counted, _, raw, long, own_trap, other, typed, _, folder = run.outputs

    assert counted == f"Exit code 3\n601\n{len(NOISE) - 1}"
    assert (host.project / "copy").read_text() == (host.project / "own.log").read_text() == NOISE
    assert raw == f"Exit code 3\n{NOISE.strip()}"
    assert "error: at the very end" in long and len(Engine(host.state).expand(recovery_id(long))) > 200_000
    assert own_trap.startswith("Exit code 5\n") and "mine" in own_trap and recovery_id(own_trap)
    assert Engine(host.state).expand(recovery_id(other)).count(b"\n") == 1499
    assert len(typed) < 4_000 and b"step 700 ok" in Engine(host.state).expand(recovery_id(typed)), typed[:300]
    assert folder.endswith("/sub")
