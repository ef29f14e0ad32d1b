"""Measure what an install adds to a real host's requests."""

import functools
import json
import re
from typing import NamedTuple

import bpe_openai

from tests.plugins.hosts.agents import AGENTS
from tests.plugins.hosts.driver import DIRECT_MODEL, PATIENCE_SECONDS, Host

LIMIT = 200
PROMPT = "Fix the bug in parse_date in src/dates.py, and run the tests."
CASES = {
    "claude": functools.partial(Host, "claude"),
    "claude-no-search": functools.partial(Host, "claude", env={"ENABLE_TOOL_SEARCH": "false"}),
    "codex": functools.partial(Host, "codex"),
    "codex-direct": functools.partial(Host, "codex", model=DIRECT_MODEL),
    **AGENTS,
}
_CONVERSATION = ("system", "systemInstruction", "instructions", "messages", "input", "contents")
_TEXT = ("text", "content", "parts")
_BY_CHANCE = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:.+]+"
_ADVISOR = r"(?m)^(?:<system_reminder>\n)?.*Capsule: batch calls.*\n(?:</system_reminder>\n)?"


class Standing(NamedTuple):
    before: str
    after: str

    @property
    def tokens(self):
        return count(self.after) - count(self.before)

    @property
    def advisor(self):
        """The part of them that the advisor charges by itself."""
        return count(self.after) - count(re.sub(_ADVISOR, "", self.after))


def count(text):
    return len(bpe_openai.get_encoding("o200k_base").encode_ordinary(text))


def measure(case, root):
    host = CASES[case](root)
    before = standing_text(host, play(host))
    host.install()
    after = standing_text(host, play(host))
    assert re.search("capsule_read|mcp__capsule", after), f"{case} made its first request without the server."
    return Standing(before, after)


def play(host, *steps):
    """Have the host wait for the server, which is up long before a person has typed a prompt."""
    if host.name == "claude":
        host.env["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = str(PATIENCE_SECONDS * 1000)
        options = ["--allowedTools", "Bash"]
    elif host.name == "codex":
        is_installed = (host.config / "capsule").exists()
        options = ["-s", "workspace-write", *(["-c", "mcp_servers.capsule.required=true"] if is_installed else [])]
    else:
        options = host.allow_all
    return host.play(steps, *options, prompt=PROMPT)


def standing_text(host, run):
    """Give the first request as text, with its tools as compact JSON."""
    request = next(each for each in run.requests if "input" in each or each.get("tools"))
    tools = [json.dumps(tool, separators=(",", ":"), ensure_ascii=False) for tool in _tools(request)]
    text = "\n".join([*tools, *_texts([request.get(key) for key in _CONVERSATION]), ""])
    return re.sub(_BY_CHANCE, "", text).replace(str(host.home), "/home/user")


def _tools(request):
    listed = [*request.get("tools", []), *(tool for item in request.get("input", []) for tool in item.get("tools", []))]
    for tool in listed:
        # The API keeps a deferred definition from the model.
        if not tool.get("defer_loading"):
            yield from tool.get("functionDeclarations") or [tool.get("function", tool)]


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict):
        yield from _texts([value.get(key) for key in _TEXT])
