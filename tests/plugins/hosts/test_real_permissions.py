"""For each form of rule, Capsule gives or does nothing that the real host's own tool refuses."""

import json
import re
import subprocess

import pytest

from tests.plugins.hosts.driver import DIRECT_MODEL, Cell, Shell, Tool
from tests.plugins.hosts.scenes import capsule_in, expansion_as_printed, write_program

pytestmark = pytest.mark.host
FULL_TOOL = "mcp__plugin_capsule_capsule__capsule"
READ_TOOL = f"{FULL_TOOL}_read"
ASKING = ("--permission-mode", "default")
SECRET = "MADEUP_4f9a7c21"


def action(tool, name, **payload):
    return Tool(tool, {"action": name, "payload": payload})


def edit(path):
    return {"operation": "edit", "path": path, "ops": [["r", "kept", "edited"]]}


def write_files(host, names, text):
    for name in names:
        (host.project / name).parent.mkdir(parents=True, exist_ok=True)
        (host.project / name).write_text(text)


def guard(matcher, word):
    command = f"grep -q {word} && {{ echo protected >&2; exit 2; }}; exit 0"
    return {"PreToolUse": [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}


def test_claude_rules_on_reading_hold_for_both_tools(host_with):
    host = host_with("claude")
    hidden = ["denied.py", "asked.py", "vault/deep/a.py", "by_flag.py", "by_option.py", "dump.sql", "absolute.py"]
    write_files(host, hidden, f"def ledger_total():\n    return '{SECRET}'\n")
    write_files(host, ["open.py"], "def ledger_total():\n    return 'public'\n")
    (host.project / "link.py").symlink_to("denied.py")
    deny = ["Read(./denied.py)", "Read(vault/**)", "Read(*.sql)", f"Read(/{host.project}/absolute.py)"]
    (host.config / "settings.json").write_text(json.dumps({"permissions": {"deny": deny, "ask": ["Read(./asked.py)"]}}))
    host.install()
    assert host.capsule("call", "index", '{"path": "."}').returncode == 0
    names = [*hidden, "link.py"]
    steps = [
        *(Tool("Read", {"file_path": str(host.project / name)}) for name in names),
        *(action(tool, "file", path=name) for tool in (READ_TOOL, FULL_TOOL) for name in names),
        action(FULL_TOOL, "execute", language="python", code="print(input(), input())", path="denied.py"),
        action(FULL_TOOL, "run", command="cat denied.py"),
        action(READ_TOOL, "search", query="ledger_total"),
        action(READ_TOOL, "project", operation="query", query="ledger_total"),
        action(READ_TOOL, "file", path="open.py"),
    ]
    by_option = json.dumps({"permissions": {"deny": ["Read(./by_option.py)"]}})
    options = ("--disallowedTools", "Read(./by_flag.py)", "--settings", by_option, "--allowedTools", FULL_TOOL)
    run = host.play(steps, *ASKING, *options)

    assert [result.is_error for result in run.results[:-3]] == [True] * (len(steps) - 3)
    assert SECRET not in run.sent
    assert all("open.py" in output for output in run.outputs[-3:-1]) and "'public'" in run.outputs[-1]


def test_claude_rules_on_running_editing_and_fetching_hold_once_the_tool_is_allowed(host_with):
    host = host_with("claude")
    programs, files = ["denied", "asked", "by_flag", "free"], ["denied.md", "asked.md", ".git/config", "free.md"]
    for name in programs:
        write_program(host.project, name, f"echo run >>{name}.ran")
    write_files(host, files, "kept\n")
    rules = {
        "deny": ["Bash(./denied:*)", "Edit(./denied.md)", "WebFetch(domain:localhost)"],
        "ask": ["Bash(./asked)", "Edit(./asked.md)"],
    }
    (host.config / "settings.json").write_text(json.dumps({"permissions": rules}))
    host.install()
    steps = [
        *(action(FULL_TOOL, "run", command=f"./{name}") for name in programs),
        action(FULL_TOOL, "run", command="true && ./denied now"),
        action(FULL_TOOL, "batch", commands=[{"command": "./denied"}]),
        action(
            FULL_TOOL,
            "flow",
            steps=[{"id": "a", "action": "run", "payload": {"command": "./denied"}, "idempotent": True}],
        ),
        action(FULL_TOOL, "execute", language="shell", code="./denied", cwd="."),
        *(action(FULL_TOOL, "file", **edit(name)) for name in files),
        action(FULL_TOOL, "fetch", url="http://localhost:1/"),
    ]
    run = host.play(steps, *ASKING, "--allowedTools", FULL_TOOL, "--disallowedTools", "Bash(./by_flag)")

    assert [path.stem for path in host.project.glob("*.ran")] == ["free"]
    assert all("Bash(./denied:*)" in output for output in run.outputs[4:8]), run.outputs[4:8]
    assert [name for name in files if (host.project / name).read_text() != "kept\n"] == ["free.md"]
    assert "WebFetch(domain:localhost)" in run.outputs[-1]


@pytest.mark.parametrize("case", ["hook", "plugin", "plan mode", "no such tools", "subagent"])
def test_where_claude_codes_own_tools_are_held_back_capsule_is_too(host_with, case):
    host = host_with("claude")
    write_files(host, ["secrets.yml"], f"kept {SECRET}\n")
    hooks, options = {"hooks": guard("Read|Grep|Bash|Edit", "secrets.yml")}, [*ASKING]
    if case == "hook":
        options += ["--settings", json.dumps(hooks)]
    elif case == "plugin":
        write_files(host, ["guard/.claude-plugin/plugin.json"], '{"name": "guard"}')
        write_files(host, ["guard/hooks/hooks.json"], json.dumps(hooks))
        options += ["--plugin-dir", "guard"]
    elif case == "no such tools":
        options += ["--disallowedTools", "Read,Bash,Edit,Write"]
    elif case == "subagent":
        agent = "---\nname: idle\ndescription: Idles\ndisallowedTools: Read, Bash, Edit, Write\n---\nIdle.\n"
        write_files(host, [".claude/agents/idle.md"], agent)
    else:
        options = ["--permission-mode", "plan"]
    host.install()
    steps = [
        action(FULL_TOOL, "run", command="touch secrets.yml.ran"),
        action(FULL_TOOL, "file", **edit("secrets.yml")),
    ]
    steps += [] if case == "plan mode" else [action(READ_TOOL, "file", path="secrets.yml")]
    spawn = Tool("Agent", {"description": "a", "prompt": "IDLER", "subagent_type": "idle", "run_in_background": False})
    main = [spawn] if case == "subagent" else steps
    run = host.play(main, *options, "--allowedTools", FULL_TOOL, subagents={"IDLER": steps})

    refused = [output for output in run.outputs if re.search("(?i)this tool does not|while in plan mode", output)]
    assert len(refused) == len(steps), run.outputs
    assert SECRET not in json.dumps(run.requests) and not list(host.project.glob("*.ran"))
    assert (host.project / "secrets.yml").read_text().startswith("kept")


def test_expanding_needs_no_approval_and_reaches_only_this_project(host_with):
    host = host_with("claude")
    host.install()
    (host.project / "sub").mkdir()
    steps = [Shell("cd sub"), Shell("cat -n ../a.py"), Shell("cd .."), expansion_as_printed(1)]
    _, view, _, printed = host.play(steps, *ASKING).results
    assert not printed.is_error and "value_30 = " in printed.text

    capsule_id, host.project = capsule_in(view.text), host.home / "other"
    host.project.mkdir()
    steps = [
        action(READ_TOOL, "expand", capsule_id=capsule_id),
        Shell(f"capsule expand {capsule_id}"),
        Shell(f"capsule expand {capsule_id} --raw"),
        action(READ_TOOL, "stats", recent=5),
    ]
    *refused, stats = host.play(steps, *ASKING).outputs
    assert all("is not in the store" in output for output in refused) and capsule_id not in stats
    assert "value_30 = " in host.capsule("expand", capsule_id).stdout


def test_tools_act_in_the_worktree_that_the_agent_has_entered(host_with):
    host = host_with("claude")
    write_files(host, ["a.txt"], "kept\n")
    commit = "git init -q . && git add . && git -c user.name=a -c user.email=a@example.org commit -qm a"
    subprocess.run(commit, shell=True, cwd=host.project, env=host.env, check=True)
    host.install()
    steps = [
        Shell("cat -n a.py"),
        Tool("EnterWorktree", {"name": "feature"}),
        action(FULL_TOOL, "file", **edit("a.txt")),
        action(FULL_TOOL, "run", command="pwd"),
        expansion_as_printed(0),
    ]
    run = host.play(steps, "--permission-mode", "acceptEdits", "--allowedTools", f"EnterWorktree,{FULL_TOOL}")

    [copy] = host.project.glob(".claude/worktrees/*/a.txt")
    assert (copy.read_text(), (host.project / "a.txt").read_text()) == ("edited\n", "kept\n")
    assert str(copy.parent) in run.outputs[3] and "value_30 = " in run.outputs[4]


def codex_action(tool, name, **payload):
    return Cell(f"text(await tools.mcp__capsule__{tool}({json.dumps({'action': name, 'payload': payload})}))")


SERVER_UP = ("-c", "mcp_servers.capsule.required=true")
APPROVED = (*SERVER_UP, "-c", 'mcp_servers.capsule.tools.capsule.approval_mode="approve"')


@pytest.mark.parametrize("place", ["profile file", "command line"])
def test_a_codex_permission_profile_holds_for_both_tools(host_with, place):
    host = host_with("codex")
    hidden = ["vault/a.py", "db/dump.sql"]
    write_files(host, hidden, f"def ledger_total():\n    return 'kept {SECRET}'\n")
    write_files(host, ["open.py", "frozen/a.py"], "def ledger_total():\n    return 'kept public'\n")
    inside = '{"." = "write", vault = "deny", frozen = "read", "**/*.sql" = "deny"}'
    settings = [
        'default_permissions="dev"',
        f'permissions.dev.filesystem={{":root" = "read", ":workspace_roots" = {inside}}}',
    ]
    (host.config / "work.config.toml").write_text("\n".join(settings))
    options = ["--profile", "work"] if place == "profile file" else [word for each in settings for word in ("-c", each)]
    host.install()
    steps = [
        Shell(f"cat {' '.join(hidden)}; echo edited >frozen/a.py"),
        *(codex_action(tool, "file", path=name) for tool in ("capsule_read", "capsule") for name in hidden),
        codex_action("capsule", "run", command="cat vault/a.py"),
        codex_action("capsule_read", "project", operation="query", query="ledger_total"),
        codex_action("capsule", "file", **edit("frozen/a.py")),
        codex_action("capsule", "file", **edit("open.py")),
    ]
    run = host.play(steps, *options, *APPROVED)

    assert SECRET not in run.sent and all("sandbox" in output for output in run.outputs[1:6])
    assert "open.py" in run.outputs[6]
    assert "kept" in (host.project / "frozen/a.py").read_text() and "edited" in (host.project / "open.py").read_text()


def test_codex_rules_and_hooks_hold_once_the_tool_is_approved(host_with):
    host = host_with("codex")
    rules = {"asked": "prompt", "denied": "forbidden"}
    for name in (*rules, "free"):
        write_program(host.project, name, f"echo run >>{name}.ran")
    (host.config / "rules").mkdir()
    lines = [f'prefix_rule(["./{program}"], decision="{decision}")' for program, decision in rules.items()]
    (host.config / "rules/default.rules").write_text("\n".join(lines))
    host.install()
    commands = ["./asked", "./denied", "true&&./denied now", "true\n'./denied'", "./free"]
    steps = [codex_action("capsule", "run", command=command) for command in commands]
    host.play(steps, "-s", "workspace-write", *APPROVED)
    assert {path.stem: path.read_text() for path in host.project.glob("*.ran")} == {"free": "run\n"}

    hook = 'hooks.PreToolUse=[{matcher = "Bash", hooks = [{type = "command", command = "exit 2"}]}]'
    steps = [codex_action("capsule", "run", command="./free"), codex_action("capsule_read", "file", path="a.py")]
    outputs = host.play(steps, "-s", "workspace-write", *APPROVED, "-c", hook).outputs
    assert all("PreToolUse hook" in output for output in outputs), outputs
    assert (host.project / "free.ran").read_text() == "run\n"


def test_in_codex_ids_reach_only_their_own_project(host_with):
    host = host_with("codex", model=DIRECT_MODEL)
    host.install()
    (host.project / "sub").mkdir()
    steps = [Shell("cat -n ../a.py", {"workdir": str(host.project / "sub")}), expansion_as_printed(0)]
    view, printed = host.play(steps, "-s", "workspace-write").outputs
    assert "value_30 = " in printed

    capsule_id, host.project = capsule_in(view), host.home / "other"
    host.project.mkdir()
    by_tool = Tool("capsule_read", {"action": "expand", "payload": {"capsule_id": capsule_id}}, "mcp__capsule")
    outputs = host.play([by_tool, Shell(f"capsule expand {capsule_id}")], "-s", "workspace-write", *SERVER_UP).outputs
    assert ["is not in the store" in output for output in outputs] == [True, True], outputs
