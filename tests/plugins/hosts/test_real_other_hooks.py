"""What another hook masks stays masked in the real hosts, and only text that reached the model counts as shown."""

import json
import sys

import pytest
import zstandard

from capsule_core import recovery_id
from tests.plugins.hosts.driver import DIRECT_MODEL, Shell, Tool
from tests.plugins.hosts.scenes import SOURCE, write_program

pytestmark = pytest.mark.host
READ_TOOL = "mcp__plugin_capsule_capsule__capsule_read"
SECRET = "MADEUP_4f9a7c21"
MASK = """
import json, sys
response = json.loads(json.dumps(json.load(sys.stdin)["tool_response"]).replace("4f9a7c21", "[masked]"))
if isinstance(response, str):
    print(json.dumps({"continue": False, "reason": response}))
else:
    print(json.dumps({"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": response}}))
"""
MASKING_MODULE = """
export function register(on) {
  on('session.append', { door: 'tool-result' }, ($, event, next) =>
    next(JSON.parse(JSON.stringify(event).replaceAll('4f9a7c21', '[masked]'))))
}
"""


def masking_hooks(host, matcher):
    (host.home / "mask.py").write_text(MASK)
    write_program(host.project, "deploy", f'seq -f "step %g ok" "$1"; echo "with {SECRET}"; seq -f "step %g ok" 300')
    handler = {"type": "command", "command": f"{sys.executable} -I -S {host.home}/mask.py"}
    return {"hooks": {"PostToolUse": [{"matcher": matcher, "hooks": [handler]}]}}


def stored(host):
    return b"".join(zstandard.open(body).read() for body in host.state.rglob("*.zst")).decode()


@pytest.mark.parametrize("module", ["1", "0"])
@pytest.mark.parametrize("place", ["settings", "option"])
def test_a_masking_hook_in_claude_code_is_never_undone(host_with, place, module):
    host = host_with("claude", env={"CAPSULE_HOSTS_CLAUDE_MODULE": module})
    settings = json.dumps(masking_hooks(host, "Bash|Read"))
    (host.config / "settings.json").write_text(settings if place == "settings" else "{}")
    (host.project / "a.py").write_text(f"{SOURCE}key = '{SECRET}'\n")
    host.install()
    steps = [
        *(Shell(f"./deploy {lines}") for lines in (300, 301, 302, 9000)),
        Shell("./deploy 303; grep -q absent a.py"),
        Tool("Read", {"file_path": str(host.project / "a.py")}),
        Tool(READ_TOOL, {"action": "file", "payload": {"path": "a.py"}}),
    ]
    run = host.play(steps, "--allowedTools", "Bash", *(["--settings", settings] if place == "option" else []))

    assert SECRET not in json.dumps(run.requests) and SECRET not in stored(host)
    assert all("MADEUP_[masked]" in run.outputs[at] for at in (0, 1, 2, 5))
    assert bool(recovery_id(run.outputs[0])) == (module == "1")


def test_a_module_that_masks_after_capsules_is_never_undone(host_with):
    host = host_with("claude")
    masking_hooks(host, "")
    for name, text in {
        ".claude-plugin/plugin.json": '{"name": "mask"}',
        "hooks/hooks.json": '{"modules": ["./mask.js"]}',
        "hooks/mask.js": MASKING_MODULE,
    }.items():
        (host.home / "mask" / name).parent.mkdir(parents=True, exist_ok=True)
        (host.home / "mask" / name).write_text(text)
    host.install()
    steps = [Shell("./deploy 300"), Shell("./deploy 301; exit 3")]
    run = host.play(steps, "--allowedTools", "Bash", "--plugin-dir", str(host.home / "mask"))

    assert SECRET not in json.dumps(run.requests) and SECRET not in stored(host)
    assert all("MADEUP_[masked]" in output for output in run.outputs)


def test_a_masking_hook_in_codex_is_never_undone_and_doctor_says_what_that_costs(host_with):
    host = host_with("codex", model=DIRECT_MODEL)
    (host.config / "hooks.json").write_text(json.dumps(masking_hooks(host, "Bash")))
    host.install()
    steps = [Shell("./deploy 100"), Shell("./deploy 101")]
    run = host.play(steps, "-s", "workspace-write", "--dangerously-bypass-hook-trust")

    assert SECRET not in json.dumps(run.requests) and SECRET not in stored(host)
    assert all("MADEUP_[masked]" in output for output in run.outputs)
    doctor = host.capsule("doctor")
    assert doctor.returncode == 1 and "no command's output is shortened" in doctor.stdout

    (host.state / "settings.toml").write_text('[hosts]\nharmless_hooks = ["mask.py"]\n')
    assert "capsule expand" in host.play([Shell("./noisy 0")], "-s", "workspace-write").outputs[0]
    assert host.capsule("doctor").returncode == 0


def test_an_answer_that_the_host_withholds_does_not_count_as_shown(host_with):
    host = host_with("claude")
    reply = json.dumps({"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": "withheld"}})
    hook = f"cat >/dev/null; [ -e once ] || {{ touch once; echo '{reply}'; }}"
    hooks = {"PostToolUse": [{"matcher": "capsule_read$", "hooks": [{"type": "command", "command": hook}]}]}
    (host.config / "settings.json").write_text(json.dumps({"hooks": hooks}))
    host.install()
    read = Tool(READ_TOOL, {"action": "file", "payload": {"path": "a.py"}})
    withheld, given, again = host.play([read, read, read]).outputs
    assert "value_30" not in withheld and "value_30 = " in given and "value_30" not in again

    host.env["MAX_MCP_OUTPUT_TOKENS"] = "200"
    [part] = host.play([read]).outputs
    assert "value_1 = " in part and "more from start_line" in part


def test_after_a_resume_write_works_as_it_does_without_capsule(host_with):
    host = host_with("claude")
    (host.project / "b.py").write_text(SOURCE.replace("value", "other"))
    host.install()
    files = [str(host.project / name) for name in ("a.py", "b.py")]
    reads = host.play([Tool("Read", {"file_path": file}) for file in files]).outputs
    assert all(map(recovery_id, reads))
    (host.project / "b.py").write_text("changed by someone else\n")
    writes = [Tool("Write", {"file_path": file, "content": "new\n"}) for file in files]
    host.play(writes, "--permission-mode", "acceptEdits", "--continue")

    assert (host.project / "a.py").read_text() == "new\n"
    assert (host.project / "b.py").read_text() == "changed by someone else\n"


def test_doctor_notices_a_session_in_which_no_hook_ran(host_with):
    host = host_with("claude")
    host.install()
    host.play([Shell("true")], "--settings", '{"disableAllHooks": true}')
    doctor = host.capsule("doctor")
    assert doctor.returncode == 1 and "nothing was shortened" in doctor.stdout
    host.play([Shell("true")])
    doctor = host.capsule("doctor")
    assert doctor.returncode == 0 and "it ran in the last session" in doctor.stdout, doctor.stdout
