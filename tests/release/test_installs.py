"""Build real installs of this checkout and use them. They download packages, so they run in CI or when asked for:

CAPSULE_TEST_INSTALLS=1 python -m pytest tests/release/test_installs.py
"""

import asyncio
import http.server
import json
import os
import re
import shlex
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import hypothesis
import pytest
from mcp import Client, StdioServerParameters

from capsule_core import recovery_id
from tests.plugins.hosts.conftest import host_with  # noqa: F401
from tests.plugins.hosts.driver import Shell
from tests.plugins.hosts.scenes import NOISE, capsule_in

ROOT = Path(__file__).resolve().parents[2]
INSTALLING = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
"""The user's own variables and home folder, which say where packages come from."""
LARGEST_PLAIN_INSTALL = 130 * 10**6
pytestmark = pytest.mark.skipif(not os.environ.get("CAPSULE_TEST_INSTALLS"), reason="it downloads packages")


def install(*command, **variables):
    done = subprocess.run(list(map(str, command)), env=INSTALLING | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class Install:
    def __init__(self, prefix):
        self.prefix, self.python = prefix, prefix / "bin/python"

    def run(self, *args, status=0):
        done = subprocess.run([self.prefix / "bin/capsule", *args], capture_output=True, text=True, input="")
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout + done.stderr

    def advice(self, *args):
        """Give the command that a call names for its missing extra."""
        return shlex.split(re.search(r"extra\. To install it: (.*)", self.run(*args, status=1))[1])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """As a newcomer makes it: with pip, which stays in it and compiles every module."""
    made = Install(tmp_path_factory.mktemp("plain"))
    install(sys.executable, "-m", "venv", made.prefix)
    install(made.python, "-m", "pip", "install", ROOT)
    return made


@pytest.fixture(scope="module")
def lowest(tmp_path_factory, need):
    made = Install(tmp_path_factory.mktemp("lowest"))
    install(need("uv"), "venv", "--python", sys.executable, made.prefix)
    wanted = ["-e", f"{ROOT}[all]", "mcp>=2"]  # The oldest SDK that runs the server.
    install("uv", "pip", "install", "--python", made.python, "--resolution", "lowest-direct", *wanted)
    return made


@pytest.fixture(params=["plain", "lowest"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def page(monkeypatch, workspace):
    """The address of a page on loopback, which the settings allow."""
    (workspace / "zoo.html").write_text("<!doctype html><h1>Zoo</h1><p>The quokka sleeps.")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("CAPSULE_FETCH_ALLOW_HOSTS", f"127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        yield f"http://127.0.0.1:{server.server_port}/zoo.html"
        server.shutdown()


def test_a_plain_install_is_small(plain):
    size = sum(path.lstat().st_blocks * 512 for path in plain.prefix.rglob("*"))
    print(f"A plain install takes {size / 10**6:.1f} MB")
    assert size < LARGEST_PLAIN_INSTALL


def test_the_lowest_install_has_the_versions_that_are_declared(lowest):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][name] for name in ("jq", "project", "research", "web"))
    floors = dict(
        re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", each).groups()
        for group in (project["dependencies"], *extras, ["mcp>=2"])
        for each in group
    )
    script = "import importlib.metadata as m, json, sys; print(json.dumps({n: m.version(n) for n in sys.argv[1:]}))"
    found = json.loads(subprocess.check_output([lowest.python, "-c", script, *floors]))
    assert {name: version for name, version in found.items() if not f"{version}.".startswith(f"{floors[name]}.")} == {}


def test_the_command_line_does_the_main_job(either, workspace):
    log = "".join(f"tests/test_a.py::test_{number} PASSED [ 50%]\n" for number in range(300)) + "300 passed in 1s\n"
    (workspace / "pytest").write_text(f"#!/bin/sh\ncat <<END\n{log}END\n")
    (workspace / "pytest").chmod(0o755)
    view = either.run("run", "--", "./pytest", "-v")
    assert len(view) < len(log) / 10 and either.run("expand", recovery_id(view.splitlines()[-1]), "--raw") == log
    assert "project" in either.run("discover") and "install" in either.run("--help")
    assert "--max-tokens" in either.run("project", "--help") and "--refresh" in either.run("fetch", "--help")
    assert "pytest" in either.run("gain")
    (workspace / "a.md").write_text("Connections are retried.\n")
    either.run("index", ".")
    assert "a.md:1" in either.run("search", "retry connection")
    assert "42" in either.run("execute", "print(6 * 7)")
    assert "No skills" in either.run("skills", "merge PDFs")
    either.run("purge", "all", "--confirm")


def test_the_server_answers(either, workspace):
    async def talk():
        command = StdioServerParameters(command=str(either.prefix / "bin/capsule"), args=["mcp"], env=dict(os.environ))
        async with Client(command) as client:
            return await client.call_tool("capsule_read", {"action": "discover"})

    assert "expand" in asyncio.run(talk()).content[0].text


@pytest.mark.host
@pytest.mark.parametrize("name, args", [("claude", ["--allowedTools", "Bash"]), ("codex", ["-s", "workspace-write"])])
def test_a_real_host_gets_short_output(either, host_with, name, args):  # noqa: F811
    host = host_with(name)
    host.install(python=either.python)
    (shown,) = host.play([Shell("./noisy 1")], *args).outputs
    assert len(shown) < len(NOISE) / 2
    assert host.run(either.python, "-m", "capsule_cli", "expand", capsule_in(shown), "--raw").stdout == NOISE
    doctor = host.run(either.python, "-m", "capsule_cli", "doctor")
    assert doctor.returncode == 0, doctor.stdout


def test_a_missing_extra_is_named_and_the_rest_of_a_folder_is_still_indexed(plain, workspace, page):
    (workspace / "a.md").write_text("wombat\n")
    calls = {"project": ["project", "query", "x"], "web": ["fetch", page], "research": ["tui"]}
    for extra, call in {**calls, "jq": ["execute", ".", "--language", "jq"]}.items():
        assert plain.advice(*call) == [str(plain.python), "-m", "pip", "install", f"{ROOT}[{extra}]"]
    assert re.search(r"Indexed 1 file.*zoo\.html.*pip install.*\[web\]", plain.run("index", "."), re.DOTALL)
    plain.run("new", "trial")
    assert "trial" in plain.run("list")
    assert plain.advice("export", "1", "--format", "html")[-1] == f"{ROOT}[research]"


def test_the_advice_adds_the_extra_to_a_uv_tool_and_keeps_what_it_had(need, tmp_path, workspace, page):
    folders = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    plugin = ROOT / "examples/capsule-terraform"
    install(need("uv"), "tool", "install", "--python", sys.executable, f"{ROOT}[jq]", "--with", plugin, **folders)
    tool = Install(tmp_path / "tools/capsule-evidence")
    install(*tool.advice("fetch", page), **folders)
    assert "quokka" in tool.run("fetch", page) and "terraform" in tool.run("plugins")
    subprocess.run([tool.python, "-c", "import jq"], check=True)


SOURCES = {
    "a.py": "def quokka():\n    pass\n",
    "a.js": "function quokka() {}\n",
    "a.ts": "function quokka(): void {}\n",
    "a.tsx": "function quokka() { return <b/> }\n",
    "a.go": "package a\nfunc quokka() {}\n",
    "a.rs": "fn quokka() {}\n",
    "A.java": "class Quokka {}\n",
    "a.c": "void quokka() {}\n",
    "a.cpp": "class Quokka {};\n",
    "a.md": "# Quokka\n",
}


def test_each_extra_works_at_its_lowest_versions(lowest, workspace, page):
    assert "# Zoo\nThe quokka sleeps." in lowest.run("fetch", page)
    assert "42" in lowest.run("execute", "6 * 7", "--language", "jq")
    for name, source in SOURCES.items():
        (workspace / name).write_text(source)
    scan = json.loads(lowest.run("project", "scan", "--json"))
    assert (scan["symbols"], scan["unparsable"]) == (len(SOURCES), 0)
    assert "def quokka" in lowest.run("project", "query", "a.py quokka")
    lowest.run("new", "trial")
    assert "Wrote" in lowest.run("export", "1", "--format", "html")


def test_the_users_of_the_extras_pass_their_tests_at_the_lowest_versions(lowest):
    tools = ["pytest", "pytest-timeout", f"hypothesis=={hypothesis.__version__}", "bpe-openai"]
    install("uv", "pip", "install", "--python", lowest.python, *tools)
    names = "research/test_tui research/test_html_report project/test_languages knowledge/test_fetch kit/test_walk"
    files = [f"tests/plugins/{name}.py" for name in names.split()]
    command = [lowest.python, "-m", "pytest", "-qx", "--timeout=120", "--timeout-method=thread", *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
