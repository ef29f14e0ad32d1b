"""The skill's files, and the words that the server has for each client."""

import asyncio
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from capsule_core import Caller, Engine
from capsule_core.hookspecs import McpClient
from capsule_core.plugin import SettingsError
from capsule_mcp.wording import wording_for
from capsule_plugins.hosts.checks import check_host
from capsule_plugins.kit.hosts import host_named, hosts_of
from capsule_plugins.kit.hosts.host import STANDING_TOKENS
from capsule_plugins.kit.hosts.install.installer import plan_install, plan_uninstall
from capsule_plugins.kit.hosts.install.skill import skill_text
from tests.mcp.test_server import connect
from tests.plugins.hosts.scenes import NOISE

BLOCK = "a.py\n<<<<<<< SEARCH\nx\n=======\ny\n>>>>>>> REPLACE\n"


def skills_in(home):
    return sorted(str(path.relative_to(home)) for path in home.rglob("*") if path.is_file() and "-cli" in str(path))


def test_each_host_has_a_copy_of_its_own_which_allows_nothing(engine, private_world, monkeypatch):
    monkeypatch.setenv("PATH", "")
    home, hosts = private_world / "home", hosts_of(engine)
    for host in hosts:
        plan_install(host).apply()
    found = skills_in(home)
    assert found == [
        ".claude/capsule/skills/capsule-cli/SKILL.md",
        ".codex/skills/capsule-cli/SKILL.md",
        ".config/opencode/skills/capsule-cli/SKILL.md",
        ".copilot/skills/capsule-cli/SKILL.md",
        ".gemini/extensions/capsule/commands/capsule-cli.toml",
        ".pi/agent/skills/capsule-cli/SKILL.md",
    ]
    for name in found:
        text = (home / name).read_text()
        keys = tomllib.loads(text) if name.endswith("toml") else re.findall(r"(?m)^(\S+):", text.split("---\n")[1])
        assert set(keys) <= {"name", "description", "disable-model-invocation", "prompt"} and "capsule uses" in text
    for left, host in enumerate(hosts, 1):
        plan_uninstall(host).apply()
        assert len(skills_in(home)) == len(hosts) - left
    assert not list(home.rglob("skills"))


def test_a_users_skill_is_never_touched_and_a_stale_one_is_found_and_renewed(engine):
    host = host_named("copilot", engine)
    path = host.skill_home / "capsule-cli/SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_text("Mine.")
    with pytest.raises(SettingsError, match="is not Capsule's"):
        plan_install(host)
    plan_uninstall(host).apply()
    assert path.read_text() == "Mine."

    path.unlink()
    plan_install(host).apply()
    path.write_text(skill_text(host).replace("capsule uses", "capsule callers"))
    [check] = check_host(host, Caller().cwd)
    assert str(path) in check.detail and "capsule install copilot" in check.fix
    plan_install(host).apply()
    assert path.read_text() == skill_text(host)


def test_each_command_and_option_in_the_skill_exists(engine, capsule):
    text = skill_text(host_named("claude", engine))
    sections = re.findall(r"(?ms)^## capsule (\w+)(.*?)(?=^## |\Z)", text)
    assert {"read", "uses", "find", "edit"} <= {name for name, _ in sections}
    for name, body in sections:
        for option in re.findall(r"(?<![\w-])--\w[\w-]+", body):
            assert option in capsule(name, "--help").stdout


def test_without_the_extra_its_commands_are_not_offered():
    code = """
import sys, capsule_core
sys.modules["numpy"] = None
from capsule_mcp.server import CapsuleServer
from capsule_mcp.wording import wording_for
from capsule_plugins.kit.hosts import host_named
from capsule_plugins.kit.hosts.install.skill import skill_text
engine = capsule_core.Engine()
server = CapsuleServer(engine)
print(skill_text(host_named("claude", engine)))
print(*(wording_for(server._client_named(name), server._offered) for name in ("codex", "any")))
"""
    told = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert told.count("capsule edit") >= 2 and not re.search(r"\b(?:uses|outline|[Aa]ffected|capsule read)\b", told)


@pytest.mark.parametrize("action", ["read", "outline", "uses", "find", "tests"])
def test_a_bare_name_is_a_payload_as_the_descriptions_say(workspace, engine, action):
    (workspace / "cart.py").write_text("class Cart:\n    size = 0\n")
    (workspace / "test_cart.py").write_text("from cart import Cart\n\ndef test_size():\n    assert Cart()\n")
    assert "cart.py" in engine.call(action, "Cart").text


def test_the_benchmarks_are_priced_with_what_the_accounts_charge():
    assert (
        f"--real-routes --overhead {STANDING_TOKENS}`" in (Path(__file__).parents[3] / "docs/benchmarks.md").read_text()
    )


def test_a_long_description_fits_what_claude_code_keeps(engine):
    words = wording_for(McpClient("any", defers_tools=True), engine.actions)
    assert max(len(words.capsule), len(words.capsule_read)) <= 2048


@pytest.mark.parametrize(
    ("client", "mode", "variables", "is_long", "shell_words_in"),
    [
        ("claude-code", "auto", {}, True, "instructions"),
        ("codex-mcp-client", "legacy", {}, True, "instructions"),
        ("claude-code", "legacy", {"ENABLE_TOOL_SEARCH": "false"}, False, "description"),
        ("any", "auto", {"CAPSULE_HOST": "pi"}, False, "description"),
        ("any", "auto", {}, False, None),
    ],
)
def test_the_words_fit_the_client(workspace, engine, monkeypatch, client, mode, variables, is_long, shell_words_in):
    monkeypatch.delenv("ENABLE_TOOL_SEARCH", raising=False)
    monkeypatch.delenv("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    async def listen():
        async with connect(client, mode=mode) as session:
            told = {"description": (await session.list_tools()).tools[1].description}
            while not (charged := Engine().call("gain").data["overhead_tokens"]):
                await asyncio.sleep(0.05)
            return told | {"instructions": session.instructions or ""}, charged

    told, charged = asyncio.run(asyncio.wait_for(listen(), 120))
    assert (len(told["description"]) > 500) == is_long and "uses" in told["description"]
    assert [place for place in told if "capsule uses" in told[place]] == [shell_words_in] * bool(shell_words_in)
    assert charged == STANDING_TOKENS if shell_words_in else 100 < charged < 200


@pytest.mark.parametrize(
    ("command", "is_shortened"),
    [
        ("capsule read A; rg x", False),
        ("cd src && rg x && /opt/capsule/bin/capsule uses A", False),
        ("make; capsule call find x", False),
        (f"capsule edit --check pytest <<'E'\n{BLOCK}E\ngit diff", False),
        ("capsule remember read; ./job", True),
        ("capsule read A > /dev/null; ./job", True),
    ],
)
def test_a_code_commands_output_passes_as_printed_even_in_a_chain(engine, command, is_shortened):
    assert engine.reduce(NOISE, command=command, exit_code=0).shortened == is_shortened
