import pytest

from tests.plugins.research.cli_driver import Driver, experiment, plan, snapshot, writes


def test_a_bundle_is_reproduced_with_no_workspace_and_no_record_changes(lab, tmp_path, engine, monkeypatch):
    monkeypatch.setenv("SCALE", "3")
    lab.decided(code=writes("{'x': 1 + random.Random(seed).random() * int(os.environ['SCALE']), 'at': time.time()}"))
    bundle = lab.data("export", "1")["path"]
    monkeypatch.setenv("SCALE", "4")
    lab.write("run.py", "raise SystemExit('only the code that ran is run')")
    before = snapshot(lab.root), snapshot(engine.state.path / "research/ledgers")
    (tmp_path / "reviewer").mkdir()
    for said in (lab("reproduce", "1"), Driver(tmp_path / "reviewer")("reproduce", bundle)):
        assert (said.code, said.text.count("0001 reproduced: 1 value within tolerance")) == (0, 1), said.text
    assert (snapshot(lab.root), snapshot(engine.state.path / "research/ledgers")) == before
    assert list((tmp_path / "reviewer").iterdir()) == []


@pytest.mark.parametrize(
    ("promise", "then", "options", "code", "words"),
    [
        ("{}", "1.001", (), 7, "x: recorded 1.0, now 1.001"),
        ("{ tolerance = 0.01 }", "1.001", (), 0, "x within 0.01"),
        ("{ relative_tolerance = 0.01 }", "1.1", (), 7, "1 of 1 value beyond tolerance"),
        ("{}", "1.001", ("--tolerance", 0.01), 0, "--tolerance overrules the plan"),
        ("{ tolerance = 9 }", "0.1", (), 7, "the checks now give refuted, and gave verified"),
        ("{ reproducible = false }", "1", (), 7, "no value can be compared"),
        ("{}", "oops", (), 4, "could not be reproduced: run.py exited 1"),
    ],
)
def test_results_are_compared_within_the_stated_tolerances(lab, tmp_path, promise, then, options, code, words):
    (drifting := tmp_path / "machine").write_text("1")
    lab.decided(
        plan().replace('"The measurement."', promise), writes(f"{{'x': float(open({str(drifting)!r}).read())}}")
    )
    drifting.write_text(then)
    said = lab("reproduce", "1", *options)
    assert (said.code, words in said.text) == (code, True), said.text


def test_a_file_that_did_not_travel_is_asked_for_and_must_be_the_same(lab, tmp_path):
    (lab.root / ".gitignore").write_text("*.csv")
    lab.frozen(code=experiment(before="open('data/a.csv')")).write("data/a.csv", "1")
    lab.run()
    (lab.path / "data/a.csv").rename(tmp_path / "a.csv")
    assert "--input data/a.csv=PATH" in lab("reproduce", "1").text
    assert lab("reproduce", "1", "--input", f"data/a.csv={tmp_path}/a.csv", "-o", tmp_path / "out").code == 0
    assert (tmp_path / "out/results/results.json").read_text() == lab.read("results/results.json")
    (tmp_path / "a.csv").write_text("2")
    assert "has changed" in lab("reproduce", "1", "--input", f"data/a.csv={tmp_path}/a.csv").text
