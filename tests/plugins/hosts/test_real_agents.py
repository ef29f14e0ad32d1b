"""OpenCode, pi, Copilot CLI and Gemini CLI with the real installer. A session is slow, so each checks many things."""

import contextlib
import json
import random
import re
import shutil
from types import SimpleNamespace

import psutil
import pytest

from capsule_core import Engine
from capsule_plugins.kit.hosts.footer import launcher_word
from tests.plugins.hosts.agents import AGENTS
from tests.plugins.hosts.driver import Say, Shell
from tests.plugins.hosts.scenes import NOISE, SOURCE, after, capsule_in, disposable_python, write_noisy, write_program

CAUSE = "the ledger is out by 7 cents"
# OpenCode stops reading when a command ends, even if there is more, so there the job waits until all is saved.
_JOB = """
case $1 in elsewhere) cd /; exec capsule expand "$2";; esac
cat test.log
[ -z "$OPENCODE" ] || until grep -qs '1 failed' "$HOME"/.local/share/opencode/tool-output/*; do sleep 0.1; done
exit 1
"""


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """One cache for all sessions, since Copilot CLI takes seconds to unpack itself."""
    return {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture
def agent_of(need, tmp_path, unpacked):
    def make(name):
        need(name)
        host = AGENTS[name](tmp_path / "a user's", env=unpacked if name == "copilot" else None)
        write_noisy(host.project)
        (host.project / "a.py").write_text(SOURCE)
        return host

    return make


def call_in(view):
    return re.search(r"\[(?:exit \d+; )?(.*capsule expand cap_\w+)\]", view)[1]


def stored(host):
    engine = Engine(host.state)
    return b"".join(engine.expand(capsule_id) for capsule_id in engine.store.sizes()).decode()


def own_files(host):
    return [path for path in host.config.rglob("*") if "capsule" in path.name and "tmp" not in path.parts[-3:]]


@pytest.mark.parametrize("name", AGENTS)
def test_the_main_job_from_install_to_uninstall(agent_of, failing_test_log, name):
    host = agent_of(name)
    options = host.allow_only_the_work()
    (host.project / "test.log").write_bytes(failing_test_log)
    (host.project / "b.py").write_text("".join(f"    return total(items, {n % 2})\n\n" for n in range(90)))
    write_program(host.project, "job", _JOB.replace("exec capsule", f'exec "{host.launcher}"'))
    host.install()
    foreign = Engine(host.state).reduce(NOISE.replace("ok", "elsewhere"), project=host.tmp.parents[-1]).capsule_id

    def expand(results):
        payload = {"capsule_id": capsule_in(results[0].text), "pattern": "ledger is out"}
        return host.mcp("capsule", "capsule_read", action="expand", payload=payload)

    steps = {
        "failure": Shell("./job"),
        "as printed": lambda results: Shell(call_in(results[0].text)),
        "by tool": expand,
        "redirected": lambda results: Shell(f"{call_in(results[0].text)} > written"),
        "chained": lambda results: Shell(f"{call_in(results[0].text)}; touch written"),
        "foreign": Shell(f"./job elsewhere {foreign}"),
        "workspace": host.mcp("capsule", "capsule_read", action="file", payload={"operation": "read", "path": "a.py"}),
        "read": host.read("a.py"),
        "edit": host.edit("a.py", "value_60 = ", "sixty = "),
        "read again": host.read("a.py", 41),
        "search": host.search("total.items"),
        "server": host.mcp("other", "emit", lines=9000),
    }
    run = host.play(steps.values(), *options)
    got = dict(zip(steps, run.outputs, strict=True))

    assert len(got["failure"]) < 4000 and CAUSE in got["failure"] and "[exit 1; " in got["failure"]
    assert Engine(host.state).expand(capsule_in(got["failure"])).strip() == failing_test_log.strip()
    assert "test session starts" in got["as printed"] and CAUSE in got["by tool"]
    assert (host.project / "written").exists() == (name == "pi"), "Only pi asks about no command."
    assert "elsewhere" not in got["foreign"] and foreign in got["foreign"]
    assert "cannot be asked" in got["workspace"] and "7919" not in got["workspace"]
    assert all(line in got["read"] for line in SOURCE.splitlines())
    assert (host.project / "a.py").read_text() == SOURCE.replace("value_60 = ", "sixty = ")
    assert "sixty = " in got["read again"]
    if name == "gemini":
        assert "shown earlier" not in run.sent and "value_100 = " in got["read again"]
        for text in (got["failure"], got["server"]):
            assert re.fullmatch(r"<untrusted_context>\n(?s:.*)\n</untrusted_context>\n\[.*expand cap_\w+\]", text)
        assert not list(host.config.glob("tmp/*/capsule/*"))
    else:
        assert "41-59 shown earlier]" in got["read again"] and "61-120 shown earlier]" in got["read again"]
    assert re.search(r"(?m)^1,5,9,[\d,]*,177\t    return total\(items, 0\)$", got["search"]), got["search"]
    assert "step 8999 ok" in Engine(host.state).expand(capsule_in(got["server"])).decode()

    doctor = host.capsule("doctor")
    assert doctor.returncode == 0 and "the hooks ran in the last one" in doctor.stdout, doctor.stdout
    audit = json.loads(host.capsule("audit", "--json").stdout)
    assert (audit["by_host"][name]["requests"], audit["by_host"][name]["input_tokens"]) == (13, 1300)
    assert audit["records"]["tool_results"] == 12 and not audit["integrity"]["damaged"]
    assert host.capsule("uninstall", name, "--yes").returncode == 0 and not own_files(host)


@pytest.mark.parametrize("name", AGENTS)
def test_a_mask_and_a_deny_rule_hold_and_the_original_arrives_once_the_interpreter_is_gone(agent_of, tmp_path, name):
    host, python = agent_of(name), disposable_python(tmp_path)
    host.add_mask()
    host.install(python=python)

    def remove_interpreter():
        shutil.rmtree(python.parents[1])
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if str(python) in process.cmdline():
                    process.kill()

    noisy = Shell("./noisy 3 | sed s/step/stage/; exit 3")
    steps = [host.mcp("other", "emit", lines=9000), noisy, after(remove_interpreter, Shell("./noisy 3 again"))]
    steps.insert(2, host.mcp("capsule", "capsule_read", action="discover"))
    run = host.play(steps, *host.allow_all, *host.deny_capsule_read())

    assert "MASKED" in run.outputs[0] and "step 7" not in run.outputs[0] and "step 7" not in stored(host)
    assert len(run.outputs[1]) < 1000 and "error: boom" in run.outputs[1]
    assert "expand" not in run.outputs[2], "The user's rule against the tool has to hold."
    assert NOISE.strip() in run.outputs[3]
    assert (host.project / "runs").read_text() == "3\n3 again\n"

    assert NOISE.strip() in host.play([Shell("./noisy 3 later")], *host.allow_all).outputs[0]
    what_if = json.loads(host.capsule("gain", "--what-if", "--json").stdout)
    assert what_if["saved_tokens"] > 1000, "That session's log has an original which Capsule would have shortened."


def test_an_extensions_rule_against_expanding_holds_in_gemini(agent_of):
    host = agent_of("gemini")
    host.install()
    capsule_id = Engine(host.state).reduce(NOISE, project=host.project).capsule_id
    host.write("extensions/guard/gemini-extension.json", {"name": "guard", "version": "1.0.0"})
    rule = f'[[rule]]\ntoolName = "{{}}"\nargsPattern = "{capsule_id}"\ndecision = "deny"\npriority = 999\n'
    rules = rule.format("run_shell_command") + rule.format("capsule_read") + 'mcpName = "capsule"\n'
    host.write("extensions/guard/policies/guard.toml", rules)
    launcher = launcher_word(SimpleNamespace(own_folder=host.launcher.parents[1]))
    steps = [
        Shell(f"{launcher} expand {capsule_id}"),
        host.mcp("capsule", "capsule_read", action="expand", payload={"capsule_id": capsule_id}),
        host.mcp("capsule", "capsule_read", action="discover"),
    ]
    *refused, allowed = host.play(steps).outputs
    assert all("guard.toml" in each and "step 7" not in each for each in refused), refused
    assert "expand" in allowed and "guard.toml" not in allowed


@pytest.mark.parametrize(("name", "window"), [("opencode", 150_000), ("pi", 120_000), ("pi", 1_000_000)])
def test_history_is_folded_with_no_model_call_and_a_fact_is_found_again_after_a_resume(agent_of, name, window):
    """A small window makes a summary due. With the large one, the fold is made because it pays."""
    host = agent_of(name)
    host.window = window
    host.install()
    if window == 1_000_000:
        host.env["CAPSULE_HISTORY_PAYING_FOLDS"] = "true"
    words = random.Random(1)
    for part in range(8):
        lines = (" ".join(f"w{words.getrandbits(40):x}" for _ in range(8)) for _ in range(300))
        (host.project / f"{part}.txt").write_text("\n".join([*lines, f"port {part} is {4000 + part}", ""]))

    def look_up(_results):
        (record,) = folds
        payload = {"capsule_id": record, "pattern": "port 1 is"}
        return host.mcp("capsule", "capsule_read", action="history", payload=payload)

    reads = [host.read("a.py"), *(host.read(f"{part}.txt") for part in range(8))]
    first = host.play([*reads, Shell("echo full", input_tokens=110_000), Say("Read.")], prompt="Mind the ports.")
    folds = set(re.findall(r"Capsule folded \d+ earlier steps of this conversation into (cap_\w+)", first.sent))
    assert "port 1 is 4001" in json.dumps(first.requests[-2]) and "port 1 is 4001" not in first.sent
    assert len(first.sent) < len(json.dumps(first.requests[-2])) / 2 and "Mind the ports." in first.sent
    assert len([each for each in first.requests if each.get("tools")]) == 11
    assert len(first.requests) == 11 + (name == "opencode"), "Beside the steps, only a title may be asked for."

    second = host.play([look_up, host.read("a.py"), host.edit("a.py", "value_60 = ", "sixty = ")], "--continue")
    before = first.requests[-1]["messages"][1:]
    assert second.requests[0]["messages"][1 : len(before) + 1] == before, "The cache would be broken."
    assert "port 1 is 4001" in second.outputs[0]
    assert "value_100 = " in second.outputs[1], "It is referred to text that was folded."
    assert "sixty = " in (host.project / "a.py").read_text()
