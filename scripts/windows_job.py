"""Capsule's main job on Windows, through real processes. `check_wine.sh` runs this under Wine.

On Windows itself, with Capsule and pytest installed: python -m pytest scripts/windows_job.py
"""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from capsule_core import Engine
from capsule_plugins.hosts.codex.permissions import _plain_commands
from capsule_plugins.hosts.codex.rollout import rollout_at

CAPSULE = [sys.executable, "-P", "-m", "capsule_cli"]
FOREIGN = "λ→語"
"""No code page holds all of these."""
LOG = "".join(f"step {number} ok\r\n" for number in range(1, 3001)).encode() + f"error: {FOREIGN}\r\n\x1a\0".encode()
PRINT_LOG = "import sys; sys.stdout.buffer.write(open('log', 'rb').read()); sys.exit(3)"
PLAN = f"""\
hypothesis = "{FOREIGN} is large."
predictions = ["x is above 0.5."]
analysis_plan = "Measure x."
results_contract = {{ x = "The measurement." }}
checks = [{{ id = "main", kind = "expr", expr = "results.x > 0.5" }}]
"""
EXPERIMENT = f"""\
import json, os
print("{FOREIGN}")
os.makedirs("results", exist_ok=True)
json.dump({{"x": 0.9, "noise": int(os.environ["CAPSULE_SEED"]) // 2}}, open("results/results.json", "w"))
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    assert sys.platform == "win32" and not sys.flags.utf8_mode
    home = tmp_path / f"Test User's {FOREIGN}"
    (home / "project").mkdir(parents=True)
    (home / "project/log").write_bytes(LOG)
    monkeypatch.chdir(home / "project")
    for name in [name for name in os.environ if name.startswith(("CAPSULE_", "CLAUDE", "CODEX"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("USERPROFILE", str(home))
    # Git Bash and other tools set this, and the hosts do not go by it.
    monkeypatch.setenv("HOME", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("CAPSULE_STATE", str(home / "state"))
    yield home
    errors = home / "state/errors.log"
    assert not errors.exists(), errors.read_text(encoding="utf-8")


def start(argv, stdin=b"", status=0):
    done = subprocess.run(argv, input=stdin, capture_output=True, timeout=300)
    assert done.returncode == status, ascii(done.stdout[-2000:] + done.stderr[-2000:])
    return done.stdout


def capsule(*args, **options):
    return start([*CAPSULE, *args], **options).decode()


def id_in(view):
    return re.search(r"cap_[0-9a-f]{16}", view)[0]


def original_of(view):
    assert f"error: {FOREIGN}" in view and len(view) < len(LOG) / 4
    return start([*CAPSULE, "expand", id_in(view), "--raw"])


@contextlib.contextmanager
def server(argv=(*CAPSULE, "mcp")):
    """Give `call(action, **payload)`, which goes through a real client to a server that stays up."""
    from anyio.from_thread import start_blocking_portal

    parameters = StdioServerParameters(command=argv[0], args=list(argv[1:]), env=dict(os.environ))
    with (
        Path(os.devnull).open("w") as nowhere,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(parameters, errlog=nowhere))) as client,
    ):

        def call(action, *, fails=False, **payload):
            arguments = {"action": action, "payload": payload}
            result = portal.call(lambda: asyncio.wait_for(client.call_tool("capsule", arguments), 300))
            assert result.is_error == fails, ascii(result.content[0].text)
            return result.content[0].text

        yield call


def test_pipe_shortens_and_keeps_every_byte():
    assert original_of(capsule("pipe", "--command", "make", "--exit-code", "3", stdin=LOG)) == LOG
    assert start([*CAPSULE, "pipe"], b"a\r\nb\n\x1a\xff") == b"a\r\nb\n\x1a\xff"


def test_run_keeps_the_status_and_the_arguments():
    assert original_of(capsule("run", "--", sys.executable, "-c", PRINT_LOG, status=3)) == LOG
    words = ["*", "~", "%OS%", 'a "b" \\', FOREIGN]
    echo = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *words]
    assert json.loads(capsule("run", "--timeout-ms", "99000", "--", *echo)) == words


@pytest.mark.parametrize(("then", "status"), [("time.sleep(600)", 124), ("pass", 0)])
def test_a_command_is_ended_with_all_that_it_started(then, status):
    """A file that a process holds cannot be deleted."""
    child = "import time; held = open('held', 'w'); time.sleep(600)"
    parent = f"""
import os, subprocess, sys, time
subprocess.Popen([sys.executable, "-c", {child!r}], stdout=sys.stdout)
while not os.path.exists("held"): time.sleep(0.05)
print("begun", flush=True)
{then}"""
    payload = {"command": sys.executable, "args": ["-c", parent], "timeout_ms": 15_000}
    said = subprocess.run([*CAPSULE, "call", "run", json.dumps(payload)], input=b"", capture_output=True, timeout=120)
    assert b"begun" in said.stdout and (b"timed out" in said.stdout) == (status == 124)
    for _ in range(100):
        with contextlib.suppress(PermissionError):
            Path("held").unlink(missing_ok=True)
        time.sleep(0.05 * Path("held").exists())
    assert not Path("held").exists()


def test_claude_code_is_installed_hooked_examined_and_uninstalled(home):
    settings = home / ".claude/settings.json"
    settings.parent.mkdir()
    settings.write_bytes(before := f'{{\r\n  "model": "{FOREIGN}"\r\n}}\r\n'.encode("utf-8-sig"))
    assert str(settings) in capsule("install", "claude", "--yes")
    assert "Nothing was changed" in capsule("install", "claude", "--yes")

    hooks = json.loads((home / ".claude/capsule/hooks/claude.json").read_bytes())["hooks"]
    [hook] = hooks["SessionStart"][0]["hooks"]
    event = {"session_id": "s", "cwd": str(Path.cwd()), "hook_event_name": "PostToolUse", "tool_name": "Bash"}
    result = {"stdout": LOG[-20_000:-2].decode(), "stderr": "", "interrupted": False}
    event |= {"tool_use_id": "t", "tool_input": {"command": "make"}, "tool_response": result}
    answer = json.loads(start([hook["command"], *hook["args"]], json.dumps(event, ensure_ascii=False).encode()))
    view = answer["hookSpecificOutput"]["updatedToolOutput"]["stdout"]
    assert original_of(view) == LOG[-20_000:-2]

    registered = json.loads((home / ".claude/capsule/.claude-plugin/plugin.json").read_bytes())["mcpServers"]["capsule"]
    with server([registered["command"], *registered["args"]]) as call:
        assert "step 1600 ok" in call("expand", capsule_id=id_in(view), start_line=1, end_line=90)
    assert re.search(r"ok +claude hooks", capsule("doctor"))

    capsule("uninstall", "claude", "--yes")
    assert [*settings.parent.iterdir()] == [settings] and settings.read_bytes() == before


def test_codex_is_installed_and_uninstalled(home):
    config = home / ".codex/config.toml"
    config.parent.mkdir()
    config.write_bytes(before := f'model = "{FOREIGN}"\r\n'.encode())
    capsule("install", "codex", "--yes")
    registered = tomllib.loads(config.read_text(encoding="utf-8"))["mcp_servers"]["capsule"]
    with server([registered["command"], *registered["args"]]) as call:
        assert original_of(call("run", command=sys.executable, args=["-c", PRINT_LOG])) == LOG
    capsule("uninstall", "codex", "--yes")
    assert [*config.parent.iterdir()] == [config] and config.read_bytes() == before


def test_the_server_reads_edits_searches_and_runs_programs():
    Path("shop").mkdir()
    source = Path("shop/prices.py")
    source.write_bytes(f"def gross_price(net):\r\n    return net * 1.2  # {FOREIGN}\r\n".encode())
    with server() as call:
        assert FOREIGN in call("file", path=str(source.absolute()).lower())
        assert "shop/prices.py" in call("project", operation="query", query="gross_price")
        call("file", operation="edit", path="shop\\prices.py", ops=[["r", "1.2", "1.19"]])
        assert source.read_bytes() == f"def gross_price(net):\r\n    return net * 1.19  # {FOREIGN}\r\n".encode()
        assert "1.19" in call("project", operation="query", query="gross_price")
        call("index", path="shop")
        assert FOREIGN in call("search", query="gross_price")
        assert FOREIGN in call("execute", code=f"print('{FOREIGN}')")
        job = re.search(r"job_[0-9a-f]{12}", call("execute", code="print(6 * 7)", background=True))[0]
        assert "42" in call("execute", job_id=job, timeout_ms=60_000)


def test_a_state_file_is_replaced_once_its_reader_has_closed_it():
    state = Engine().state
    state.write("file", b"old")
    threading.Timer(0.5, (state.path / "file").open("rb").close).start()
    state.write("file", b"new")
    assert (state.path / "file").read_bytes() == b"new"


def test_placeholders_and_files_in_the_current_folder_are_not_taken_for_programs(home, monkeypatch):
    (home / "WindowsApps").mkdir()
    for path in (home / "WindowsApps/python3.exe", Path("python3.exe")):
        path.touch()
    monkeypatch.setenv("PATH", f"{home / 'WindowsApps'};{os.environ['PATH']}")
    assert "42" in capsule("call", "execute", '{"code": "print(6 * 7)"}')


def test_a_project_is_the_same_in_any_letter_case():
    view = capsule("pipe", "--command", "make", stdin=LOG)
    os.chdir(str(Path.cwd()).swapcase())
    with server() as call:
        assert "step 7 ok" in call("expand", capsule_id=id_in(view), start_line=7, end_line=7)


def test_codex_is_understood_where_it_names_a_windows_path():
    row = {"payload": {"type": "item_completed", "item": {"id": "call", "cwd": Path.cwd().as_uri()}}}
    Path("rollout.jsonl").write_text(json.dumps(row) + "\n")
    assert rollout_at(Path("rollout.jsonl")).finished("call").cwd == Path.cwd()
    assert ["C:\\Git\\git.exe", "push"] in _plain_commands(r"PowerShell -NoProfile -Command 'C:\Git\git.exe push'")


def test_purge_and_repair_work_while_the_server_runs():
    with server() as call:

        def work():
            call("remember", content="Prices are kept in cents.")
            assert "cents" in call("search", query="prices")
            return call("run", command=sys.executable, args=["-c", PRINT_LOG])

        view = work()
        capsule("doctor", "--repair")
        assert original_of(view) == LOG
        capsule("purge", "all", "--confirm")
        call("expand", capsule_id=id_in(view), fails=True)
        assert "cents" not in call("search", query="prices")
        assert original_of(work()) == LOG


def test_a_research_capsule_goes_from_question_to_verdict_through_pipes():
    capsule("new", f"Is {FOREIGN} large")
    [folder] = Path("capsules").glob("0001*")
    (folder / "prereg.toml").write_text(PLAN, encoding="utf-8")
    capsule("freeze", "1")
    (folder / "run.py").write_text(EXPERIMENT, encoding="utf-8")
    capsule("run", "1")
    assert "verified" in capsule("verify", "1", "--no-judge")
    assert FOREIGN in (folder / "results/stdout.log").read_text(encoding="utf-8")
    assert all(FOREIGN in capsule(*words) for words in (["list"], ["show", "1"], ["search", "large"]))
    capsule("mkdir", "done")
    capsule("mv", "1", "done")
    capsule("export", "1", "--out", "bundle.zip")
    assert "verified" in capsule("check", "bundle.zip")
    capsule("rm", "1", "--yes")
    assert not list(Path("capsules").rglob("run.py"))
