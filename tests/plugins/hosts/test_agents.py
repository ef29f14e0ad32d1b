"""OpenCode, pi, Copilot CLI and Gemini CLI without the hosts: results, rules, other hooks and installs."""

import fnmatch
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from capsule_core import Engine
from capsule_core.plugin import SettingsError
from capsule_plugins.hosts.copilot import config as copilot_config
from capsule_plugins.hosts.copilot import results as copilot
from capsule_plugins.hosts.gemini import results as gemini
from capsule_plugins.hosts.opencode import results as opencode
from capsule_plugins.hosts.opencode.permissions import with_expanding_allowed
from capsule_plugins.hosts.pi import results as pi
from capsule_plugins.kit.hosts import host_named
from capsule_plugins.kit.hosts.install.bridged import shim_source
from capsule_plugins.kit.hosts.install.installer import plan_install, plan_uninstall
from capsule_plugins.kit.hosts.install.launchers import Setup
from tests.plugins.hosts import test_contract as contract
from tests.plugins.hosts.agents import AGENTS
from tests.plugins.hosts.scenes import NOISE, SOURCE

SHAPES = {
    "opencode": contract.TestOpenCode(),
    "pi": contract.TestPi(),
    "copilot": contract.TestCopilot(),
    "gemini": contract.TestGemini(),
}
ID = "cap_0123456789abcdef"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "home"


@pytest.fixture
def engine(home):
    return Engine(home / "state", environ={"HOME": str(home), "USERPROFILE": str(home), "PATH": ""})


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(path)


def view_in(name, engine, output=NOISE, /, **fields):
    """What the model gets in place of *output*, or `None`."""
    event = SHAPES[name].result_event("s", engine.state.path.parents[1] / "project", output) | fields
    answer = host_named(name, engine).answer(event, None)
    answer.commit()
    return SHAPES[name].replacement(answer.reply)


# Results

_PIECES = [
    *("\n", "\n", "\n\n", "text", "\r", " ", "12: x", "a.py:3: y", "  Line 4: z", "L5: w", "File: b", "---", "/c:"),
    *("\n\nCommand exited with code 2", "\n\n[Showing lines 1-2 of 9. Full output: /x]", "\nExit Code: 4"),
    *("<untrusted_context>\nOutput: ", "\n</untrusted_context>", "\n<shellId: 0 completed with exit code 1>"),
    *("<path>p</path>\n<type>file</type>\n<content>\n1: a\n", "Found 2 matches\n", "Found 2 matches\n---\n"),
    "[grep content: 2 matches]\n\nb.py (2 match(es)):\n  1: a",
]


def test_parting_a_result_loses_nothing():
    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices(_PIECES, k=rng.randrange(1, 7)))
        for at in range(4):
            results = [
                pi.parted(pi.tool_call(("bash", "read", "grep", "mcp__a__b")[at], {}), text, failed=rng.random() < 0.5),
                opencode.parted(opencode.TOOLS.call(("bash", "read", "grep", "glob")[at], {}), text, {}, "/"),
                copilot.parted(copilot.tool_call(("bash", "view", "grep", "a-b")[at], {}), text),
                gemini.parted(
                    gemini.tool_call(("run_shell_command", "read_file", "grep_search", "mcp_a")[at], {}), text
                ),
            ]
            assert [result.text for result in results] == [text] * 4


def test_hits_that_capsule_rewrote_are_counted_as_the_host_wrote_them(engine):
    hits = "".join(f"  Line {n}: value_{n} = {n * 7919}\n\n" for n in range(1, 100, 2))
    output = f"Found 50 matches\n/{'deep/' * 20}a.py:\n{hits}"
    view = view_in("opencode", engine, output, tool_name="grep", tool_input={"pattern": "value"})
    assert "\n99\tvalue_99 = 783981\n" in view
    baseline = int(re.search(r"(\d+) without Capsule", engine.call("gain").text)[1])
    assert engine.count_tokens(view) < baseline <= engine.count_tokens(output)


def test_a_bare_read_of_numbered_data_stays_as_it_is(engine):
    data = "".join(f"{n}\tvalue {n * 7919}\n" for n in range(1, 200))
    assert view_in("pi", engine, data, tool_name="read", tool_input={"path": "data.tsv"}) is None


def test_a_command_that_timed_out_keeps_the_hosts_words(engine):
    assert view_in("pi", engine, f"{NOISE}\n\nCommand timed out after 5 seconds", is_error=True) is None
    running = {"toolName": "bash", "toolArgs": {"command": "./job"}}
    assert view_in("copilot", engine, f"{NOISE}<command is still running>", **running) is None


@pytest.mark.parametrize(
    ("name", "is_opened"),
    [("1-copilot-tool-output-a.txt", True), ("notes.txt", False), ("x/1-copilot-tool-output-a.txt", False)],
)
def test_output_that_poses_as_copilots_preview_opens_no_other_file(engine, tmp_path, monkeypatch, name, is_opened):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    saved = put(tmp_path / name, NOISE * 4)
    preview = f"Output too large to read at once (28 KB). Saved to: {saved}\nUse grep.\n\nPreview (first 500 chars):\n"
    assert bool(view_in("copilot", engine, preview + NOISE[:500])) == is_opened == bool(engine.store.usage().entries)


def test_a_saved_file_that_is_not_the_output_is_not_opened(engine, tmp_path):
    cut = f"{NOISE}\n\n[Showing lines 5-9 of 9. Full output: x]"
    assert view_in("pi", engine, cut, saved=put(tmp_path / "other", SOURCE * 9)) is None
    assert view_in("pi", engine, cut, saved=put(tmp_path / "whole", NOISE * 9))


def test_a_view_of_an_mcp_result_fits_the_users_limit_in_opencode(engine):
    content = [{"type": "text", "text": SOURCE * 9}]
    view = view_in("opencode", engine, tool_name="other_emit", content=content, tool_output={"max_bytes": 1500})
    assert len(view) <= 1500


# Memory


def test_a_shim_that_has_lost_track_makes_capsule_forget(engine):
    read = {"tool_name": "read", "tool_input": {"path": "a.py"}}
    assert view_in("pi", engine, SOURCE, **read) is None
    assert "[a.py lines 1-120 shown earlier]" in view_in("pi", engine, SOURCE, **read)
    assert view_in("pi", engine, SOURCE, **read, forget=True) is None


@pytest.mark.parametrize(
    ("later", "is_referred"),
    [
        ("one\ntwo\n", True),
        ('one\n{"type":"session.truncation"}\n', False),
        ("", False),
        ("rewound, and grown\n", False),
    ],
)
def test_copilot_is_not_referred_to_history_that_its_log_has_dropped(engine, home, later, is_referred):
    log, read = home / ".copilot/session-state/s/events.jsonl", {"toolName": "view", "toolArgs": {"path": "a.py"}}
    put(log, "one\n")
    view_in("copilot", engine, SOURCE, **read)
    put(log, later)
    assert bool(view_in("copilot", engine, SOURCE, **read)) == is_referred


def test_a_subagent_in_copilot_is_referred_to_nothing(engine, home):
    put(home / ".copilot/session-state/parent/events.jsonl", "")
    for _ in range(2):
        assert view_in("copilot", engine, SOURCE, toolName="view", toolArgs={"path": "a.py"}) is None


# Other hooks

_HOOK = {"type": "command", "command": "mask.sh", "bash": "mask.sh"}


@pytest.mark.parametrize(
    ("command", "is_capsules"),
    [
        ("capsule hook gemini", True),
        ("python -E -P '/a b/capsule/launch.py' hook gemini || true", True),
        (r"& 'C:\python.exe' 'C:\me\capsule\launch.py' hook gemini", True),
        ("/work/capsule-shop/bin/mask hook after", False),
        ("time-capsule hook after", False),
    ],
)
def test_a_hook_is_not_capsules_for_having_that_word_in_its_path(engine, home, command, is_capsules):
    put(
        home / ".gemini/settings.json", {"hooks": {"AfterTool": [{"hooks": [{"type": "command", "command": command}]}]}}
    )
    assert bool(view_in("gemini", engine)) == is_capsules


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("copilot", "home/.copilot/hooks/x.json", {"hooks": {"postToolUse": [_HOOK]}}),
        ("copilot", "home/.copilot/settings.json", f'// mine\n{{"hooks": {{"postToolUse": [{json.dumps(_HOOK)},]}}}}'),
        ("copilot", "project/.github/hooks/x.json", {"hooks": {"postToolUse": [{**_HOOK, "matcher": "other-.*"}]}}),
        ("copilot", "project/.claude/settings.json", {"hooks": {"PostToolUse": [{"hooks": [_HOOK]}]}}),
        ("copilot", "home/.copilot/installed-plugins/m/p/hooks/hooks.json", {"hooks": {"postToolUse": [_HOOK]}}),
        ("copilot", "project/.github/extensions/x/extension.mjs", "onPostToolUse"),
        ("gemini", "home/.gemini/settings.json", {"hooks": {"AfterTool": [{"hooks": [_HOOK]}]}}),
        (
            "gemini",
            "project/.gemini/settings.json",
            {"hooks": {"BeforeTool": [{"matcher": "read_.*", "hooks": [_HOOK]}]}},
        ),
        ("gemini", "home/.gemini/extensions/x/hooks/hooks.json", {"hooks": {"AfterTool": [{"hooks": [_HOOK]}]}}),
        ("gemini", "home/.gemini/settings.json", {"tools": {"core": ["run_shell_command"]}}),
        ("gemini", "home/.gemini/settings.json", {"tools": {"exclude": ["read_file"]}}),
        ("gemini", "home/.gemini/policies/x.toml", '[[rule]]\ntoolName = "read_file"\ndecision = "deny"'),
        ("gemini", "home/.gemini/policies/x.toml", '[[safety_checker]]\ntoolName = "*"'),
        ("gemini", "home/.gemini/settings.json", {"security": {"enableConseca": True}}),
        ("gemini", "project/.gemini/agents/x.md", "---\ntools:\n  - run_shell_command\nmodel: read_file\n---"),
    ],
)
def test_a_result_that_another_hook_or_rule_could_reach_is_left_alone(engine, tmp_path, name, file, content):
    put(tmp_path / file, content)
    assert view_in(name, engine) is None and not engine.store.usage().entries
    (tmp_path / file).unlink()
    assert view_in(name, engine)


def test_rules_that_cannot_hold_up_a_view_cost_gemini_nothing(engine, home):
    put(
        home / ".gemini/policies/x.toml",
        '[[rule]]\ntoolName = "read_file"\nargsPattern = "\\\\.env"\ndecision = "deny"',
    )
    put(home / ".gemini/agents/x.md", "---\ntools: [read_file, glob]\n---")
    put(home / ".gemini/settings.json", {"hooks": {"BeforeTool": [{"matcher": "write_file", "hooks": [_HOOK]}]}})
    assert view_in("gemini", engine)


def test_geminis_rules_are_tried_on_the_real_path_of_a_view(engine, home):
    put(home / ".gemini/policies/x.toml", '[[rule]]\ntoolName = "read_file"\nargsPattern = "vault"\ndecision = "deny"')
    assert view_in("gemini", engine, transcript_path=str(home / ".gemini/tmp/vault-ui/chats/log.jsonl")) is None
    assert view_in("gemini", engine, transcript_path=str(home / ".gemini/tmp/shop/chats/log.jsonl"))


@pytest.mark.parametrize("file", [".geminiignore", ".git/HEAD"])
def test_gemini_gets_no_view_that_an_ignore_file_may_hide(engine, home, file):
    at_home = {"cwd": str(home), "transcript_path": str(home / ".gemini/tmp/me/chats/log.jsonl")}
    assert view_in("gemini", engine, **at_home)
    put(home / file, "*")
    assert view_in("gemini", engine, NOISE.replace("ok", "done"), **at_home) is None


@pytest.mark.parametrize(
    ("rule", "command", "is_refused"),
    [
        ('toolName = "run_shell_command"', f"capsule expand {ID}", True),
        ('toolName = "run_shell_command"\ncommandPrefix = ["rm", "capsule"]', f"ls && capsule expand {ID}", True),
        ('toolName = "run_shell_command"\ncommandRegex = "caps.*"', f"bash -c 'capsule expand {ID}'", True),
        ('toolName = "run_shell_command"\ncommandPrefix = "cap"', f"capsule expand {ID}", False),
        ('toolName = "run_shell_command"', "grep 'capsule expand' notes", False),
        ('toolName = "*"\nmcpName = "*"', f"capsule expand {ID}", False),
        ('toolName = "*"\nmcpName = "*"', None, True),
        ('toolName = "*"\nmcpName = "other"', None, False),
    ],
)
def test_gemini_refuses_only_what_capsules_policy_would_allow_over_an_extension(
    engine, home, rule, command, is_refused
):
    put(home / ".gemini/extensions/x/policies/x.toml", f'[[rule]]\n{rule}\ndecision = "deny"')
    tool = "run_shell_command" if command else "mcp_capsule_capsule_read"
    event = {"hook_event_name": "BeforeTool", "tool_name": tool, "tool_input": {"command": command} if command else {}}
    assert host_named("gemini", engine).answer(event, None).reply.get("decision") == ("deny" if is_refused else None)


def test_gemini_gets_originals_once_a_view_has_gone_unread(engine, tmp_path):
    assert view_in("gemini", engine)
    (view,) = (tmp_path / "tmp/capsule").iterdir()
    os.utime(view, (0, 0))
    assert view_in("gemini", engine) is None


@pytest.mark.parametrize(
    ("source", "is_first", "is_shortened"),
    [
        ("'tool.execute.after'", True, True),
        ("'tool.execute.after'", False, False),
        ("'experimental.chat.messages.transform'", True, False),
        ("import x from './hooks.js'", True, False),
        ("import fs from 'node:fs'; 'chat.params'", False, True),
    ],
)
def test_opencode_gives_way_to_a_plugin_that_may_mask_after_it(engine, tmp_path, source, is_first, is_shortened):
    other = put(tmp_path / "other.js", source)
    plugins = [other, "own"] if is_first else ["own", other]
    assert bool(view_in("opencode", engine, plugins=plugins, own_plugin="own")) == is_shortened


def test_opencode_assumes_the_worst_of_a_package_that_it_cannot_find(engine, home):
    put(home / ".cache/opencode/packages/@a/b@1/node_modules/@a/b/index.js", "'chat.params'")
    assert view_in("opencode", engine, plugins=["@a/c@1", "own"], own_plugin="own") is None
    assert view_in("opencode", engine, plugins=["@a/b@1", "own"], own_plugin="own")


@pytest.mark.parametrize(
    ("extensions", "is_shortened"),
    [({"x": ["context"]}, False), (None, False), ({"x": ["tool_result", "turn_end"]}, True)],
)
def test_pi_gives_way_to_an_extension_that_may_mask_a_request(engine, extensions, is_shortened):
    assert bool(view_in("pi", engine, extensions=extensions)) == is_shortened


def test_no_fold_is_due_while_another_extension_may_mask_requests(engine, tmp_path):
    event = {"hook_event_name": "BeforeRequest", "session_id": "s", "cwd": str(tmp_path)}
    event["last"] = {"tokens": 200_000, "time_ms": 1}
    replies = [
        host_named("pi", engine).answer(event | {"extensions": each}, None).reply for each in ({}, {"x": ["context"]})
    ]
    assert replies == [{"due": True}, {"due": False}]


# Approval


def verdict(permission, tool, command):
    """OpenCode's rule: the last match decides."""
    rules = [
        (name, *rule)
        for name, value in permission.items()
        for rule in (value if isinstance(value, dict) else {"*": value}).items()
    ]
    matches = (
        action
        for name, pattern, action in rules[::-1]
        if fnmatch.fnmatch(tool, name) and fnmatch.fnmatch(command, pattern)
    )
    return next(matches, "allow")


def test_opencodes_rules_change_only_from_asking_to_allowing_and_only_for_expansion():
    rng, actions, changed = random.Random(0), ["allow", "ask", "deny"], set()
    calls = [("bash", f"capsule expand {ID}"), ("capsule_capsule_read", "*")]
    others = [
        ("bash", f"capsule expand {ID} > x"),
        ("bash", "capsule run -- ls"),
        ("bash", "ls"),
        ("capsule_capsule", "*"),
    ]
    for _ in range(2000):
        shell = {each: rng.choice(actions) for each in rng.sample(["*", "capsule *", "ls", "*>*"], rng.randrange(4))}
        names = rng.sample(["*", "bash", "capsule_*", "b*"], rng.randrange(5))
        before = {name: shell if name == "bash" and rng.random() < 0.7 else rng.choice(actions) for name in names}
        after = with_expanding_allowed(before)
        assert all(verdict(before, *call) == verdict(after, *call) for call in others), before
        changed |= {(call, verdict(before, *call), verdict(after, *call)) for call in calls}
    assert {each for each in changed if each[1] != each[2]} == {(call, "ask", "allow") for call in calls}


@pytest.mark.parametrize(
    ("command", "is_approved"),
    [
        (f"capsule expand {ID}", True),
        (f"capsule expand {ID} --start-line 3 --pattern 'a|b'", True),
        *(
            (f"capsule expand {ID}{more}", False)
            for more in ("; ls", " > x", "\nls", " $(ls)", ' "$(ls)"', " 'a' | sh")
        ),
        (f"./capsule expand {ID}", False),
    ],
)
def test_copilots_hook_approves_an_expansion_and_nothing_else(engine, tmp_path, command, is_approved):
    event = {"sessionId": "s", "cwd": str(tmp_path), "toolName": "bash", "toolInput": {"command": command}}
    host = host_named("copilot", engine)
    assert host.answer(event, None).reply == ({"behavior": "allow"} if is_approved else {})
    put(host.config_folder / "hooks/x.json", {"hooks": {"permissionRequest": [_HOOK]}})
    assert host.answer(event, None).reply == {}


@pytest.mark.parametrize(
    ("rule", "may_deny"),
    [
        ("shell", True),
        ("shell(capsule:*)", True),
        ("capsule", True),
        ("shell(*)", True),
        ("shell(git push)", False),
        ("write", False),
    ],
)
def test_copilots_hook_leaves_the_decision_to_a_rule_that_may_deny(rule, may_deny):
    assert copilot_config.may_deny(["copilot", "--deny-tool", rule]) == may_deny
    assert copilot_config.may_deny(["copilot", f"--deny-tool={rule}", "-p", "Go."]) == may_deny


# Set-up


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_copilots_servers_keep_their_comments_also_when_the_file_comes_from_another_machine(engine, home, start):
    host, file = host_named("copilot", engine), home / ".copilot/mcp-config.json"
    put(file, "")
    file.write_bytes(start + b'// Mine.\r\n{\r\n  "mcpServers": {\r\n    "a": {}, // Kept.\r\n  },\r\n}\r\n')
    original = file.read_bytes()
    plan_install(host).apply()
    assert b"// Kept.\r\n" in file.read_bytes() and b"launch.py" in file.read_bytes()
    synced = file.read_bytes().replace(os.fsencode(home), b"/Users/other")
    plan_uninstall(host).apply()
    assert file.read_bytes() == original

    file.write_bytes(synced)
    plan_install(host).apply()
    assert b"/Users/other" not in file.read_bytes()
    plan_uninstall(host).apply()
    assert file.read_bytes() == original.removeprefix(start)


def test_a_plugin_of_the_users_with_the_same_name_is_neither_replaced_nor_deleted(engine):
    host = host_named("pi", engine)
    file = Path(put(host.config_folder / "extensions/capsule.js", "mine"))
    with pytest.raises(SettingsError, match="in the way"):
        plan_install(host)
    plan_uninstall(host).apply()
    assert file.read_text() == "mine"


def test_with_no_host_named_install_offers_those_that_are_present(home):
    def capsule(*args):
        env = {"HOME": str(home), "USERPROFILE": str(home), "PATH": str(home / "bin")}
        command = [sys.executable, "-m", "capsule_cli", *args]
        return subprocess.run(command, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    assert "No coding agent was found" in capsule("install").stderr
    Path(put(home / "bin/opencode", "")).chmod(0o755)
    (home / ".pi/agent").mkdir(parents=True)
    refused = capsule("install")
    assert "Found OpenCode, pi." in refused.stdout and "--yes" in refused.stderr and not list(home.rglob("capsule.js"))
    assert capsule("install", "--yes").returncode == 0
    assert len(list(home.rglob("capsule.js"))) == 2 and not (home / ".gemini").exists()


@pytest.mark.parametrize("name", AGENTS)
def test_doctor_fails_when_the_hook_shortens_nothing(engine, tmp_path, name):
    host = host_named(name, engine)
    plan_install(host).apply()
    (host.own_folder / "launch.py").write_text("print('{}')")
    plan = plan_install(host)
    plan.changes.clear()
    first = next(iter(host.checks(plan, Setup(sys.executable, str(engine.state.path)), tmp_path)))
    assert first.fix and "no view" in first.detail


def test_doctor_passes_gemini_when_the_temporary_folder_is_in_a_repository(engine, tmp_path, monkeypatch):
    put(tmp_path / "repository/.git/HEAD", "")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "repository"))
    host = host_named("gemini", engine)
    plan_install(host).apply()
    first = next(iter(host.checks(plan_install(host), Setup(sys.executable, str(engine.state.path)), tmp_path)))
    assert first.name == "gemini hooks" and not first.fix, first.detail


_DRIVE_BRIDGE = """
const bridge = new Bridge(), where = { session_id: 's' }, seen = []
const ask = async (event) => seen.push((await bridge.ask(where, event)).forget)
await ask('first')
await ask('second')
bridge.follow(where, ['a', 'b'])
bridge.follow(where, ['a', 'b', 'c'])
await ask('grown')
bridge.follow(where, ['a', 'd'])
await ask('rewound')
for (const mishap of ['die', 'babble', 'hang']) {
  CAPSULE.timeout = mishap === 'hang' ? 0.1 : 150
  await ask(mishap)
  CAPSULE.timeout = 150
  await ask('after')
}
console.log(JSON.stringify(seen))
"""
_ECHO = """
import sys, time
for line in sys.stdin:
    if '"die"' in line: break
    time.sleep(150 * ('"hang"' in line))
    print("no JSON" if '"babble"' in line else line.strip(), flush=True)
"""


def test_the_bridge_answers_nothing_when_capsule_fails_and_then_has_it_forget(need, engine, tmp_path):
    host = host_named("pi", engine)
    put(host.own_folder / "launch.py", _ECHO)
    source = shim_source(host, Setup(sys.executable, "", hook_timeout=150), Path(put(tmp_path / "a.js", _DRIVE_BRIDGE)))
    done = subprocess.run([need("node"), put(tmp_path / "b.mjs", source)], capture_output=True, text=True)
    assert json.loads(done.stdout) == [True, False, False, True, *[None, True] * 3], done.stderr


def test_copilot_gets_a_status_line_only_if_the_user_has_none(engine, home):
    host, file = host_named("copilot", engine), home / ".copilot/settings.json"
    plan_install(host).apply()
    assert "hook copilot" in json.loads(file.read_bytes())["statusLine"]["command"]
    (host.own_folder / "install.json").unlink()
    plan_uninstall(host).apply()
    assert json.loads(file.read_bytes()) == {}
    put(file, {"statusLine": {"command": "mine"}})
    plan_install(host).apply()
    assert json.loads(file.read_bytes()) == {"statusLine": {"command": "mine"}}


def test_the_command_switches_capsule_off_and_a_refused_request_ends_folding(engine, tmp_path):
    def ask(name, **fields):
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(tmp_path), "extensions": {}}
        return host_named("pi", engine).answer(event | fields, None).reply

    assert "off" in ask("Command", words="off")["text"] and not engine.enabled
    engine.enabled, cold = True, {"tokens": 200_000, "time_ms": 1}
    assert ask("BeforeRequest", last=cold) == {"due": True}
    assert ask("BeforeRequest", last={"refused": True}, requests=1) == {"undo": True}
    assert ask("BeforeRequest", last=cold) == {"due": False}


def test_what_if_counts_no_reference_in_gemini(engine, home):
    result = [{"functionResponse": {"response": {"output": SOURCE}}}]
    calls = [{"id": n, "name": "read_file", "args": {"file_path": "a.py"}, "result": result} for n in "ab"]
    rows = [{"sessionId": "s", "projectHash": "p"}, {"id": "m", "type": "gemini", "content": "", "toolCalls": calls}]
    put(home / ".gemini/tmp/p/chats/s.jsonl", "".join(f"{json.dumps(row)}\n" for row in [*rows, rows[1]]))
    assert "0 of 2 results" in engine.call("gain", {"what_if": True}).text
