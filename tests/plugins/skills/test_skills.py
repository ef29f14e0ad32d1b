import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_core import Caller, Effect, Engine, HostLimits, PayloadError
from capsule_plugins.hosts.claude import plugin as claude
from capsule_plugins.hosts.codex import plugin as codex
from capsule_plugins.skills import plugin

CATALOGUE = {
    "pdf": "Merge, split and fill in PDF files.",
    "docx": "Edit Word documents with tracked changes. Do not use for spreadsheets or Keynote.",
    "helm-charts": "Scaffold and lint Helm charts for Kubernetes.",
    "dockerfile": "Write Dockerfiles with multi-stage builds and smaller images, for Python or Go.",
    "fapiao": "识别增值税发票并导出报销单",
}


def skill(root, name, description="Tend the quokka enclosure.", extra=""):
    (folder := Path(root) / name).mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n{extra}---\nSteps.\n")
    return folder / "SKILL.md"


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


@pytest.fixture
def home(private_world, workspace):
    return private_world / "home"


@pytest.fixture
def installed(home):
    return {name: skill(home / ".claude/skills", name, text) for name, text in CATALOGUE.items()}


@pytest.fixture
def route(engine):
    return lambda query, **fields: (engine.call("skills", {"query": query, **fields}).data["skill"] or {}).get("name")


@pytest.fixture
def found(engine):
    def status(caller=None, **fields):
        data = engine.call("skills", {"operation": "status", **fields}, caller=caller).data
        return {each["name"]: each for each in data["skills"]}

    return status


def test_a_request_goes_to_the_skill_that_fits_or_to_none(installed, route):
    expected = {
        "merge these PDFs": "pdf",
        "MAKE A HELM CHART": "helm-charts",
        "our docker image is huge, make it smaller": "dockerfile",
        "帮我识别这张增值税发票": "fapiao",
        "use $docx on this": "docx",
        "/pdf": "pdf",
        "merge two sorted lists": None,
        "write a Python script that splits a file": None,
        "edit my Keynote spreadsheets": None,
        "thanks": None,
    }
    assert {request: route(request) for request in expected} == expected


def test_the_answer_gives_the_file_to_read_and_a_tie_gives_none(installed, engine, home):
    assert engine.call("skills", "merge these PDFs").text.startswith(f"pdf: read {installed['pdf']}\n")
    request = "merge these PDFs of our charts"
    assert "Also close" not in engine.call("skills", request).text
    assert engine.call("skills", {"query": request, "limit": 2}).text.endswith("Also close: helm-charts")
    skill(home / ".agents/skills", "north"), skill(home / ".agents/skills", "south")
    result = engine.call("skills", "tend the quokka enclosure")
    assert result.data["skill"] is None and "north, south" in result.text


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(max_size=60))
def test_a_named_skill_wins_whatever_else_the_request_holds(installed, route, noise):
    assert route(f"$helm-charts {noise}") == "helm-charts"


def test_the_folders_of_both_hosts_are_found_and_nothing_is_changed(home, workspace, found, route, monkeypatch):
    put(workspace / ".git/HEAD", "ref: refs/heads/main\n")
    (workspace / "sub").mkdir()
    monkeypatch.setenv("CODEX_HOME", str(home / "codex"))
    roots = {
        "a": (home / ".agents/skills", "codex"),
        "b": (home / "codex/skills/.system", "codex"),
        "c": (workspace / ".agents/skills/group", "codex"),
        "d": (workspace / ".codex/skills", "codex"),
        "e": (home / ".claude/skills", "claude"),
        "f": (workspace / ".claude/skills", "claude"),
    }
    for name, (root, _) in roots.items():
        skill(root, name)
    (home / ".claude/skills/a").symlink_to(home / ".agents/skills/a")
    (home / ".claude/skills/loop").symlink_to(home / ".claude/skills")

    def snapshot():
        return {path: path.lstat().st_mtime_ns for top in (home, workspace) for path in top.rglob("*")}

    before = snapshot()
    hosts = {name: each["hosts"] for name, each in found(Caller(cwd=workspace / "sub")).items()}
    assert hosts == {name: [host] for name, (_, host) in roots.items()} | {"a": ["claude", "codex"]}
    assert route("$e") == "e" and snapshot() == before


def test_plugins_count_and_what_the_user_switched_off_does_not(home, found):
    off = skill(home / ".agents/skills", "off")
    for name in ("kit", "idle"):
        skill(home / f".codex/plugins/cache/shop/{name}/1.0/skills", "one")
        skill(home / f"store/{name}/skills", "two")
    put(
        home / ".codex/config.toml",
        f'[[skills.config]]\npath = "{off}"\nenabled = false\n'
        '[plugins."kit@shop"]\nenabled = true\n[plugins."idle@shop"]\nenabled = false\n',
    )
    installs = {f"{name}@shop": [{"installPath": str(home / "store" / name)}] for name in ("kit", "idle")}
    put(home / ".claude/plugins/installed_plugins.json", json.dumps({"version": 2, "plugins": installs}))
    put(home / ".claude/settings.json", json.dumps({"enabledPlugins": {"kit@shop": True, "idle@shop": False}}))
    assert list(found()) == ["kit:one", "kit:two"]


def test_a_skill_that_forbids_implicit_use_is_routed_only_by_name(home, route):
    skill(home / ".claude/skills", "quokka", extra="disable-model-invocation: true\n")
    file = skill(home / ".agents/skills", "wombat", "Feed the wombat.")
    assert route("feed the wombat") == "wombat"
    put(file.parent / "agents/openai.yaml", "policy:\n  allow_implicit_invocation: false\n")
    assert route("tend the quokka enclosure") is route("feed the wombat") is None
    assert (route("/quokka"), route("use the wombat skill")) == ("quokka", "wombat")


@pytest.mark.parametrize(
    "name, text",
    [
        ("SKILL.md", "\ufeff---\r\nname: zoo\r\ndescription: 'Use when: feeding time'\r\n---\r\n"),
        ("skill.md", "\n--- \nName: zoo\nDESCRIPTION: >\n  Use when:\n  feeding time\n---"),
        ("SKILL.md", "---\ndescription: Use when: feeding\n  time\n---\n"),
        ("SKILL.md", "---\ndescription: 'Use when:'\nwhen_to_use: feeding time\n---\n"),
        ("SKILL.md", "# Zoo\n\nUse when: feeding time\n\nMore."),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(home, found, name, text):
    put(home / ".claude/skills/zoo" / name, text)
    assert found()["zoo"]["description"] == "Use when: feeding time"


def test_a_broken_file_is_named_and_loses_no_other_skill(installed, home, engine, route):
    put(home / ".claude/skills/open/SKILL.md", "---\nname: open\n")
    put(home / ".claude/skills/empty/SKILL.md", "")
    put(home / ".claude/settings.json", "{,}")
    skill(home / ".claude/skills", "wide").write_bytes("---".encode("utf-16"))
    text = engine.call("skills", {"operation": "status"}).text
    assert all(cause in text for cause in ("not closed", "no description", "save it as UTF-8", "settings.json cannot"))
    assert route("merge these PDFs") == "pdf"
    alone = Engine(engine.state.path, plugins=[plugin, claude, codex], installed_plugins=False)
    assert "skills: 5 found; 4 files skipped" in alone.call("doctor").text


def test_a_confined_caller_reads_no_secret_and_no_folder_of_its_choosing(installed, workspace, home, found):
    confined = Caller(allowed=Effect.READ)
    put(workspace / ".env", "TOKEN=FAKE-1")
    (workspace / ".claude/skills/leak").mkdir(parents=True)
    (workspace / ".claude/skills/leak/SKILL.md").symlink_to(workspace / ".env")
    assert set(found(confined)) == set(CATALOGUE)
    with pytest.raises(PayloadError, match="outside the workspace"):
        found(confined, roots=[str(home)])


def test_a_link_cannot_show_a_confined_caller_an_outside_file_as_a_skill(workspace, home, found):
    put(home / "diary.txt", "Private words.")
    (workspace / ".claude/skills/diary").mkdir(parents=True)
    (workspace / ".claude/skills/diary/SKILL.md").symlink_to(home / "diary.txt")
    (workspace / ".claude/skills/shared").symlink_to(skill(home / "dotfiles", "shared").parent)
    assert set(found(Caller(allowed=Effect.READ))) == {"shared"}


def test_one_ordinary_word_of_a_name_is_no_route_but_a_product_is(home, route):
    skill(home / ".claude/skills", "calendar-helper", "Books meetings in Outlook, across time zones.")
    assert route("fix the off-by-one error in the calendar widget") is None
    assert route("move the helper into its own module") is None
    assert route("open Outlook") == "calendar-helper"


def test_a_name_used_as_a_common_word_or_only_asked_about_is_no_route(home, route):
    skill(home / ".claude/skills", "zoom-calls", "Schedule Zoom calls and download their recordings.")
    assert route("Put it on Zoom") == route("put it on zoom") == route("Where is my Zoom recording?") == "zoom-calls"
    for request in ("Add a zoom button", "Zoom in a bit", "Who founded Zoom?", "Write a poem about Zoom"):
        assert route(request) is None, request


@pytest.mark.parametrize(
    "payload, cause",
    [
        ({}, "give the request"),
        ({"query": "x" * 8001}, "8,000"),
        ({"operation": "apply"}, r"route\|status"),
        ({"query": "x", "roots": ["missing"]}, "not a folder"),
    ],
)
def test_a_bad_call_names_its_cause(engine, home, payload, cause):
    with pytest.raises(PayloadError, match=cause):
        engine.call("skills", payload)


def test_skill_overrides_switch_a_skill_off_or_leave_it_to_the_user(installed, home, workspace, route, found):
    overrides = {"pdf": "off", "helm-charts": "user-invocable-only", "docx": "off", "fapiao": "name-only"}
    put(home / ".claude/settings.json", json.dumps({"skillOverrides": overrides}))
    put(workspace / ".claude/settings.local.json", json.dumps({"skillOverrides": {"docx": "on"}}))
    assert sorted(found()) == ["dockerfile", "docx", "fapiao", "helm-charts"]
    assert [route(text) for text in ("merge these PDFs", "/pdf", "make a Helm chart")] == [None] * 3
    assert route("/helm-charts") == "helm-charts"


def test_a_skill_that_the_calling_host_switched_off_is_not_taken_from_another_hosts_folder(home, found):
    skill(home / ".agents/skills", "quokka"), skill(home / ".claude/skills", "quokka")
    put(home / ".claude/settings.json", '{"skillOverrides": {"quokka": "off"}}')
    assert found(Caller(host=HostLimits("claude"))) == {}
    assert found(Caller(host=HostLimits("codex")))["quokka"]["hosts"] == ["codex"]


def test_commands_are_skills_and_give_way_to_a_skill_of_their_name(installed, home, workspace, route, found):
    put(workspace / ".claude/commands/quokka.md", "Tend the quokka enclosure.\n")
    put(workspace / ".claude/commands/ops/deploy.md", "---\ndescription: Deploy to Heroku.\n---\n")
    put(home / ".claude/commands/pdf.md", "Something else.\n")
    put(home / ".claude/commands/old.md", "Retired.\n")
    put(home / ".claude/settings.json", '{"skillOverrides": {"old": "off"}}')
    assert set(found()) == {*CATALOGUE, "quokka", "ops:deploy"} and found()["pdf"]["path"] == str(installed["pdf"])
    assert (route("tend the quokka enclosure"), route("/ops:deploy")) == ("quokka", "ops:deploy")
