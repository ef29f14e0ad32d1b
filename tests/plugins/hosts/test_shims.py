"""The exit trap and the shell wrapper in real shells, with the test in the host's place."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import recovery_id
from capsule_plugins.hosts.claude import trap
from capsule_plugins.hosts.codex import buffers
from capsule_plugins.hosts.codex.install import startup_script
from capsule_plugins.kit.hosts import tickets
from capsule_plugins.kit.hosts.install.launchers import Setup
from tests.plugins.hosts.scenes import NOISE, write_noisy, write_program

AWKWARD = NOISE.encode() + b"Fehler: ung\xfcltig \0 \x1b[31m\r\n"


@pytest.fixture(params=["bash", "zsh"])
def shell(request, need, workspace):
    write_noisy(workspace)
    (workspace / "bytes").write_bytes(AWKWARD)
    write_program(workspace, "awkward", "cat bytes")
    return need(request.param)


def ticket(engine, command, agent="", held=""):
    return tickets.Ticket("s", agent, str(Path.cwd()), engine.state.fingerprint(command), 40_000, held)


@pytest.fixture
def wrapped(engine, shell, tmp_path):
    processes = []

    def start(command, *, python=sys.executable, hold_ms=60_000, ticket_for=None, flags="-c", program=shell, before=""):
        (tmp_path / ".zshenv").write_text(before + startup_script(tmp_path, Setup(python, str(engine.state.path))))
        held = buffers.prepare(str(tmp_path))
        for_shell = buffers.instructions(held, ticket_for or command, hold_ms=hold_ms, min_bytes=240)
        tickets.issue(engine, "call", ticket(engine, ticket_for or command, held=held), for_shell=for_shell)
        env = {"BASH_ENV": str(tmp_path / ".zshenv"), "ZDOTDIR": str(tmp_path), "CODEX_TOOL_CALL_ID": "call"}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(
            subprocess.Popen([program, flags, command], env=os.environ | env, start_new_session=True, **streams)
        )
        return processes[-1]

    yield start
    for process in processes:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def outcome(process):
    return process.stdout.read(), process.wait()


@pytest.mark.parametrize("flags", ["-c", "-lc"])
def test_the_wrapper_stores_exact_bytes_and_keeps_the_status(wrapped, engine, flags):
    view, status = outcome(wrapped("./awkward >&2; exit 3", flags=flags))
    assert status == 3 and engine.expand(recovery_id(view.decode())) == AWKWARD


def test_the_wrapper_leaves_no_trace_in_the_commands_world(wrapped):
    command = (
        'echo "${BASH_ENV-}${ZDOTDIR-}${_CAPSULE_WRAPPED-}"; for n in 5 6 7 8; do [ -e /dev/fd/$n ] && echo $n; done'
    )
    assert outcome(wrapped(f"{command}; yes | head -1")) == (b"\ny\n", 0)


def test_a_login_shell_reads_its_profile_once_and_the_command_has_what_that_defined(wrapped):
    for name in (".bash_profile", ".zprofile"):
        Path.home().joinpath(name).write_text("echo welcome; export MINE=1; mine() { echo $MINE; }")
    command = "mine; read line || echo no input; for n in 4 9; do [ -e /dev/fd/$n ] && echo $n; done; kill $$"
    assert outcome(wrapped(command, flags="-lc")) == (b"welcome\n1\nno input\n", 143)


def test_a_users_zshenv_that_moves_zdotdir_does_not_unhook_the_wrapper(wrapped, shell):
    Path.home().joinpath(".zshenv").write_text("export ZDOTDIR=~/elsewhere")
    preamble = f"__CODEX_SNAPSHOT_X=1; exec {shell} -c './noisy 3'"
    view, status = outcome(wrapped(preamble, ticket_for="./noisy 3"))
    assert status == 3 and recovery_id(view.decode())


@pytest.mark.parametrize("name", ["TERM", "USR1"])
@pytest.mark.parametrize("flags", ["-c", "-lc"])
def test_a_command_that_ends_its_whole_group_keeps_its_output(wrapped, name, flags):
    """The relay's end of the pipe is held up, so that the signal comes before it could have set a trap."""
    slow = 'trap() { [ -p /dev/stdin ] && sleep 0.5; builtin trap "$@"; }\n'
    process = wrapped(f"echo before; kill -{name} 0", before=slow, flags=flags)
    assert outcome(process) == (b"before\n", 128 + signal.Signals[f"SIG{name}"])


def test_a_shell_that_is_not_the_models_command_is_not_shortened(wrapped):
    assert outcome(wrapped("./noisy 3", ticket_for="make test")) == (NOISE.encode(), 3)


def test_a_shell_inside_the_models_command_keeps_its_streams_apart(wrapped, shell):
    """Under `sh`, which reads no start-up file, an inner bash or zsh is the first to find the ticket."""
    command = f"{shell} -c 'echo warning >&2; echo é' | wc -l"
    assert outcome(wrapped(command, program="sh")) == (b"warning\n1\n", 0)


def test_a_command_with_letters_of_several_bytes_is_wrapped(wrapped, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    view, status = outcome(wrapped('word=語é; echo "$LC_ALL ${#word}"; ./noisy 3'))
    assert status == 3 and view.startswith(b"C.UTF-8 2\n") and recovery_id(view.decode())


def test_a_broken_interpreter_costs_nothing(wrapped, need):
    assert outcome(wrapped("./noisy 3", python=need("false"))) == (NOISE.encode(), 3)
    assert Path("runs").read_text() == "3\n"


def test_a_killed_relay_loses_nothing(wrapped, tmp_path):
    os.mkfifo("gate")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho $$ >relay.pid; exec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    process = wrapped("./awkward; cat gate; echo after; exit 3", python=str(python))
    with Path("gate").open("w"):
        while not Path("relay.pid").exists() or not (pid := Path("relay.pid").read_text().strip()):
            time.sleep(0.02)
        while Path(f"/proc/{pid}/fd/5").stat().st_size < len(AWKWARD):
            time.sleep(0.02)
        os.kill(int(pid), signal.SIGKILL)
    assert outcome(process) == (AWKWARD + b"after\n", 3)


def test_a_relay_that_first_runs_after_its_time_is_up_still_shortens_what_has_ended(wrapped, tmp_path):
    late = f'until [ -s "$4.status" ]; do sleep 0.02; done; exec {shlex.quote(sys.executable)} "$@"'
    write_program(tmp_path, "python", late)
    view, status = outcome(wrapped("./noisy 3", python=str(tmp_path / "python"), hold_ms=0))
    assert status == 3 and recovery_id(view.decode())


@pytest.mark.parametrize("builtin", ["printf", "echo"])
def test_a_shell_that_is_slow_to_note_the_status_still_gets_the_view(wrapped, builtin):
    slow = f'{builtin}() {{ sleep 0.4; builtin {builtin} "$@"; }}\n'
    view, status = outcome(wrapped("./noisy 3", before=slow))
    assert status == 3 and recovery_id(view.decode())


def test_output_is_let_go_while_a_long_command_runs(wrapped):
    os.mkfifo("gate")
    process = wrapped("cat noise.txt; cat gate; exit 2", hold_ms=50)
    assert process.stdout.read(len(NOISE)) == NOISE.encode()
    Path("gate").write_text("later\n")
    assert outcome(process) == (b"later\n", 2)


def test_the_shell_ends_before_its_background_child_whose_output_still_comes(wrapped):
    os.mkfifo("gate")
    process = wrapped("cat gate & cat noise.txt; exit 2")
    assert process.wait() == 2
    Path("gate").write_text("later\n")
    assert process.stdout.read() == f"{NOISE}later\n".encode()


@pytest.fixture
def trapped(engine, shell):
    def run(command, *, agents=("",)):
        for agent in agents:
            tickets.issue(engine, f"call{agent}", ticket(engine, command, agent))
        script = f"{trap.script(engine)}\n: && eval {shlex.quote(command)} < /dev/null && pwd -P >| cwd"
        Path("out").unlink(missing_ok=True)
        with Path("out").open("ab") as out:
            env = os.environ | {"CLAUDE_CODE_SESSION_ID": "s"}
            status = subprocess.run([shell, "-c", script], stdout=out, stderr=out, env=env).returncode
        return Path("out").read_bytes(), status

    return run


def test_the_trap_stores_exact_bytes_and_keeps_the_status(trapped, engine):
    view, status = trapped("set -eu; exec 9>lock; ./awkward; sh -c 'exit 3'")
    assert status == 3 and engine.expand(recovery_id(view.decode())) == AWKWARD
    assert Path("lock").read_bytes() == b""


def test_the_trap_leaves_success_and_background_jobs_alone(trapped):
    assert trapped("./noisy 3", agents=()) == (NOISE.encode(), 3)
    assert trapped("./noisy 0") == (NOISE.encode(), 0)


def test_two_agents_with_one_command_both_get_content(trapped):
    Path("a.py").write_text("".join(f"value_{number} = {number * 7919}\n" for number in range(99)))
    for _ in range(2):
        assert b"value_30" in trapped("cat -n a.py; exit 1", agents=("", "child"))[0]


@pytest.fixture(scope="session")
def macos_library(need, tmp_path_factory):
    library = tmp_path_factory.mktemp("macos") / "descriptors.so"
    source = Path(__file__).with_name("macos_descriptors.c")
    subprocess.run([need("gcc"), "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.fixture
def macos_python(macos_library, shell, tmp_path, monkeypatch):
    """Descriptors behave as on macOS, and this interpreter has the names that it has there."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    lines = [
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})",
        "import fcntl, os; fcntl.F_GETPATH = 50; vars(os).pop('preadv', None); open('reducers', 'a').close()",
    ]
    next(tmp_path.glob("venv/lib/*/site-packages")).joinpath("macos.pth").write_text("\n".join(lines))
    monkeypatch.setenv("LD_PRELOAD", str(macos_library))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "venv/bin/python"))
    assert subprocess.run([shell, "-c", "exec 7>>file; true </dev/fd/7"], capture_output=True).returncode
    return sys.executable


def test_the_trap_under_the_descriptors_of_macos(trapped, macos_python, engine):
    assert trapped("echo small; exit 3") == (b"small\n", 3) and not Path("reducers").exists()
    view, status = trapped("./awkward; exit 3")
    assert status == 3 and engine.expand(recovery_id(view.decode())) == AWKWARD and Path("reducers").exists()


@pytest.mark.parametrize("flags", ["-c", "-lc"])
def test_the_wrapper_under_the_descriptors_of_macos(wrapped, macos_python, engine, flags):
    view, status = outcome(wrapped("./awkward; exit 3", python=macos_python, flags=flags))
    assert status == 3 and engine.expand(recovery_id(view.decode())) == AWKWARD


@given(st.text() | st.sampled_from(["a && eval 'b' && pwd -P >| c", "echo 'it'\\''s'", "cat <<E\nx\nE"]))
def test_the_command_is_found_in_the_hosts_script(command):
    script = f"source x && {{ 'eval' 'y' || :; }} && eval {shlex.quote(command)} < /dev/null && pwd -P >| /tmp/cwd"
    assert trap.command_in(script) == command
