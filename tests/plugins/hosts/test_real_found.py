"""What a model in a real host is told of the code commands, and that they then work."""

import re

import pytest

from capsule_core.hookspecs import McpClient
from capsule_mcp.wording import wording_for
from capsule_plugins.kit.hosts.host import STANDING_TOKENS
from tests.plugins.hosts.agents import AGENTS
from tests.plugins.hosts.driver import Shell, Tool
from tests.plugins.hosts.scripted_model import Search
from tests.plugins.hosts.standing import CASES, LIMIT, Standing, play, standing_text

pytestmark = pytest.mark.host

CART = "def total(items):\n" + "".join(f"    part_{n} = sum(items) + {n}\n" for n in range(150)) + "    return 0\n"
BLOCK = "cart.py\n<<<<<<< SEARCH\n    return 0\n=======\n    return 1\n>>>>>>> REPLACE\n"
SEARCHES = {
    "find code, search project, refactor, affected tests": "capsule_read",
    "find references": "capsule_read",
    "who calls this function": "capsule_read",
    "go to definition": "capsule_read",
    "outline of a file": "capsule_read",
    "which tests should I run": "capsule_read",
    "codebase search": "capsule_read",
    "rename symbol": "capsule",
    "search and replace across files": "capsule",
}


@pytest.fixture
def host_for(need, tmp_path):
    def make(case):
        need(case.partition("-")[0])
        host = CASES[case](tmp_path)
        (host.project / "cart.py").write_text(CART)
        return host

    return make


def use_the_commands(word="capsule"):
    check = "grep -Hc part_ cart.py"
    return [Shell(f"{word} read total; grep -n part_ cart.py"), Shell(f"{word} edit --check '{check}' <<'E'\n{BLOCK}E")]


def assert_commands_worked(host, chain, edit):
    # A view would give the chain's second part as a reference, or under a heading.
    assert chain.count("part_77 = sum(items) + 77") == 2 and "capsule expand" not in chain
    assert "cart.py:150" in edit and (host.project / "cart.py").read_text().endswith("return 1\n")


def assert_searches_found(outputs):
    for (query, tool), output in zip(SEARCHES.items(), outputs, strict=True):
        assert re.search(rf'name": "(?:mcp__plugin_capsule_capsule__)?{tool}"', output), query


def test_claude_code_is_told_little_and_finds_the_tools_and_the_skill(host_for):
    host = host_for("claude")
    before = standing_text(host, play(host))
    host.install()
    steps = [*use_the_commands(), Tool("Skill", {"skill": "capsule:capsule-cli"}), *map(Search, SEARCHES)]
    run = play(host, *steps)
    standing = Standing(before, standing_text(host, run))

    assert standing.tokens < LIMIT and "capsule uses" in standing.after
    assert standing.tokens - standing.advisor == STANDING_TOKENS, "Measure it again, with the benchmarks' figures."
    assert_commands_worked(host, *run.outputs[:2])
    assert "## capsule rename" in run.sent
    assert_searches_found(run.outputs[3:])


def test_codex_is_told_little_and_its_commands_work_in_the_sandbox(host_for, engine):
    host = host_for("codex")
    before = standing_text(host, play(host))
    host.install()
    run = play(host, *use_the_commands())
    standing = Standing(before, standing_text(host, run))

    assert standing.tokens < LIMIT and standing.after.count("capsule-cli/SKILL.md") == 1
    instructions = wording_for(McpClient("codex", defers_tools=True), engine.actions).instructions.partition("\n")[0]
    assert "capsule uses" in instructions and instructions in standing.after, "The host cuts long instructions."
    assert_commands_worked(host, *run.outputs)


def test_codex_finds_the_tools(host_for):
    host = host_for("codex-direct")
    host.install()
    assert_searches_found(play(host, *map(Search, SEARCHES)).outputs)


@pytest.mark.parametrize("name", AGENTS)
def test_another_host_is_sent_to_the_shell_and_lists_no_skill_twice(host_for, name):
    host = host_for(name)
    for other in ("claude", "codex"):
        assert host.capsule("install", other, "--yes").returncode == 0
    host.install()
    word = str(host.launcher) if name in ("copilot", "gemini") else "capsule"
    prompt = {"pi": "/skill:capsule-cli", "gemini": "/capsule-cli"}.get(name)
    steps = [*use_the_commands(word), host.mcp("capsule", "capsule_read", action="read total")]
    # Copilot CLI asks about a program that is named by a path outside the project.
    launchers = ["--add-dir", host.launcher.parent] if name == "copilot" else []
    run = host.play(steps, *host.allow_all, *launchers, prompt=prompt or "Go.")
    told = standing_text(host, run)

    assert "capsule uses NAME;" in told and word.replace(str(host.home), "/home/user") in told
    assert told.count("<name>capsule-cli</name>") == (0 if prompt else 1)
    assert ("## capsule rename" in told) == bool(prompt)
    assert_commands_worked(host, *run.outputs[:2])
    assert "part_77" not in run.outputs[2] and "shell" in run.outputs[2]
