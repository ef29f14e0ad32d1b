import csv
import json
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.research.plan.sweep import Sweep
from capsule_plugins.research.reports.comparison import Group
from capsule_plugins.research.reports.plot import dot_plot
from tests.plugins.research.cli_driver import check, experiment, plan, writes

SWEEP = '[sweep]\nreplicates = 2\nparameters = { rate = [0.5, 2], kind = ["=<a>"] }\n'
BETTER = 'mean(results.rate["2"].x) > mean(results.kind["=<a>"].rate["0.5"].x) + 1'
RATE = "rate = json.loads(os.environ['CAPSULE_PARAMETERS'])['rate']"
CODE = writes("{'x': rate + seed / 2**40}", RATE)


def test_a_sweep_is_one_run_of_paired_cells_with_a_table_and_a_plot(lab):
    said = lab.decided(plan(BETTER, SWEEP), CODE)
    assert (said.text.split(":")[0], len(lab.data("show", "1")["runs"])) == ("0001 verified", 1)
    cells = json.loads(lab.read("results/results.json"))["cells"]
    assert [(cell["parameters"]["rate"], cell["replicate"]) for cell in cells] == [(0.5, 1), (0.5, 2), (2, 1), (2, 2)]
    seeds = [cell["seed"] for cell in cells]
    assert seeds[:2] == seeds[2:] and seeds[0] != seeds[1]
    assert json.loads(lab.read("results/cells/004/results.json")) == {"x": 2 + seeds[3] / 2**40}
    assert re.search(r"rate=2, kind==<a> +2 +2(\.00\d)? ± ", lab.ok("show", "1"))
    page = (lab.root / lab.data("export", "1", "--format", "html")["path"]).read_text()
    assert "data:image/svg+xml" in page and "<a>" not in page
    lab.write("REPORT.md", f"The mean was {(cells[2]['results']['x'] + cells[3]['results']['x']) / 2:.7f}.")
    assert lab("check", lab.data("export", "1")["path"]).code == 0


@pytest.mark.parametrize(
    ("more", "before", "code", "words"),
    [
        (check("expr", "results.x > 1", "all", "each = true"), "", 3, "false in 2 of 4 cells; cell 1 (rate=0.5"),
        (check("expr", "stdev(results.x) < 0.1", "all"), "", 3, "FAIL  all"),
        (check("artifact", "results/a.txt", "a"), "rate < 1 and open('results/a.txt', 'w').write('a')", 4, "003/a.txt"),
        ("", "assert rate < 1", 4, "2 of 4 cells failed; cell 3 (rate=2"),
        ("", "rate > 1 and os._exit(0)", 4, "wrote no results/cells/003/results.json"),
        ("", "rate = float('nan') if rate > 1 else rate", 4, "NaN is not a finite number"),
        ("", "seed = 0", 0, "all replicates gave the same results"),
        ('[negative_control]\ndescription = "None."\n', "", 4, "also hold under the negative control"),
        ('[negative_control]\ndescription = "None."\n', "rate *= 'CAPSULE_CONTROL' not in os.environ", 0, "verified:"),
    ],
)
def test_no_cell_can_be_left_out_of_the_verdict(lab, more, before, code, words):
    said = lab.decided(plan(BETTER, more + SWEEP), writes("{'x': rate + seed / 2**40}", f"{RATE}\n{before}"))
    assert (said.code, words in said.text) == (code, True), said.text


def test_a_script_check_must_hold_in_every_cell(lab):
    lab.new().write("checks.py", "def ok(results):\n    return results['x'] < 1\n")
    lab.write("prereg.toml", plan(BETTER, check("script", "checks:ok", "script") + SWEEP))
    lab.ok("freeze", "1")
    lab.write("run.py", CODE)
    lab.run()
    assert lab.verify().code == 3


def test_cells_run_side_by_side_also_in_a_pilot_of_a_draft(lab, tmp_path):
    meet = f"""
        pathlib.Path({str(tmp_path)!r}, "here" + os.environ["CAPSULE_REPLICATE"]).touch()
        while len(list(pathlib.Path({str(tmp_path)!r}).glob("here*"))) < 3:
            time.sleep(0.01)
    """
    lab.new().write("prereg.toml", plan("min(results.x) > 0", "[sweep]\nreplicates = 3\n"))
    lab.write("run.py", writes("{'x': seed}", meet))
    assert lab.run("--pilot", "--jobs", 3, "--timeout", 120).code == 0


@pytest.mark.parametrize(
    ("expr", "sweep", "words"),
    [
        ("results.x > 1", SWEEP, "results.x is a list with a value for each cell"),
        ('mean(results.rate["3"].x) > 1', SWEEP, "rate has no value '3'"),
        ("mean(results.rate[2].x) > 1", SWEEP, "In quotes, its values are '0.5', '2'"),
        ('mean(results.rate["2"].y) > 1', SWEEP, "it reads y"),
        ("min(results.x) > 1", "[sweep]\nreplicates = 1000000000\n", "1,000,000,000 cells"),
        ("min(results.x) > 1", "[sweep]\nparameters = { a = [] }\n", "0 cells"),
        ("min(results.x) > 1", "[sweep]\nparameters = { x = [1, 2] }\n", "no other parameter or result"),
        ("min(results.x) > 1", "[sweep]\nparameters = { a = [1, 1] }\n", "twice"),
        ("min(results.x) > 1", "[sweep]\nparameters = { a = [1, nan] }\n", "finite"),
        ("min(results.x) > 1", SWEEP + '[deterministic]\nreason = "Exact."\n', "would all be the same"),
        ("abs(mean(results.x)) >= 0", SWEEP, "every value that was tried passes"),
    ],
)
def test_a_faulty_sweep_is_named_at_the_freeze(lab, expr, sweep, words):
    lab.new().write("prereg.toml", plan(expr, sweep))
    assert words in lab("freeze", "1").text


def test_compare_shows_every_capsule_with_its_status_and_keeps_text_as_text(lab):
    lab.decided(plan(BETTER, '[sweep]\nparameters = { rate = [0.5, 2], kind = ["=<a>"] }\n'), CODE, "Sweep")
    lab.decided(plan().replace("x = ", '"=y" = ""\nx = '), writes("{'x': 0.25, '=y': seed}"), "Plain")
    lab.decided(code=experiment("1 / 0"))
    said = lab.ok("compare", "--out", "all.csv")
    assert re.search(r"0002 Plain +refuted +1 +0.25", said) and "No numeric result to compare: 0003 (failed)" in said
    rows = list(csv.DictReader((lab.root / "all.csv").open()))
    assert [row["mean"] for row in rows if (row["status"], row["result"]) == ("refuted", "x")] == ["0.25"]
    assert "'=y" in [row["result"] for row in rows]
    lab.ok("compare", "1", "2", "--key", "x", "--out", "x.svg")
    assert len(ElementTree.parse(lab.root / "x.svg").findall(".//{*}circle")) == 3
    assert "There are: x" in lab("compare", "--key", "z").text


@given(st.lists(st.lists(st.integers(), unique=True, min_size=1, max_size=3), max_size=3), st.integers(1, 3))
def test_a_sweep_has_each_combination_once(values, replicates):
    sweep = Sweep(parameters={f"p{n}": tuple(each) for n, each in enumerate(values)}, replicates=replicates)
    assert len({(*cell.parameters.values(), cell.replicate) for cell in sweep.cells}) == len(sweep.cells) == sweep.size


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=5), st.text())
def test_any_values_are_plotted_inside_the_picture(values, name):
    svg = ElementTree.fromstring(dot_plot([Group(name, "", "", {"x": values})], ["x"]))
    assert all(0 < float(dot.get("cx")) < float(svg.get("width")) for dot in svg.findall(".//{*}circle"))
