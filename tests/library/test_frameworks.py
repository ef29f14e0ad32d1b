"""The examples, on the real SDKs and frameworks. `.ci/run` gives them an environment of their own."""

import asyncio
import importlib.metadata
import importlib.util
import itertools
import os
import runpy
import sys
import threading
from pathlib import Path

import pytest

from tests.library.provider import FILES, Provider
from tests.library.rules import source

EXAMPLES = Path(__file__).parents[2] / "examples/agents"
pytestmark = pytest.mark.skipif(
    not (os.environ.get("CAPSULE_TEST_FRAMEWORKS") or importlib.util.find_spec("langchain_mcp_adapters")),
    reason="the extra test-frameworks is not installed",
)


@pytest.fixture
def provider(monkeypatch, workspace):
    for number in range(FILES):
        lines = [line.partition("\t")[2] for line in source(f"f{number}", 150).splitlines(keepends=True)]
        (workspace / f"f{number}.py").write_text("".join(lines))
    with Provider() as server:
        address = f"http://127.0.0.1:{server.server_port}"
        variables = {"ANTHROPIC_BASE_URL": address, "OPENAI_BASE_URL": f"{address}/v1", "NO_PROXY": "127.0.0.1"}
        variables |= dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], "made-up")
        variables |= {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        variables |= {"CAPSULE_HISTORY_PAYING_FOLDS": "1", "CAPSULE_HISTORY_PAYBACK_REQUESTS": "100"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("example", "model"),
    [
        ("anthropic", "claude-sonnet-5-6"),
        ("openai_chat", "gpt-6.1-sol"),
        ("openai_responses", "gpt-6.1-sol"),
        ("pydantic_ai", "anthropic:claude-sonnet-5-6"),
        ("pydantic_ai", "openai-responses:gpt-6.1-sol"),
        ("langchain", "anthropic:claude-sonnet-5-6"),
        ("langchain", "openai:gpt-6.1-sol"),
        ("openai_agents", "gpt-6.1-sol"),
    ],
)
def test_an_example_gets_views_expands_folds_and_looks_up(example, model, provider, monkeypatch, capsys, engine):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["example", model, "What is the total?"])
    runpy.run_path(str(EXAMPLES / f"with_{example}.py"))
    assert (capsys.readouterr().out, provider.refusals) == ("Found.\n", [])
    rewrites = [later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(provider.requests[1:])]
    assert rewrites.count(True) == 1
    assert not engine.state.read("errors.log")


def test_langchain_does_the_same_in_an_event_loop_and_keeps_its_state_whole(provider, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    from files import read_file
    from langchain.agents import create_agent

    from capsule_plugins.frameworks.langchain import Capsule

    agent = create_agent("openai:gpt-6.1-sol", [read_file], middleware=[Capsule()])
    messages = asyncio.run(agent.ainvoke({"messages": [("user", "What is the total?")]}))["messages"]
    assert (messages[-1].text, messages[4].text) == ("Found.", read_file("f0.py"))


def test_beside_the_mcp_adapters_the_command_works_and_the_server_says_what_it_needs(capsule):
    import langchain_mcp_adapters.client  # noqa: F401

    assert "expand" in capsule("call", "discover").stdout
    if importlib.metadata.version("mcp").startswith("1."):
        done = capsule("mcp")
        assert done.returncode == 1 and "needs mcp 2" in done.stderr and "Traceback" not in done.stderr
