"""Whatever happens to Capsule, and whatever a command does, the real hosts behave as they do without it."""

import os
import re
import signal

import pytest

from capsule_core import recovery_id
from tests.plugins.hosts.driver import DIRECT_MODEL, Shell, Tool, Until
from tests.plugins.hosts.scenes import NOISE, after, disposable_python, process_with, write_program

pytestmark = pytest.mark.host
RIGHTS = {"claude": ("--allowedTools", "Bash"), "codex": ("-s", "workspace-write")}
MODEL = {"claude": None, "codex": DIRECT_MODEL}


def arrived_whole(output):
    return NOISE.strip() in output and bool(re.search(r"code 3\n", output))


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_command_runs_once_and_arrives_when_parts_of_capsule_die(host_with, tmp_path, name):
    # Without a second route, which would shorten what the dead reducer left.
    alone = {"CAPSULE_HOSTS_CLAUDE_MODULE": "0", "CAPSULE_HOSTS_REPLACE_RESULTS": "0"}
    host, python = host_with(name, model=MODEL[name], env=alone), disposable_python(tmp_path)
    host.install(python=python)

    def kill_server():
        os.kill(process_with(host.config / "capsule/launch.py"), signal.SIGKILL)

    words = ["sound", "kill-reducer", "no-interpreter", "no-server"]
    sound, *steps = (Shell(f"./noisy 3 {word}") for word in words)
    steps = [sound, steps[0], after(python.unlink, steps[1]), after(kill_server, steps[2])]
    view, *outputs = host.play(steps, *RIGHTS[name]).outputs

    assert recovery_id(view) and (host.project / "reducer.killed").exists()
    assert [arrived_whole(output) for output in outputs] == [True] * 3, outputs
    assert (host.project / "runs").read_text() == "".join(f"3 {word}\n" for word in words)
    doctor = host.capsule("doctor")
    assert doctor.returncode == 1 and f"{python}, which is gone" in doctor.stdout


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_hung_server_delays_a_command_and_no_more(host_with, name):
    host = host_with(name, model=MODEL[name])
    host.install("--hook-timeout", 2)

    def signal_server(number):
        return lambda: os.kill(process_with(host.config / "capsule/launch.py"), number)

    steps = [
        Shell("true"),
        after(signal_server(signal.SIGSTOP), Shell("./noisy 3")),
        after(signal_server(signal.SIGCONT), Shell("true")),
        # On a slow machine a sound server can miss so short a time-out too.
        Until(recovery_id, Shell("./noisy 3 again")),
    ]
    _, while_hung, _, *afterwards = host.play(steps, *RIGHTS[name]).outputs

    assert arrived_whole(while_hung)
    assert "error: boom" in afterwards[-1] and recovery_id(afterwards[-1])
    assert (host.project / "runs").read_text() == "3\n" + "3 again\n" * len(afterwards)


def _session(results):
    return int(re.findall(r"session ID (\d+)", "".join(result.text for result in results))[-1])


def _by_command(outputs):
    """Join the parts of each command's result, since where the host parts them depends on the machine's speed."""
    commands, text = [], ""
    for output in outputs:
        header, _, part = output.partition("Output:\n")
        text += part
        if status := re.search(r"exited with code (\d+)", header):
            commands, text = [*commands, (text, int(status[1]))], ""
    return commands


def test_codex_long_lived_commands_behave_as_without_capsule(host_with):
    def write(chars):
        return lambda results: Tool("write_stdin", {"session_id": _session(results), "chars": chars})

    def poll_for(words):
        return Until(lambda output: words in output, write(""))

    def play(host):
        write_program(host.project, "serve", "cat noise.txt; while [ ! -e stop ]; do sleep 0.1; done; echo bye; exit 2")
        write_program(host.project, "ask", 'stty -echo; echo "Name?"; read name; echo "Hello, $name."')
        steps = [
            Shell("./ask", {"tty": True, "yield_time_ms": 1_000}),
            poll_for("Name?"),
            write("Ada\n"),
            poll_for("exited"),
            Shell("./serve", {"yield_time_ms": 1_000}),
            poll_for("error: boom"),
            lambda results: (host.project / "stop").touch() or write("")(results),
            poll_for("exited"),
            Shell("sleep 100 & cat noise.txt; exit 3"),
            Shell("echo before; kill -TERM $$"),
            Shell("echo one; echo two >/dev/stdout; no-such-program 2>&1; exec echo three"),
        ]
        return _by_command(host.play(steps, *RIGHTS["codex"]).outputs)

    plain = host_with("codex", model=DIRECT_MODEL, folder="plain")
    # In direct mode the hook after the call would shorten what the wrapper rightly let go.
    host = host_with("codex", model=DIRECT_MODEL, env={"CAPSULE_HOSTS_REPLACE_RESULTS": "0"})
    host.install()
    commands = play(host)

    assert commands == play(plain) and len(commands) == 5
    assert commands[:3] == [("Name?\r\nHello, Ada.\r\n", 0), (f"{NOISE}bye\n", 2), (NOISE, 3)]


def test_claude_long_lived_commands_behave_as_without_capsule(host_with):
    def play(host):
        write_program(host.project, "serve", "cat noise.txt; while [ ! -e stop ]; do sleep 0.1; done; echo bye; exit 2")
        write_program(
            host.project, "await", 'touch stop; until grep -q "code 2" "$1"; do sleep 0.1; done; cp "$1" seen'
        )
        steps = [
            Shell("./serve", {"run_in_background": True}),
            lambda results: Shell("./await " + re.search(r"/\S+\.output", results[0].text)[0]),
            Shell("sleep 100 & cat noise.txt; exit 3"),
            Shell("read name; echo $?"),
            Shell("echo before; kill -TERM $$"),
            Shell("set -eu; echo before; false; echo after; exit 7"),
        ]
        results = host.play(steps, *RIGHTS["claude"], "--permission-mode", "acceptEdits").results
        return (host.project / "seen").read_text(), results[2:]

    host = host_with("claude", env={"CAPSULE_HOSTS_CLAUDE_MODULE": "0"})
    host.install()
    log, results = play(host)

    assert (log, results) == play(host_with("claude", folder="plain"))
    assert log.startswith(f"{NOISE}bye\n") and arrived_whole(results[0].text)
