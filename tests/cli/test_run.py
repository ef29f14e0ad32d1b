"""`capsule run` and `capsule pipe`, as real processes."""

import json
import os
import resource
import signal
import stat
import subprocess
import sys

import pytest

from capsule_core import recovery_id
from tests.cli.support import (
    CAPSULE,
    PAD,
    PRINT_PAD,
    at_terminal,
    install_plugin,
    is_gone,
    timed_out_once_begun,
    wait_until,
    written_pid,
)

COLOURED = "".join(f"\x1b[32mstep {number} ok\x1b[0m\n" for number in range(400)).encode()
"""Shortened whichever profiles are installed."""


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["sh", "-c", "exit 3"], 3),
        (["sh", "-c", f"{PRINT_PAD}; exit 3"], 3),
        (["no-such-program"], 127),
        (["sh", "-c", "kill $$"], 143),
        (["true | exit 4"], 4),
    ],
)
def test_the_status_is_the_one_that_a_shell_gives(capsule, words, status):
    assert capsule("run", "--", *words).returncode == status


@pytest.mark.parametrize(
    "last", [b"Fehler: ung\xfcltig\n", "語".encode() * 30_000, b"error: a\0b\n"], ids=["latin-1", "long line", "NUL"]
)
def test_odd_bytes_give_a_valid_view_and_come_back_exactly(capsule, workspace, last):
    (workspace / "out").write_bytes(COLOURED)
    (workspace / "err").write_bytes(last)
    (workspace / "tool").write_text("cat out; cat err >&2; exit 2")
    done = capsule("run", "--", "sh", "tool", text=False)
    view = done.stdout.decode()
    assert done.returncode == 2 and last[:6].decode() in view
    assert capsule("expand", recovery_id(view), "--raw", text=False).stdout == COLOURED + last


def test_output_that_is_not_shortened_keeps_every_byte(capsule):
    assert capsule("run", "--", "cat", input=b"\xff\0\x1b[1m\r\n.", text=False).stdout == b"\xff\0\x1b[1m\r\n."
    assert capsule("pipe", input=b"\xff\0\r\n.", text=False).stdout == b"\xff\0\r\n."


def test_one_line_of_50_mb_is_stored_whole(capsule):
    line = b"abcdefghi " * 5_000_000
    view = capsule("pipe", "--command", "tool", "--exit-code", "0", input=line, text=False).stdout.decode()
    assert len(view) < 30_000
    assert capsule("expand", recovery_id(view), "--raw", text=False).stdout == line


def test_variables_and_open_files_are_the_caller_s(capsule, workspace):
    env = {name: os.environ[name] for name in ("PATH", "CAPSULE_STATE")}
    assert dict(line.split("=", 1) for line in capsule("run", "--", "env", env=env).stdout.splitlines()) == env
    through_a_descriptor = subprocess.check_output(["bash", "-c", "capsule run -- cat <(echo hi)"])
    assert through_a_descriptor == b"hi\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_command_and_its_output_is_still_shown(workspace, number):
    words = ["sh", "-c", "echo begun; echo $$ > pid; exec sleep 600"]
    process = subprocess.Popen(
        [CAPSULE, "run", "--", *words],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    child = written_pid(workspace / "pid")
    process.send_signal(number)
    assert (process.communicate()[0], process.returncode) == (b"begun\n", 128 + number)
    assert is_gone(child)


def test_at_a_terminal_a_prompt_shows_and_ctrl_c_arrives_once(workspace):
    (workspace / "ask.py").write_text(
        "import signal, time\n"
        "count = []\n"
        "signal.signal(signal.SIGINT, lambda *_: count.append(1))\n"
        "print('hello', input('Name? '), flush=True)\n"
        "while not count: time.sleep(0.01)\n"
        "time.sleep(0.5)\n"
        "print('interrupts:', len(count))\n"
    )
    answers = [("Name? ", "you\n"), ("hello you", "\x03")]
    status, screen = at_terminal("run", "--", sys.executable, "ask.py", answers=answers)
    assert status == 0 and "interrupts: 1" in screen


def test_a_background_child_lives_on_and_is_still_heard(workspace):
    line = "(until [ -e go ]; do sleep 0.05; done; echo late) & echo early"
    with subprocess.Popen([CAPSULE, "run", "--", "sh", "-c", line], stdout=subprocess.PIPE) as process:
        assert process.wait() == 0
        (workspace / "go").touch()
        assert process.stdout.read() == b"early\nlate\n"


def test_a_time_out_ends_the_whole_group(capsule, workspace):
    line = "sleep 600 & echo $!; touch begun; wait"
    done = timed_out_once_begun(lambda ms: capsule("run", "--timeout-ms", ms, "--json", "--", "sh", "-c", line))
    result = json.loads(done.stdout)
    assert (done.returncode, result["timed_out"]) == (124, True) and "timed out" in done.stderr
    wait_until(lambda: is_gone(int(result["text"])))


@pytest.mark.parametrize("state", ["{}/file/state", "relative"])
def test_without_a_store_all_output_and_the_status_come_through(capsule, workspace, monkeypatch, state):
    (workspace / "file").write_bytes(COLOURED)
    (workspace / "tool").write_text("cat file; exit 3")
    monkeypatch.setenv("CAPSULE_STATE", state.format(workspace))
    done = capsule("run", "--", "sh", "tool", text=False)
    assert (done.returncode, done.stdout) == (3, COLOURED)
    doctor = capsule("doctor")
    report = doctor.stdout + doctor.stderr
    assert doctor.returncode == 1 and state.format(workspace) in report and "CAPSULE_STATE" in report


@pytest.mark.parametrize("lines", [200_000, 2_000_000])
def test_on_a_full_disk_nothing_is_lost(capsule, lines):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    done = capsule("run", "--", "sh", "-c", f"seq {lines}; exit 3", preexec_fn=fill_disk)
    assert done.returncode == 3
    assert done.stdout.split() == [str(number) for number in range(1, lines + 1)]


def test_a_corrupt_store_loses_nothing(capsule, engine):
    capsule_id = engine.reduce(COLOURED, command="tool").capsule_id
    for path in engine.state.path.rglob("*"):
        if path.is_file() and path.name != "key":
            path.write_bytes(b"rubbish" * 1000)
    done = capsule("expand", capsule_id, "--raw")
    assert (done.returncode, done.stdout) == (1, "") and "doctor" in done.stderr
    shown = capsule("pipe", input=COLOURED + b"more\n", text=False).stdout
    if new_id := recovery_id(shown.decode()):
        shown = capsule("expand", new_id, "--raw", text=False).stdout
    assert shown == COLOURED + b"more\n"


def test_secrets_are_only_in_the_private_original_and_a_purge_leaves_no_copy(capsule, engine, workspace):
    import zstandard

    def holders(secret):
        files = {path: path.read_bytes() for path in engine.state.path.rglob("*") if path.is_file()}
        for path, data in files.items():
            if (start := data.find(zstandard.FRAME_HEADER)) >= 0:
                files[path] += zstandard.ZstdDecompressor().decompressobj().decompress(data[start:])
        return [path for path, data in files.items() if secret in data]

    (workspace / "out").write_bytes(COLOURED + b"PASSWORD=FAKE-654321\n")
    (workspace / "tool").write_text("cat out")
    capsule_id = recovery_id(capsule("run", "--", "sh", "tool", "--token=FAKE-123456", umask=0o022).stdout)
    assert holders(b"FAKE-123456") == []
    assert [capsule_id[-12:] in path.name for path in holders(b"FAKE-654321")] == [True]
    for path in (engine.state.path, *engine.state.path.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    assert capsule("purge", "all", "--confirm").returncode == 0
    assert holders(b"FAKE-654321") == []


def test_pipe_exits_0_and_remembers_nothing(capsule):
    usual = capsule("pipe", "--command", "make", "--exit-code", "2", input=COLOURED, text=False)
    through_click = capsule("pipe", "--exit-code=2", "--command=make", input=COLOURED, text=False)
    assert (usual.returncode, through_click.returncode) == (0, 0)
    assert usual.stdout == through_click.stdout and b"[exit 2; capsule expand cap_" in usual.stdout


def test_capsule_raw_leaves_one_command_alone(capsule):
    done = capsule("pipe", input=COLOURED, text=False, env={**os.environ, "CAPSULE_RAW": "1"})
    assert done.stdout == COLOURED


@pytest.mark.parametrize("args", [["pipe", "--command", "make"], ["run", "--", "cat"]])
def test_the_usual_forms_import_nothing_slow(capsule, args):
    done = capsule(*args, input=PAD, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pluggy" in imported
    assert not imported & {"cattrs", "click", "mcp", "rich"}


def test_what_a_plugin_prints_stays_off_stdout(capsule, tmp_path, monkeypatch):
    source = """
import os
from capsule_core import hookimpl
print("noise at import")
@hookimpl
def capsule_receipt():
    print("noise in a hook")
    os.write(1, b"noise from below")
"""
    install_plugin(tmp_path / "site", monkeypatch, source)
    done = capsule("pipe", input="fine\n")
    assert done.stdout == "fine\n" and done.stderr.count("noise") == 3


def test_leading_assignments_set_variables_as_in_a_shell(capsule):
    done = capsule("run", "--", "ONE=a b", "TWO=$HOME", "printenv", "ONE", "TWO")
    assert (done.returncode, done.stdout) == (0, "a b\n$HOME\n")


def test_an_empty_word_is_no_success(capsule):
    done = capsule("run", "--", "")
    assert (done.returncode, done.stdout) == (127, ": command not found\n")


def test_the_command_runs_even_if_nobody_takes_its_output(workspace):
    done = subprocess.run(f"'{CAPSULE}' run -- 'echo x; touch ran; exit 3' >&-", shell=True, capture_output=True)
    assert (done.returncode, done.stderr, (workspace / "ran").exists()) == (3, b"", True)
