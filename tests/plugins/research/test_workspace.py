import json
import re
import shutil
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from capsule_core import Caller, CapsuleError, Effect
from capsule_plugins.research.catalog import _names_a_capsule
from tests.plugins.research.cli_driver import Driver, experiment, path_without, plan, snapshot


def _settle(lab):
    """Let the index trust its stamps, so that what follows tests them."""
    time.sleep(0.03)
    lab.ok("list")


def test_list_tree_and_filters(lab):
    lab.decided(None, None, "Alpha", "-f", "opt/sgd")
    lab.new("Beta", "-f", "optics")
    lab.ok("mkdir", "empty")
    assert lab.ok("list") == "0001  verified  Alpha  [opt/sgd]\n0002  draft     Beta  [optics]\n"
    assert [row["id"] for row in lab.data("list", "-f", "opt")["capsules"]] == ["0001"]
    assert [row["id"] for row in lab.data("list", "-s", "DRAFT")["capsules"]] == ["0002"]
    tree = ["capsules/", "  empty/", "  opt/", "    sgd/", "      0001-alpha  verified", "  optics/"]
    assert lab.ok("tree").splitlines() == [*tree, "    0002-beta  draft"]


@pytest.mark.parametrize("name", ["run.py", "src/deep/helper.py", "results/stdout.log", "prereg.toml", "ledger.jsonl"])
def test_the_listing_follows_the_files_without_a_reindex(lab, name):
    lab.frozen().write("src/deep/helper.py", "")
    lab.run()
    lab.verify()
    _settle(lab)
    lab.write(name, "#")
    assert lab.data("list")["capsules"][0]["label"] == lab.label != "verified"


def test_search_stems_sees_new_text_at_once_and_takes_any_query_as_words(lab):
    lab.new("Learning rate", "-q", "Does warmup help?")
    lab.decided(None, None, "Dropout")
    _settle(lab)
    lab.write("REPORT.md", "The optimisers diverged.")
    for query, found in [("WARMUPS", ["0001"]), ("diverging", ["0002"]), ('"rate* (learning:', ["0001"]), ("-", [])]:
        assert [row["id"] for row in lab.data("search", "-n", 5, f" {query}")["capsules"]] == found
    _settle(lab)
    lab.write("run.py", "")
    assert "0002  stale (was verified)  Dropout" in lab.ok("search", "dropout")


@pytest.mark.parametrize("harm", ["delete", "garbage", "cut"])
def test_nothing_is_lost_with_the_index(lab, engine, capsule, harm):
    lab.decided()
    lab.new("Other")
    before = capsule("list").stdout
    [index] = engine.state.path.glob("research/index/*.db")
    whole = index.read_bytes()
    for file in index.parent.iterdir():
        file.unlink()
    if harm != "delete":
        index.write_bytes(b"junk" * 5000 if harm == "garbage" else whole[:5000])
    assert capsule("list").stdout == before
    assert lab.ok("reindex") == "Indexed 2 capsules.\n"
    assert "0002" in lab.ok("search", "-n1", "other")


def test_another_version_of_capsule_derives_each_status_again(lab, monkeypatch):
    lab.new()
    _settle(lab)
    monkeypatch.setattr("capsule_plugins.research.record.status.stage", lambda capsule: "designed")
    assert "draft" in lab.ok("list")
    monkeypatch.setattr("capsule_plugins.research.record.index.__version__", "99")
    assert "designed" in lab.ok("list")


def test_one_malformed_capsule_breaks_no_other(lab, monkeypatch):
    monkeypatch.setenv("PATH", path_without("pi"))
    lab.new("Broken").write("capsule.toml", 'id = "0001"\ntitle = \n')
    lab.new("Sound")
    listed = lab.ok("list")
    assert "capsule.toml, line 2, key title" in listed
    assert "0002  draft       Sound" in listed
    assert "FAIL research 0001-broken" in lab("doctor").text
    assert lab.new().id == "0003"
    lab.ok("rm", "1", "-y")


def test_rm_leaves_a_trace_and_frees_no_id(lab):
    lab.decided(code=experiment("0.1"))
    assert (lab("rm", "1").code, lab.path.exists()) == (1, True)
    lab.ok("rm", "1", "-y", "-r", "tidying")
    trace = json.loads((lab.root / "capsules/.removed/0001-trial.json").read_text())
    assert (trace["reason"], trace["ledger"][-1]["status"]) == ("tidying", "refuted")
    assert "when it was refuted" in lab("show", "1").text
    shutil.rmtree(lab.new().path)
    assert lab.new().id == "0003"
    assert "2 removed: 0001 (refuted), 0002 (gone without `rm`)" in lab.ok("list")


def test_capsules_made_at_once_get_different_ids(workspace, engine):
    with ThreadPoolExecutor() as pool:
        made = pool.map(lambda _: engine.call("research", {"operation": "new", "title": "Same"}), range(6))
    assert sorted(result.data["id"] for result in made) == [f"000{n}" for n in range(1, 7)]
    with pytest.raises(CapsuleError, match="fits 0001-same, 0002-same"):
        engine.call("research", {"operation": "get", "ident": "same"})


def test_a_moved_capsule_keeps_its_verdict(lab):
    lab.decided()
    lab.ok("mv", "1", "done/2030")
    assert lab.ok("list") == "0001  verified  Trial  [done/2030]\n"


@pytest.mark.parametrize("folder", ["../out", "/tmp/out", ".removed", "0001-trial/inner", "a\nb"])
def test_a_folder_stays_under_capsules(lab, folder):
    lab.new()
    before = snapshot(lab.root)
    assert [lab(*args).code for args in (["new", "T", "-f", folder], ["mkdir", folder], ["mv", 1, folder])] == [1, 1, 1]
    assert snapshot(lab.root) == before


def test_a_title_cannot_drive_the_terminal(lab):
    lab.new('A "quoted" \\ \x1b[2J\u202e title\n0002  verified')
    for command in (["list"], ["show", "1"], ["search", "-n1", "quoted"]):
        text = lab.ok(*command)
        assert ("\x1b" in text, "\u202e" in text, "\n0002" in text, '"quoted"' in text) == (False, False, False, True)
    assert "1 to 300 characters" in lab("new", "x" * 301).text


def test_outside_a_workspace_the_way_in_is_named_and_doctor_is_silent(lab, monkeypatch):
    monkeypatch.setenv("PATH", path_without("pi"))
    assert "capsule new TITLE" in lab("list").text
    assert "research executors" not in lab("doctor").text
    lab.ok("init")
    assert "No capsules yet" in lab.ok("list")
    assert "research executors: local is set up" in lab("doctor").text


def test_settings_overlay_and_name_their_faults(lab, private_world):
    lab.new()
    lab.ok("settings", "init")
    assert lab("settings", "init").code == 1
    user = private_world / "home/.config/capsule-corp/settings.toml"
    user.write_text(user.read_text().replace("# model = ", 'model = "big"').replace("# thinking = ", 'thinking = "a"'))
    lab.settings('[agent]\nthinking = "low"\n[executors.modal]\ngpu = "T4"\n[[mcp_servers]]\nname = "papers"\n')
    shown = tomllib.loads(lab.ok("settings", "show"))["agent"]
    assert (shown["model"], shown["thinking"]) == ("big", "low")
    lab.ok("scaffold", "1")
    assert json.loads(lab.read(".pi/settings.json")) == {"defaultModel": "big", "defaultThinkingLevel": "low"}
    assert tomllib.loads(lab.read("pixi.toml"))["dependencies"]["python"] == "3.12.*"
    lab.settings("[agent]\n\nmodle = 1\n")
    assert "settings.toml, line 3, key agent.modle: unknown field modle (did you mean model?)" in lab("settings").text


def test_the_manual_has_every_setting_with_its_default(lab):
    manual = (Path(__file__).parents[3] / "docs/research/reference.md").read_text(encoding="utf-8")
    tables = re.findall(r"^\[(.*)\]\n((?:.+\n)+)", lab.ok("settings", "show"), re.MULTILINE)
    assert len(tables) == 9
    for table, lines in tables:
        keys = [line.partition("  # ")[0].strip("#= ") for line in lines.splitlines()]
        assert f"| `{table}` | `{'`, `'.join(keys)}` |" in manual


def test_open_starts_the_editor_on_the_file(lab):
    lab.new()
    lab.ok("open", "1", "-f", "notes; x.md", "-e", "touch -a")
    assert (lab.path / "notes; x.md").exists()
    assert "No editor was found" in lab("open", "1", "-e", "no-such-editor").text


@pytest.mark.parametrize(
    ("line", "ours"),
    [
        ("0001", True),
        ("trial --on dask", True),
        ("--on=ssh 0009-gone", True),
        ("--all -f a -j 2", True),
        ("-- trial", False),
        ("pytest", False),
        ("git log --all", False),
        ("--timeout 5 sleep 1", False),
        ("--help", False),
    ],
)
def test_run_tells_a_capsule_from_a_program(lab, engine, line, ours):
    lab.new()
    assert _names_a_capsule(line.split(), engine) is ours


def test_the_action_is_discovered_and_a_reading_caller_can_only_read(lab, engine):
    lab.decided()
    assert "research+: " in engine.call("discover").text
    reader = Caller(allowed=Effect.READ)
    for payload in (
        {"operation": "list"},
        {"operation": "get", "ident": "1"},
        {"operation": "search", "query": "trial"},
    ):
        assert "0001" in engine.call("research", payload, caller=reader).text
    for operation in ("design", "freeze", "unfreeze", "implement", "run", "verify", "export"):
        with pytest.raises(CapsuleError, match="this tool only reads"):
            engine.call("research", {"operation": operation, "ident": "1"}, caller=reader)
    with pytest.raises(CapsuleError, match="outside this tool's workspace"):
        engine.call("research", "list", caller=Caller(cwd=lab.path, allowed=Effect.READ))
    with pytest.raises(CapsuleError, match="verify takes no pilot"):
        engine.call("research", {"operation": "verify", "ident": "1", "pilot": True})


def test_a_plan_can_be_written_through_the_library_and_the_old_draft_is_kept(lab, engine):
    lab.new().write("prereg.toml", "# my notes")
    engine.call("research", {"operation": "design", "ident": "1", "prereg": plan()})
    assert lab.read("prereg.toml") == plan()
    assert next(lab.path.glob("runs/*-draft/prereg.toml")).read_text() == "# my notes"


def test_purge_drops_the_index_and_never_the_ledger_copies(lab, engine):
    lab.decided()
    engine.call("purge", {"scope": "all", "confirm": True})
    assert not list(engine.state.path.glob("research/index/*.db"))
    (lab.path / "ledger.jsonl").unlink()
    assert lab.label == "tampered (stale: was verified)"


def test_a_file_name_that_is_not_utf8_breaks_nothing(lab):
    lab.frozen(None, None, "Trial").write("caf\udce9.csv", "1")
    lab.run()
    assert (lab.verify().code, lab.ok("list")) == (0, "0001  verified  Trial\n")
    assert "Left out: caf" in lab.ok("export", "1")


def test_two_capsules_that_a_merge_gave_one_id_keep_their_own_records(lab, tmp_path):
    (tmp_path / "colleague").mkdir()
    theirs = Driver(tmp_path / "colleague").frozen(None, experiment("0.1"), "Theirs")
    lab.decided()
    shutil.copytree(theirs.path, lab.root / "capsules/0001-theirs")
    assert "fits 0001-theirs, 0001-trial" in lab("show", "1").text
    lab.ok("run", "theirs")
    assert lab("verify", "theirs", "--no-judge").code == 3
    assert lab.data("show", "trial")["label"] == "verified"


def test_a_capsule_copied_under_a_new_id_says_so(lab):
    lab.path = shutil.copytree(lab.frozen().path, lab.path.with_name("0002-again"))
    lab.write("capsule.toml", lab.read("capsule.toml").replace('"0001"', '"0002"'))
    lab.run()
    assert "Qualified: this is a copy of capsule 0001" in lab.verify().text


def test_a_long_listing_that_two_processes_check_sees_a_change_in_either_half(lab, monkeypatch, capfd):
    monkeypatch.setattr("capsule_plugins.research.record.stamps._WORTH_A_HELPER", 2)
    paths = [lab.new().path for _ in range(4)]
    _settle(lab)
    for path in (paths[0], paths[3]):
        (path / "prereg.toml").write_text(plan())
    assert [line.split()[1] for line in lab.ok("list").splitlines()] == ["designed", "draft", "draft", "designed"]
    assert capfd.readouterr().err == ""
