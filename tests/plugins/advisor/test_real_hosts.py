import json
import re

import pytest

from capsule_core.plugin import State
from tests.plugins.advisor.scripted_conversation import TASK, lines, stored_files
from tests.plugins.hosts.driver import CODE_MODE_MODEL, DIRECT_MODEL, Cell, Host, Say, Shell, Tool

pytestmark = pytest.mark.host

TEST_LOG = "".join(f"tests/test_a.py::test_{n} PASSED [ 50%]\n" for n in range(150)) + "150 passed in 1.00s\n"
PATCH = "*** Begin Patch\n*** Add File: fix.py\n+fixed = True\n*** End Patch"
PLAN = {"plan": [{"step": "Patch the parser", "status": "pending"}]}
TODOS = {"todos": [{"content": "Patch the parser", "status": "pending", "activeForm": "Patching"}]}
TODO_TOOL = {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1", "CLAUDE_CODE_ENABLE_TASKS": "0"}
CONTRACT = "Capsule: ≤2 reads"


def sent(request):
    return json.dumps(request, ensure_ascii=False)


def once_logged(host, marker, **counters):
    """A command that ends only when the host, which writes its log in the background, has logged this very call."""
    return Shell(f"until grep -rqs --include='*.jsonl' {marker} '{host.config}'; do sleep 0.05; done", **counters)


@pytest.fixture(params=[("claude", None), ("codex", CODE_MODE_MODEL), ("codex", DIRECT_MODEL)], ids=str)
def host(request, tmp_path, need):
    name, model = request.param
    need(name)
    host = Host(name, tmp_path, model=model, env=TODO_TOOL)
    for word in ("alpha", "beta", "gamma"):
        (host.project / f"{word}.py").write_text(lines(word, 40))
    (host.project / "pytest").write_text(f"#!/bin/sh\ncat <<'END'\n{TEST_LOG}END\n")
    (host.project / "pytest").chmod(0o755)
    host.install()
    State(host.state).write("settings.toml", b"[advisor]\nstrict = true\nreads = 2\n")
    return host


def test_contract_budget_ledger_and_counters_in_a_real_conversation(host):
    if host.name == "claude":
        rights, resume = ["--allowedTools", "Bash,Read,Write"], ["--continue"]
        edit = Tool("Write", {"file_path": str(host.project / "fix.py"), "content": "x"})
        plan = Tool("TodoWrite", TODOS)
    else:
        rights, resume = ["--sandbox", "workspace-write", "-c", "tools.update_plan.enabled=true"], ["resume", "--last"]
        edit, plan = Tool("apply_patch", PATCH), Tool("update_plan", PLAN)
        if host.model == CODE_MODE_MODEL:
            edit = Cell(f"text(await tools.apply_patch({json.dumps(PATCH)}))")
            plan = Cell(f"text(await tools.update_plan({json.dumps(PLAN)}))")

    reads = [Shell(f"cat {word}.py") for word in ("alpha", "beta", "gamma")]
    steps = [plan, *reads, Shell("cat gamma.py # capsule_force=true"), edit, Shell("./pytest -v")]
    first = host.play([*steps, Say("I decided to keep the old cookie name.")], *rights, prompt=TASK)
    _, _, _, withheld, forced, _, _ = first.outputs
    assert "# capsule_force=true" in withheld
    assert "gamma 39" not in withheld
    assert "gamma 39" in forced
    assert (host.project / "fix.py").exists()
    assert (first.sent.count(CONTRACT), first.sent.count("verify once")) == (1, 1)

    # Large and uncached, warm, dropped out, shrunk, and so full that the host compacts. Then a miss again.
    counters = [(50_000, 0), (51_000, 50_000), (52_000, 0), (30_000, 0)]
    steps = [Shell("true", input_tokens=n, cached_tokens=cached, reasoning_tokens=2_000) for n, cached in counters]
    steps += [once_logged(host, "full-context", input_tokens=990_000, cached_tokens=980_000)]
    steps += [Shell("cat alpha.py", input_tokens=9_000), Shell("touch more.py"), once_logged(host, "last-call")]
    second = host.play(steps, *rights, *resume, prompt="The login test in the authentication module still fails")
    assert sent(second.requests[0]).count(CONTRACT) == 1
    (ledger,) = re.findall(r"Capsule ledger[^\"]*", second.sent)
    for fact in ("Changed: fix.py", "Tests: 150 passed", "Open: Patch the parser", "keep the old cookie name"):
        assert fact in ledger
    originals = [host.capsule("expand", each, "--raw").stdout for each in re.findall(r"cap_[0-9a-f]{16}", ledger)]
    assert TEST_LOG.strip() in [each.strip() for each in originals]
    assert all(originals)
    assert all(line in second.outputs[-3] for line in lines("alpha", 40).splitlines())
    assert second.sent.count("first edit since the compaction") == 1
    assert max(sent(request).count("reasoning has run long") for request in second.requests) == 1
    report = json.loads(host.capsule("advisor", "--operation", "report", "--json").stdout)
    assert list(report["cache_patterns"].values()) == [1, 1, 1, 1]

    assert not any("plugin advisor" in log.read_text() for log in host.state.glob("errors.log"))
    assert not any(b"authentication" in data for _, data in stored_files(host.state))


@pytest.mark.parametrize("host", [("claude", None)], indirect=True)
def test_a_withheld_read_tool_goes_through_when_repeated_and_forcing_beats_no_deny_rule(host):
    reads = [Tool("Read", {"file_path": str(host.project / f"{word}.py")}) for word in ("alpha", "beta", "gamma")]
    steps = [*reads, reads[-1], Shell("head beta.py # capsule_force=true")]
    *_, withheld, repeated, denied = host.play(steps, "--disallowedTools", "Bash(head:*)", prompt=TASK).outputs
    assert "make the same call again" in withheld
    assert "gamma 39" in repeated
    assert "has been denied" in denied


def test_by_default_a_real_host_reads_on_and_only_a_loop_is_withheld(host):
    State(host.state).write("settings.toml", b"")
    reads = [Shell(f"cat {word}.py") for word in ("alpha", "beta", "gamma", *["gamma"] * 4)]
    run = host.play(reads, *(["--allowedTools", "Bash"] if host.name == "claude" else []), prompt=TASK)
    assert ["Capsule withheld" in each for each in run.outputs] == [False] * 6 + [True]
    assert "Capsule: batch calls; verify" in run.sent
    assert "no subagents" not in run.sent


@pytest.mark.parametrize("host", [("claude", None)], indirect=True)
def test_a_loop_of_the_read_tool_is_withheld_unless_the_host_refused_each_read(host):
    State(host.state).write("settings.toml", b"")
    (host.project / "huge.py").write_text(lines("huge", 20_000))
    reads = [
        Tool("Read", {"file_path": str(host.project / name)}) for name in ("huge.py", "alpha.py") for _ in range(7)
    ]
    outputs = host.play(reads, prompt=TASK).outputs
    assert all("exceeds maximum" in each for each in outputs[:7])
    assert "alpha 39" in outputs[7] and "Capsule withheld" in outputs[-1]
