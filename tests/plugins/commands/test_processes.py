import json
import os
import subprocess
import sys
import threading
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.kit import spooling
from capsule_plugins.kit.launching import command_argv, launch_plan
from capsule_plugins.kit.processes import run_process
from tests.cli.support import is_gone, timed_out_once_begun, wait_until, written_pid


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_both_streams_come_in_the_order_written():
    assert run_process(["sh", "-c", "echo 1; echo 2 >&2; echo 3"]).data == b"1\n2\n3\n"


def test_stderr_can_be_kept_apart_while_a_large_input_is_fed():
    data = os.urandom(6 << 20)
    with run_process(["sh", "-c", "cat; echo done >&2"], input=data, merge_stderr=False) as finished:
        assert (finished.data, finished.stderr) == (data, b"done\n")


def test_statuses_are_a_shell_s(workspace):
    (workspace / "plain").write_text("exit 0")
    script(workspace / "no-shebang", "exit 7")
    calls = [["no-such-program"], ["./plain"], [str(workspace)], ["./no-shebang"], ["sh", "-c", "kill -9 $$"]]
    assert [run_process(argv).exit_code for argv in calls] == [127, 126, 126, 7, 137]


def test_a_time_out_keeps_the_output_and_ends_a_grandchild_that_ignores_the_signal(workspace):
    line = "trap '' TERM; sleep 600 & echo $!; touch begun; wait"
    finished = timed_out_once_begun(lambda ms: run_process(["sh", "-c", line], timeout=ms / 1000))
    assert (finished.exit_code, finished.timed_out) == (124, True)
    wait_until(lambda: is_gone(int(finished.text)))


def test_a_process_that_cannot_be_ended_is_not_waited_on_for_ever(monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("kill", "killpg"):
            patch.setattr(os, name, refused := mock.Mock(side_effect=PermissionError))
        patch.setattr("capsule_plugins.kit.processes._KILL_SECONDS", 0.1)
        finished = run_process(["sleep", "600"], timeout=0.01)
    os.kill(refused.call_args.args[0], 9)
    assert (finished.exit_code, finished.timed_out) == (124, True)


def test_cancelling_ends_the_group(workspace):
    cancelled = threading.Event()
    threading.Thread(target=lambda: written_pid(workspace / "pid") and cancelled.set()).start()
    finished = run_process(["sh", "-c", "sleep 600 & echo $! > pid; wait"], cancelled=cancelled)
    assert finished.stopped == "cancelled"
    wait_until(lambda: is_gone(written_pid(workspace / "pid")))


def test_endless_output_is_stopped_at_the_limit():
    finished = run_process(["yes"], max_bytes=100_000)
    assert finished.stopped == "output limit"
    assert len(finished.data) > 100_000 and finished.exit_code != 0


def test_output_past_the_limit_is_not_gathered_while_a_stubborn_command_is_ended():
    finished = run_process(["sh", "-c", "trap '' TERM; exec yes"], max_bytes=100_000)
    assert len(finished.data) < 3 << 20


def test_a_background_child_that_holds_the_output_is_not_waited_for():
    finished = run_process(["sh", "-c", "sleep 600 & echo $!"])
    assert (finished.exit_code, finished.left_children) == (0, True)
    wait_until(lambda: is_gone(int(finished.text)))


@given(st.lists(st.binary(max_size=40), max_size=12), st.integers(0, 500), st.integers(0, 500))
def test_a_spool_reads_back_any_part_across_disk_and_memory(pieces, start, size):
    with pytest.MonkeyPatch.context() as patch, spooling.Spool() as spool:
        patch.setattr(spooling, "_MEMORY_BYTES", 30)
        for piece in pieces:
            spool.append(piece)
        spool.seek(start)
        assert spool.read(size) == b"".join(pieces)[start : start + size]


def test_only_a_command_that_is_more_than_a_name_gets_a_shell(workspace):
    program = script(workspace / "my tool", "#!/bin/sh\n")
    assert command_argv("git", ["a|b"]) == ["git", "a|b"]
    assert command_argv("git") == ["git"]
    assert command_argv(str(program)) == [str(program)]
    assert command_argv("a | b")[1:] == ["-c", "a | b"]


class TestWindowsPlan:
    @pytest.fixture
    def plan(self, workspace):
        env = {**os.environ, "Path": f"{workspace / 'nowhere'};{workspace}", "PATHEXT": ".EXE;.CMD"}
        del env["PATH"]
        return lambda *argv: launch_plan(argv, env, workspace, windows=True)

    def start(self, plan):
        env = {**plan.env, "PATH": os.environ["PATH"], "POWERSHELL_TELEMETRY_OPTOUT": "1"}
        env["POWERSHELL_UPDATECHECK"] = "Off"
        return subprocess.run(plan.argv, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    def test_programs_are_found_in_the_order_of_pathext_and_started_directly(self, plan, workspace):
        for name in ("tool", "tool.cmd", "tool.exe"):
            (workspace / name).touch()
        assert plan("tool", "a b").argv == [str(workspace / "tool.exe"), "a b"]
        with pytest.raises(FileNotFoundError):
            plan("other")

    def test_a_powershell_script_gets_its_arguments_as_text_and_gives_its_status(self, plan, workspace, need):
        need("pwsh")
        (workspace / "it's.ps1").write_text(
            "param($Name) ConvertTo-Json -Compress @($Name, $args, $env:CAPSULE_LAUNCH); exit 3"
        )
        words = ["a b", "$(New-Item made)", "'; exit 9", '"', "", "2026-01-02T03:04:05Z", "007", "語"]
        launch = plan("it's", *words, "-Name", "named")
        assert "-NonInteractive" in launch.argv and "New-Item" not in " ".join(launch.argv)
        done = self.start(launch)
        assert (done.returncode, json.loads(done.stdout)) == (3, ["named", words, None])

    def test_a_batch_file_gets_cmd_s_operators_in_quotes(self, plan, workspace, need):
        """A shell script stands in for the batch file. PowerShell splits its command line by the rules of Windows."""
        need("pwsh")
        script(workspace / "npm.cmd", '#!/bin/sh\nprintf "%s\\n" "$@"; exit 4')
        words = ["install", "a&b", "two words", "", 'say "hi"', "dir name\\"]
        launch = plan("npm", *words)
        assert '="a&b"' in json.loads(launch.env["CAPSULE_LAUNCH"])["words"]
        done = self.start(launch)
        assert (done.returncode, done.stdout.splitlines()) == (4, words)

    @pytest.mark.parametrize("word", ["%PATH%", "a\nb"])
    def test_an_argument_that_cmd_would_alter_is_refused(self, plan, workspace, word):
        (workspace / "npm.cmd").touch()
        with pytest.raises(OSError, match="would alter"):
            plan("npm", word)


def test_output_arrives_in_a_process_with_over_a_thousand_open_files():
    script = """
import os, resource
from capsule_plugins.kit.processes import run_process
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
held = [os.dup(1) for _ in range(1100)]
print(run_process(["echo", "heard"]).text, end="")
"""
    assert run_process([sys.executable, "-c", script]).text == "heard\n"


def test_an_interrupt_just_after_the_start_ends_the_child(workspace, monkeypatch):
    def interrupt(_):
        written_pid(workspace / "pid")
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_process(["sh", "-c", "echo $$ > pid; exec sleep 600"], input=b"")
    assert is_gone(written_pid(workspace / "pid"))
