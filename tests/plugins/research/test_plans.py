import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.research.documents import Toml, read_json
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.plan.refutability import seems_always_true
from capsule_plugins.research.record.files import flat_toml
from tests.plugins.research.cli_driver import HEAD, check, experiment, plan


@pytest.mark.parametrize(
    ("prereg", "words"),
    [
        (plan().replace('"Measure x."', '"Measure x.'), "prereg.toml, line 3, key analysis_plan: "),
        (plan().replace("predictions", "Predictions"), "line 2, key Predictions: unknown field"),
        (plan().replace('"expr"', '"exp"'), "line 10, key checks[0].kind: expected expr|artifact|script"),
        (plan(more="threshold = 1"), "line 13, key checks[0].threshold: unknown field"),
        (plan().replace('"The measurement."', "3"), "line 6, key results_contract.x: "),
        (plan().replace('hypothesis = "x is large."', ""), "key hypothesis: required"),
        (plan("results.x >"), "line 11, key checks[0].expr: check main: the expression does not parse"),
        (plan("results.X > 1"), "it reads X, but results_contract declares x"),
        (plan(more=check("expr", "results.x < 9")), "key checks[1].id: main is used twice"),
        (plan(more=check("script", "tests:ok", "s")), "tests.py is missing"),
        (plan(more=check("artifact", "/etc/hostname", "a")), "is outside results/"),
        (plan(more=check("artifact", "results/../run.py", "a")), "is outside results/"),
        (HEAD + check("expr", "results.x > 0", extra='role = "validity"'), "nothing could refute"),
        (plan(more='[negative_control]\ndescription = ""\nenv.CAPSULE_SEED = "1"'), "does not start with CAPSULE_"),
        (plan(more="".join(check("expr", "results.x > 0", f"c{n}") for n in range(200))), "more than 200 checks"),
        (plan().replace("hypothesis = ", "hypothesis =\xa0"), "It reads 'hypothesis =\\xa0"),
        (f"```toml\n{plan()}```", "line 1: Invalid statement. It reads '```toml'."),
        (plan().encode("utf-16"), "not UTF-8"),
        (plan() + "#" * 2**20, "larger than 1 MiB"),
        ("a = " + "[" * 5000, "nested too deeply"),
        pytest.param('a."b".' * 50_000 + "c = 1", "over 64 parts", id="a key of 100,000 parts"),
    ],
    ids=lambda value: value if len(value) < 70 else "",
)
def test_a_faulty_plan_is_refused_at_freeze_with_its_place(lab, prereg, words):
    lab.new().write("prereg.toml", prereg)
    said = lab("freeze", "1")
    assert (said.code, words in said.text) == (1, True), said.text
    assert not (lab.path / ".prereg.lock").exists()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + plan(),
        plan().replace("\n", "\r\n"),
        plan().replace('"expr"', '"EXPR"'),
        plan().replace("[[checks]]", "[[check]]"),
    ],
)
def test_a_plan_as_people_save_it_gives_the_same_verdict(lab, saved):
    assert lab.decided(saved).code == 0
    assert lab.label == "verified"


def test_a_plan_that_git_turned_to_crlf_is_named_as_such_and_restored(lab):
    lab.decided()
    lab.write("prereg.toml", plan().replace("\n", "\r\n"))
    lab.write("ledger.jsonl", lab.read("ledger.jsonl").replace("\n", "\r\n"))
    said = lab.verify()
    assert (said.code, "CRLF" in said.text, "core.autocrlf" in said.text) == (5, True, True)
    assert "ledger.jsonl" not in said.text
    lab.ok("restore", "1")
    assert lab.label == "verified"


def test_a_plan_that_nothing_would_refute_draws_a_warning_and_a_qualification(lab):
    lab.new().write("prereg.toml", plan("results.x > 0.5 or results.x <= 0.5"))
    assert "Warning: every value that was tried passes" in lab.ok("freeze", "1")
    lab.write("run.py", experiment())
    lab.run()
    said = lab.verify("--unqualified")
    assert (said.code, "may be impossible to refute" in said.text) == (6, True)


@pytest.mark.parametrize(
    "source", ['"x" in results', "abs(results.a.b) >= 0", "results.x * 0 == 0", "results.ok or not results.ok"]
)
def test_a_check_that_no_value_makes_false_is_found(source):
    assert seems_always_true(source)


@pytest.mark.parametrize(
    "source",
    [
        "results.x < 1e12",
        "results.x * 3 != 1.5",
        "abs(results.x / 2 - 0.37) > 0.001",
        "results.x < 0.49 or results.x > 0.51",
        'results.x not in ["bad"]',
        'len(results["failures"]) < 100',
        "results.x != None",
        "results.x[0] > 0",
        "results.a / results.b != 1.7",
        f"results.x < 1{'0' * 299}",
    ],
)
def test_a_check_that_can_be_false_is_not_suspected(source):
    assert not seems_always_true(source)


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6), st.sampled_from(["<", "<=", ">", ">="]))
def test_no_band_around_a_number_is_suspected(centre, width, sign):
    assert not seems_always_true(f"abs(results.x - {centre}) {sign} {width}")


def test_many_assumptions_draw_a_warning(lab):
    lab.new().write("prereg.toml", f"assumptions = {json.dumps(list('abcdefg'))}\n{plan()}")
    assert "Warning: 7 assumptions" in lab.ok("freeze", "1")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"a": {"b": [1,\n 1e999]}}', "line 3, key a.b[1]: 1e999 is not a finite"),
        ('{"a": [{"b": 1},\n{"b": 1,\n"b": 2}]}', "line 3, key a[1].b: the key occurs twice"),
        ('{"a": 1,\n"b": tru}', "line 2, key b: Expecting value"),
        ('{"a": ' + "9" * 5000 + "}", "key a: 99999999999999999999 is not a finite"),
        ("[1]", "expected an object"),
        ('{"a": ' + "[" * 100 + "]" * 100 + "}", "nested more than 64"),
        ("[" * 100_000, "nested more than 64"),
        ("", "line 1: Expecting value. The file is empty."),
    ],
    ids=lambda value: value[:20],
)
def test_a_json_error_names_line_and_key(tmp_path, text, words):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(ResearchError) as caught:
        read_json(tmp_path / "r.json")
    assert words in str(caught.value)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(st.dictionaries(st.text(), VALUES, max_size=4), st.sampled_from(["", "\ufeff"]), st.integers(1, 200))
def test_json_round_trips_and_any_cut_of_it_is_a_clear_error(tmp_path_factory, data, mark, cut):
    file, text = tmp_path_factory.getbasetemp() / "round.json", json.dumps(data, indent=1)
    file.write_text(mark + text.replace("\n", "\r\n"), encoding="utf-8")
    assert read_json(file) == data
    file.write_text(text[:-cut])
    with pytest.raises(ResearchError, match=r"line \d+"):
        read_json(file)


@given(st.text())
def test_any_text_survives_a_toml_file(text):
    assert Toml.parse(flat_toml({"reason": text, "flag": True}), "x").data == {"reason": text, "flag": True}
