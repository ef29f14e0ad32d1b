"""Long scripted sessions in the real hosts, with the real installer."""

import json
import re
import sys
import tomllib

import pytest
from PIL import Image

from capsule_core import Engine
from tests.plugins.hosts.driver import Cell, Say, Shell, Tool

pytestmark = pytest.mark.host
PROMPT = "Mend the kettle, and never touch the tap."
FACT = "the fuse is rated 13 amperes"
READ_TOOL = "mcp__plugin_capsule_capsule__capsule_read"
CLAUDE = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash,Skill")
CODEX = ("-s", "workspace-write")


def long_work(host, *, tokens=150_000):
    """Give steps that print much. The fact is in the middle of one, and the last reports a large context."""
    for number in range(8):
        words = [f"w{(number * 7919 + line * 104729) % 99991:x}" for line in range(1800)]
        lines = [" ".join(words[at : at + 9]) for at in range(0, len(words), 9)]
        lines[100] += f" {FACT}" * (number == 3)
        (host.project / f"part{number}.txt").write_text("\n".join(lines) + "\n")
    return [Shell(f"cat part{number}.txt", input_tokens=tokens if number == 7 else 100) for number in range(8)]


def asked_for_summary(run):
    return any(words in json.dumps(run.requests) for words in ("CONTEXT CHECKPOINT", "create a detailed summary"))


def first_folded(run):
    return next(text for text in map(json.dumps, run.requests) if "Capsule folded" in text)


def stored(host):
    engine = Engine(host.state)
    return b"".join(map(engine.expand, engine.store.sizes())).decode(errors="replace")


def test_claude_folds_finds_a_fact_edits_and_resumes(host_with):
    # This model's Edit refuses a file that the host takes for unread.
    host = host_with("claude", model="claude-sonnet-4-5")
    host.install()
    (skill := host.project / ".claude/skills/brew").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: brew\ndescription: Brews.\n---\nWarm the pot first.")
    (host.project / "sub").mkdir()
    (host.project / "sub/CLAUDE.md").write_text("Spouts point north.")
    (host.project / "sub/b.txt").write_text("spout\n")
    (kettle := host.project / "kettle.txt").write_text("broken\n")
    steps = [
        Tool("Skill", {"skill": "brew"}),
        Tool("Read", {"file_path": str(host.project / "sub/b.txt")}),
        Shell("true"),
        Tool("Read", {"file_path": str(kettle)}),
        *long_work(host),
        Tool(READ_TOOL, {"action": "history", "payload": {"pattern": "FUSE"}}),
        Tool("Edit", {"file_path": str(kettle), "old_string": "broken", "new_string": "mended"}),
    ]
    run = host.play(steps, *CLAUDE, "--output-format", "stream-json", "--verbose", prompt=PROMPT)
    folded = first_folded(run)
    assert not asked_for_summary(run)
    assert FACT not in folded
    assert all(words in folded for words in (PROMPT, "Warm the pot first.", "Spouts point north."))
    assert FACT in run.outputs[-2]
    assert kettle.read_text() == "mended\n"
    assert run.process.stdout.count("Capsule folded old history") == 1
    assert "never touch" not in stored(host)

    resumed = host.play([*long_work(host), Say("Done.")], *CLAUDE, "--continue")
    assert "Capsule folded" in json.dumps(resumed.requests[0])
    assert resumed.sent.count("[Capsule folded") == 1
    assert int(re.search(r"folded (\d+) earlier", resumed.sent)[1]) > int(re.search(r"folded (\d+) e", folded)[1])


def test_without_paying_folds_claude_folds_only_for_a_summary_or_a_cold_cache(host_with):
    host = host_with("claude", env={"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000", "CAPSULE_HISTORY_PAYING_FOLDS": "0"})
    host.install()
    warm = host.play([*long_work(host, tokens=100), Say("Done.", input_tokens=120_000)], *CLAUDE, prompt=PROMPT)
    assert "Capsule folded" not in warm.sent
    for log in host.config.glob("projects/*/*.jsonl"):
        log.write_text(re.sub(r'"timestamp":"\d{4}', '"timestamp":"2024', log.read_text()))
    cold = host.play([*long_work(host, tokens=199_000), Say("Done.")], *CLAUDE, "--continue", prompt="And the lid.")
    assert all(words in json.dumps(cold.requests[0]) for words in ("Capsule folded", PROMPT, "And the lid."))
    assert FACT not in cold.sent
    assert not asked_for_summary(cold)
    assert "create a detailed summary" in host.play([], "--continue", prompt="/compact keep the lid").sent


def test_claude_keeps_its_history_if_the_server_dies_in_a_fold(host_with, tmp_path):
    # The store's last step of a fold, the pin, kills the server.
    (site := tmp_path / "site").mkdir()
    host = host_with("claude")
    host.install()
    launcher = host.config / "capsule/launch.py"
    dying = "from capsule_core.history import History\n"
    dying += f"History._pin = lambda *_: (open({str(site / 'died')!r}, 'w'), os.kill(os.getpid(), 9))\nrunpy.run"
    launcher.write_text(launcher.read_text().replace("runpy.run", dying))
    run = host.play([*long_work(host), Shell("echo after")], *CLAUDE, prompt=PROMPT)
    assert (site / "died").exists()
    assert FACT in run.sent
    assert "after" in run.outputs[-1]
    assert "Capsule folded" not in run.sent
    assert not asked_for_summary(run)


def test_claude_folds_one_subagent_and_summarises_none(host_with):
    host = host_with("claude")
    host.install()
    task = Tool("Agent", {"description": "x", "prompt": "DESCALE it.", "run_in_background": False})
    run = host.play([task], *CLAUDE, prompt=PROMPT, subagents={"DESCALE": [*long_work(host), Shell("true")]})
    assert "DESCALE" in first_folded(run)
    assert FACT not in first_folded(run)
    assert "Capsule folded" not in run.sent
    assert not asked_for_summary(run)


def test_claude_summarises_none_of_three_subagents_that_run_at_once(host_with):
    host = host_with("claude")
    host.install()
    jobs = {"DESCALE": 150_000, "POLISH": 100, "REWIRE": 150_000}
    scripts = {job: [*long_work(host, tokens=size), Shell(f"touch {job}.done")] for job, size in jobs.items()}
    starts = [Tool("Agent", {"description": "x", "prompt": f"{job} it.", "run_in_background": True}) for job in jobs]
    wait = Shell("until [ -e DESCALE.done -a -e POLISH.done -a -e REWIRE.done ]; do sleep 0.2; done")
    run = host.play([*starts, wait], *CLAUDE, prompt=PROMPT, subagents=scripts)
    last = {job: [text for text in map(json.dumps, run.requests) if f"touch {job}.done" in text][-1] for job in jobs}
    assert {job: "Capsule folded" in text for job, text in last.items()} == {
        job: size > 100 for job, size in jobs.items()
    }
    assert not asked_for_summary(run)


def test_claude_keeps_an_image_and_a_loaded_tool_through_a_fold(host_with):
    host = host_with("claude")
    host.install()
    Image.new("RGB", (8, 8), "red").save(host.project / "kettle.png")
    steps = [
        Tool("Read", {"file_path": str(host.project / "kettle.png")}),
        Tool("ToolSearch", {"query": f"select:{READ_TOOL}"}),
        *long_work(host),
        Shell("true"),
    ]
    folded = first_folded(host.play(steps, *CLAUDE, prompt=PROMPT))
    assert FACT not in folded and '"type": "image"' in folded and '"type": "tool_reference"' in folded


def folding_codex(host_with):
    host = host_with("codex")
    host.install("--fold")
    return host


def is_on(host):
    config = tomllib.loads((host.config / "config.toml").read_text())
    return "token_budget" in config.get("features", {}) or "model_auto_compact_token_limit" in config


def test_codex_folds_finds_a_fact_edits_and_resumes(host_with):
    host = folding_codex(host_with)
    look_up = 'text(await tools.mcp__capsule__capsule_read({action: "history", payload: {pattern: "FUSE"}}))'
    patch = json.dumps("*** Begin Patch\n*** Add File: kettle.txt\n+mended\n*** End Patch")
    steps = [*long_work(host), Cell(look_up), Cell(f"text(await tools.apply_patch({patch}))")]
    run = host.play(steps, *CODEX, prompt=PROMPT)
    folded = first_folded(run)
    assert len(run.requests) == len(steps) + 1
    assert PROMPT in folded
    assert FACT not in folded
    assert (host.project / "part7.txt").read_text().split("\n")[50] in folded
    assert FACT in run.outputs[-2]
    assert (host.project / "kettle.txt").read_text() == "mended\n"
    assert "never touch" not in stored(host)
    assert not any(b"never touch" in path.read_bytes() for path in host.state.rglob("*") if path.is_file())

    resumed = host.play(long_work(host), *CODEX, "resume", "--last", prompt="And the lid.")
    assert "Capsule folded" in json.dumps(resumed.requests[0])
    assert (resumed.sent.count(PROMPT), resumed.sent.count("[Capsule folded")) == (1, 1)
    assert "And the lid." in resumed.sent
    assert "kettle.txt: changed" in resumed.sent
    assert "codex folding" in host.capsule("doctor").stdout
    host.install("--no-fold")
    assert not is_on(host)


def test_codex_restores_without_the_server_and_never_empties_a_subagent(host_with):
    host = folding_codex(host_with)
    run = host.play(long_work(host), *CODEX, "-c", "mcp_servers.capsule.enabled=false", prompt=PROMPT)
    assert PROMPT in first_folded(run)
    assert "spawn_agent" not in run.sent
    spawn = Tool("spawn_agent", {"task_name": "x", "message": "DESCALE it.", "fork_turns": "none"}, "collaboration")
    on = ("-c", "agents.enabled=true", "-c", "features.multi_agent=true")
    steps = [spawn, Tool("wait_agent", {"timeout_ms": 10_000}, "collaboration")]
    run = host.play(steps, *CODEX, *on, prompt=PROMPT, subagents={"DESCALE": [Shell("true", input_tokens=150_000)]})
    assert all("DESCALE" in each or PROMPT in each for each in map(json.dumps, run.requests))


@pytest.mark.parametrize("mishap", ["untrusted", "deleted"])
def test_codex_never_starts_with_the_feature_and_no_restore(host_with, tmp_path, mishap):
    host = folding_codex(host_with)
    config = host.config / "config.toml"
    if mishap == "untrusted":
        config.write_text(config.read_text().replace('trusted_hash = "sha256:', 'trusted_hash = "sha256:0'))
    else:
        config.write_text(config.read_text().replace(sys.executable, str(tmp_path / "gone")))
    with pytest.raises(AssertionError, match=r"capsule_fold: .*(?:closed|pipe)"):
        host.play([], *CODEX)
    assert not is_on(host)
    assert PROMPT in host.play([], *CODEX, prompt=PROMPT).sent
    assert "it was switched off" in host.capsule("doctor").stdout


@pytest.mark.parametrize("mishap", ["deleted", "killed", "unwritable"])
def test_codex_keeps_its_history_if_a_fold_cannot_be_prepared(host_with, mishap):
    host = folding_codex(host_with)
    launcher = host.config / "capsule/launch.py"
    faults = {"killed": "os.kill(os.getpid(), 9)", "unwritable": "open('/')"}

    def last_step(_):
        if mishap == "deleted":
            launcher.unlink()
        else:
            fault = f"from capsule_core.history import History\nHistory._pin = lambda *_: {faults[mishap]}\nrunpy.run"
            launcher.write_text(launcher.read_text().replace("runpy.run", fault))
        return Shell("true", input_tokens=150_000)

    (host.config / "config.toml").write_text((host.config / "config.toml").read_text().replace("= 100000", "= 40000"))
    steps = [*long_work(host, tokens=100), last_step]
    run = host.play(steps, *CODEX, prompt=PROMPT)
    assert len(run.requests) == len(steps)
    assert '"compacted"' not in next(host.config.glob("sessions/*/*/*/*.jsonl")).read_text()
