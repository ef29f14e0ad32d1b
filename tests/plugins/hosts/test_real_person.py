"""In the real hosts: the `/capsule` command, the bill of a live conversation, and what `--defer` leaves out."""

import json
import re

import pytest

from capsule_plugins.hosts.claude.prefix import TOOL_CHARS
from tests.plugins.hosts.driver import Say, ScriptedModel, Shell, Tool
from tests.plugins.hosts.test_real_folding import CLAUDE, CODEX, long_work

pytestmark = pytest.mark.host
SKILLS = {
    "pdf-merge": "Merge, split and rotate PDF files.",
    "release": "Publish a release and write its changelog.",
}


def type_in(host, words):
    """Send *words* to the latest conversation, and give what the host printed and the requests that it made."""
    with ScriptedModel([]) as model:
        access, variables = host.model_access(model)
        command = ["claude", "-p", words, "--continue", *access]
        if host.name == "codex":
            command = ["codex", "exec", "--skip-git-repo-check", *access, "resume", "--last", words]
        done = host.run(*command, env=host.env | variables, model=model)
    return done.stdout + done.stderr, model.requests


@pytest.mark.parametrize(("name", "command"), [("claude", "/capsule"), ("codex", "capsule")])
def test_a_conversation_is_priced_and_the_command_reaches_no_model(host_with, name, command):
    host = host_with(name)
    host.install()
    steps = [Shell("./noisy 0", input_tokens=10_000), Say("Done.", input_tokens=10_100, cached_tokens=10_000)]
    host.play(steps, *(["--allowedTools", "Bash"] if name == "claude" else ["-s", "workspace-write"]))
    saving = json.loads(host.capsule("saving", "--json").stdout)
    assert saving["requests"] == 2 and saving["share"] > 0.1 and len(saving["views"]) == 1

    shown, requests = type_in(host, command)
    assert not requests
    if name == "claude":  # Only its terminal shows why Codex has stopped a prompt.
        assert saving["views"][0]["capsule_id"] in shown
    assert not type_in(host, f"{command} off")[1] and (host.state / "off").exists()
    assert "of the bill" not in json.dumps(type_in(host, "Go on.")[1][0])


@pytest.mark.parametrize(("name", "flags", "options"), [("claude", (), CLAUDE), ("codex", ("--fold",), CODEX)])
def test_a_real_fold_is_priced_as_one_and_not_as_a_summary(host_with, name, flags, options):
    host = host_with(name)
    host.install(*flags)
    run = host.play([*long_work(host), Say("Done.", input_tokens=9_000)], *options)
    gain, audit = (json.loads(host.capsule(each, "--json").stdout)["bill"] for each in ("gain", "audit"))
    assert (gain["requests"], gain["folds"], gain["with_usd"]["summaries"]) == (len(run.requests), 1, 0)
    assert audit["parts_usd"] == pytest.approx(gain["with_usd"]) and gain["with_usd"]["folds"] > 0


def test_what_is_deferred_leaves_the_prefix_and_stays_within_reach(host_with):
    host = host_with("claude")
    for name, description in SKILLS.items():
        (host.config / "skills" / name).mkdir(parents=True)
        text = f"---\nname: {name}\ndescription: {description}\n---\nThe steps of {name}.\n"
        (host.config / "skills" / name / "SKILL.md").write_text(text)
    refused = host.capsule("install", "claude", "--defer", "--yes")
    assert refused.returncode == 1 and "no log" in refused.stderr
    before = host.play([Tool("Skill", {"skill": "release"}), Tool("ListAgents", {})]).requests[0]
    sizes = {tool["name"]: len(json.dumps(tool)) for tool in before["tools"] if tool["name"] in TOOL_CHARS}
    assert sizes == pytest.approx(TOOL_CHARS, rel=0.1)

    assert re.search(r"the tools Agent, ReportFindings, .*\nThat would have saved", host.install("--defer").stdout)
    steps = [Tool("Skill", {"skill": "pdf-merge"}), Tool("ToolSearch", {"query": "select:Workflow"})]
    first, second, last = host.play(steps, prompt="Merge these two PDF files.").requests
    assert {tool["name"] for tool in first["tools"]} & set(TOOL_CHARS) == {"ListAgents"}
    sent = json.dumps(first["messages"])
    assert f"- release: {SKILLS['release']}" in sent and "- pdf-merge\\n" in sent
    assert f"The skill pdf-merge may fit: {SKILLS['pdf-merge']}" in sent and sent.count(SKILLS["pdf-merge"]) == 1
    assert "The steps of pdf-merge." in json.dumps(second)
    assert any(tool["name"] == "Workflow" and tool["defer_loading"] for tool in last["tools"])
    in_front = [[tool for tool in each["tools"] if not tool.get("defer_loading")] for each in (first, last)]
    assert in_front[0] == in_front[1] and first["system"] == last["system"]
    assert len(json.dumps(before)) - len(json.dumps(first)) > 20_000

    assert "Nothing was changed" in host.install().stdout
    host.install("--no-defer")
    assert set(TOOL_CHARS) <= {tool["name"] for tool in host.play([]).requests[0]["tools"]}
