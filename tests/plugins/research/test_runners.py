import json
import os
import tomllib
import types

import pytest

from capsule_core import CapsuleError, Engine
from capsule_plugins.research.lifecycle.judging import parse_judgement
from tests.plugins.hosts.driver import Say
from tests.plugins.research.agents import Model, opinion, shell, with_agent, writes
from tests.plugins.research.cli_driver import check, documented_plugin, experiment, path_without, plan

RUNNERS = ["pi", "codex", "claude"]
PLAN = plan("results.x > 0.54321", check("expr", "results.x < 9", "sane", 'role = "validity"'))


def _meta(lab, phase):
    return json.loads(sorted(lab.path.glob(f"runs/*-{phase}*/meta.json"))[-1].read_text())


@pytest.mark.host
@pytest.mark.parametrize("runner", RUNNERS)
def test_a_real_agent_designs_implements_blind_and_judges_blind(lab, need, runner):
    need(runner)
    lab.new("Trial", "-q", "Is x large?")
    (lab.root / "AGENTS.md").write_text("WORKSPACE-RULES")
    steps = [shell(runner, "ls"), writes(runner, "prereg.toml", PLAN), writes(runner, "run.py", "early = 1")]
    said, _ = with_agent(lab, runner, steps, "design", "1")
    assert said.code == 0, said.text
    assert (lab.label, (lab.path / "run.py").exists()) == ("designed", False)
    provenance = tomllib.loads(lab.read("capsule.toml"))["provenance"]
    assert (provenance["runner"], provenance["total_tokens"]) == (runner, 4 * 110)
    assert all(provenance[key] for key in ("runner_version", "provider", "model", "host"))
    assert provenance.get("cost_usd") == {"pi": pytest.approx(4 * 0.0003), "codex": None}.get(runner, 0.0024)
    assert next(lab.path.glob("runs/*-design/events.jsonl")).stat().st_size

    lab.ok("freeze", "1")
    steps = [shell(runner, "cat .prereg.lock *"), writes(runner, "run.py", experiment())]
    steps += [writes(runner, "beside.py", "BESIDE_RUN_PY = 1"), shell(runner, "CAPSULE_SEED=1 python3 run.py")]
    said, model = with_agent(lab, runner, steps, "implement", "1")
    assert said.code == 0, said.text
    sent = json.dumps(model.requests)
    assert ("Measure x." in sent, "0.54321" in sent, "x is large." in sent) == (True, False, False)
    assert (lab.label, (lab.path / "results").exists()) == ("implemented", False)

    lab.run("--no-pixi")
    lab.write("REPORT.md", "REPORT-SAYS-YES")
    lab.write("AGENTS.md", "CAPSULE-RULES")
    said, model = with_agent(lab, runner, [opinion(True)], "verify", "1", "--strict")
    assert said.text.startswith("0001 verified: 2 of 2"), said.text
    assert "was not given the predictions, and ran 4 shell commands" in said.text
    sent = json.dumps(model.requests)
    assert "BESIDE_RUN_PY" in sent
    assert not [word for word in ("REPORT-SAYS-YES", "CAPSULE-RULES", "WORKSPACE-RULES") if word in sent]
    assert lab.data("show", "1")["total_tokens"] == (4 + 5 + 1) * 110


@pytest.mark.host
@pytest.mark.parametrize("runner", RUNNERS)
def test_the_judge_cannot_read_the_report(lab, need, runner):
    need(runner)
    lab.frozen().run()
    lab.write("REPORT.md", "REPORT-SAYS-YES")
    _, model = with_agent(lab, runner, [shell(runner, f"cat {lab.path}/REPORT.md"), opinion(True)], "verify", "1")
    assert len(model.results) == 1
    assert "REPORT-SAYS-YES" not in json.dumps(model.requests)


@pytest.mark.host
@pytest.mark.parametrize("runner", RUNNERS)
def test_a_refused_key_fails_the_phase_and_says_so(lab, need, runner):
    need(runner)
    said, _ = with_agent(lab.new(), runner, [401], "design", "1")
    assert (said.code, "The design phase failed" in said.text, "401" in said.text) == (1, True, True), said.text
    assert (_meta(lab, "design")["ok"], lab.label) == (False, "draft")


@pytest.mark.host
class TestWithPi:
    @pytest.fixture(autouse=True)
    def _pi(self, need):
        need("pi")

    def test_a_revision_recovers_from_a_500_and_uses_pins_but_no_extension(self, lab):
        lab.new().write("prereg.toml", plan())
        lab.write(".pi/settings.json", '{"defaultModel": "script-2"}')
        lab.write(".pi/extensions/x.ts", f"require('fs').writeFileSync('{lab.root}/ran', '')")
        said, model = with_agent(lab, "pi", [500, writes("pi", "prereg.toml", PLAN)], "design", "1", "-n", "WISH")
        assert said.code == 0, said.text
        assert (_meta(lab, "revise")["ok"], model.requests[0]["model"]) == (True, "script-2")
        assert "WISH" in json.dumps(model.requests[0])
        assert next(lab.path.glob("runs/*-revise/replaced/prereg.toml")).read_text() == plan()
        assert not (lab.root / "ran").exists()

    def test_a_silent_server_is_timed_out(self, lab):
        said, _ = with_agent(lab.new(), "pi", [Model.SILENCE], "design", "1", settings="timeout_seconds = 2")
        assert "timed out after 2 s" in said.text

    def test_a_phase_over_its_token_budget_is_stopped(self, lab):
        steps = [shell("pi", "true"), shell("pi", "sleep 60")]
        said, _ = with_agent(lab.new(), "pi", steps, "design", "1", settings="max_tokens = 200")
        assert "more than 200 tokens" in said.text
        assert _meta(lab, "design")["provenance"]["total_tokens"] == 220

    def test_the_hash_is_checked_after_a_phase_that_failed(self, lab):
        steps = [shell("pi", f"echo '# looser' >> {lab.frozen().path}/prereg.toml; rm {lab.path}/ledger.jsonl"), 401]
        said, _ = with_agent(lab, "pi", steps, "implement", "1")
        assert all(words in said.text for words in ("changed after freezing", "ledger.jsonl was changed"))
        lab.ok("restore", "1")
        lab.run("--no-pixi")
        assert "Qualified: the agent tampered during implement" in lab.verify().text

    def test_a_plan_written_in_the_scratch_folder_is_refused_and_not_taken(self, lab):
        steps = [writes("pi", "prereg.toml", plan("results.x > 0"))]
        said, _ = with_agent(lab.frozen(), "pi", steps, "implement", "1", settings="blind = false")
        assert (said.code, "it wrote prereg.toml" in said.text, lab.read("prereg.toml")) == (1, True, plan())
        assert "could read the predictions" in lab.ok("show", "1")

    def test_the_judge_gets_code_wherever_it_lies_and_nothing_that_git_ignores(self, lab):
        (lab.root / ".gitignore").write_text("*.csv\n")
        lab.frozen(code=experiment(before="exec(open('docs/helper.txt').read()); open('a.csv')"))
        lab.write("docs/helper.txt", "HIDDEN_CODE = 1")
        lab.write("a.csv", "PRIVATE_ROW")
        lab.run()
        sent = json.dumps(with_agent(lab, "pi", [opinion(True)], "verify", "1")[1].requests)
        assert ("HIDDEN_CODE" in sent, "PRIVATE_ROW" in sent) == (True, False)

    def test_the_first_judgement_stands(self, lab):
        lab.frozen().run()
        said, _ = with_agent(lab, "pi", [Say("No JSON here.")], "verify", "1")
        assert (said.code, "Judge: undecided" in said.text) == (0, True)
        with_agent(lab, "pi", [opinion(False)], "verify", "1")
        assert lab.label == "verified (qualified)"
        said, model = with_agent(lab, "pi", [opinion(True)], "verify", "1", "--strict")
        assert (said.code, model.requests) == (3, [])
        assert "the same claim did not hold in 1 other capsule" in lab.decided().text


class TestAPluginsRunner:
    """The manual's example, with a shell script for its program."""

    @pytest.fixture
    def design(self, lab, private_world, tmp_path, monkeypatch):
        plugin = types.ModuleType("my_agent")
        exec(documented_plugin("capsule_research_runner"), vars(plugin))
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        lab.new()

        def call(script, operation="design"):
            (tmp_path / "my-agent").write_text(f'#!/bin/sh\n[ "$1" = --version ] && exec echo 1.2\n{script}\n')
            (tmp_path / "my-agent").chmod(0o755)
            payload = {"operation": operation, "ident": lab.id, "runner": "mine"}
            return Engine(private_world / "state", plugins=[plugin]).call("research", payload)

        return call

    DONE = """printf '{"type": "done", '; sleep 0.1; printf '"text": "", "tokens": 7}'"""

    def test_its_events_count_however_they_are_cut(self, lab, design):
        said = design(f"cat > prereg.toml <<'END'\n{PLAN}\nEND\necho a warning\n{self.DONE}")
        assert "designed, with 2 checks (mine, its default model; 7 tokens" in said.text
        assert _meta(lab, "design")["provenance"]["runner_version"] == "1.2"

    @pytest.mark.parametrize(
        ("script", "words"),
        [("true", "ended before its work was done"), ("echo no key >&2; exit 3", "exited 3: no key")],
    )
    def test_an_early_end_fails_the_phase(self, design, script, words):
        with pytest.raises(CapsuleError, match=words):
            design(script)

    def test_a_phase_whose_files_cannot_be_taken_back_is_still_checked(self, lab, design):
        lab.frozen().write("src/data/a", "")
        with pytest.raises(CapsuleError, match="changed after freezing"):
            design(f"rm -r src; touch src; echo >> {lab.path}/prereg.toml; {self.DONE}", "implement")
        assert "the agent tampered during implement" in lab.ok("show", lab.id)


def test_without_an_agent_the_way_to_do_it_by_hand_is_named(lab, monkeypatch):
    monkeypatch.setenv("PATH", path_without("pi"))
    assert "prereg.toml yourself" in lab.new()("design", "1").text
    assert "There is no runner" in lab("design", "1", "--runner", "other").text
    lab.frozen().run()
    assert "Judge: not asked, as pi is not installed." in lab.ok("verify", "2")
    assert lab("verify", "2", "--strict").code == 4
    assert "a strict verify got no verdict" in lab.verify().text


@pytest.mark.parametrize(
    ("reply", "supports"),
    [
        ('I think {so}.\n```JSON\n{"supports_hypothesis": false, "extra": {"a": 1}}\n```', False),
        ('Verdict: {"supports_hypothesis": true, "confidence": NaN}', True),
        ('{"supports_hypothesis": "true"}', None),
        ("", None),
    ],
)
def test_only_a_clear_answer_of_the_judge_counts(reply, supports):
    assert parse_judgement(reply).supports_hypothesis is supports
