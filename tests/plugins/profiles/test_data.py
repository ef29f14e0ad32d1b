"""JSON, JSON Lines and tables."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.profiles.data import json_document, json_values
from tests.plugins.profiles.helpers import capture_of, omitted, text_of
from tests.plugins.profiles.test_factoring import rebuilt

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4),
    max_leaves=12,
)


def orders(count=900):
    rows = [{"id": f"o-{n}", "state": ["paid", "open"][n % 2], "cents": 100 + n % 50} for n in range(count)]
    if count > 800:
        rows[731]["state"] = "refunded"
        rows[400]["cents"] = -90_000
    return rows


def shown_json(view):
    return json.loads(view.text.splitlines()[1])


@given(VALUES)
def test_a_value_is_written_as_it_was_read(value):
    parsed, _ = json_values.parse_start(json.dumps(value))
    assert json.loads(json_values.write(parsed)) == value


@given(VALUES)
def test_a_document_without_its_whitespace_is_the_same_document(value):
    document = {"padding": [[[1]]] * 30, "value": value}
    selection = json_document.select(capture_of(json.dumps(document, indent=4)))
    assert json.loads(selection.summary.split("\n")[1]) == document


def test_a_long_list_keeps_its_ends_extremes_and_rare_items_and_counts_the_rest(engine):
    rows = orders()
    rows[250]["note"] = "gift"
    view = engine.reduce(json.dumps({"items": rows}, indent=1), command="./orders", max_chars=2_000)
    kept = [item for item in shown_json(view)["items"] if isinstance(item, dict)]
    assert [n for n in (0, 49, 250, 400, 731, 899) if rows[n] not in kept] == []
    spans = re.findall(r"\[items (\d+)-(\d+) of 900 omitted", view.text)
    assert sum(int(last) - int(first) + 1 for first, last in spans) == 900 - len(kept)
    assert "of all 900: .state paid ×450, open ×449, refunded ×1]" in view.text


def test_a_deep_tree_without_room_loses_its_depths(engine):
    def package(name, depth):
        needs = {"needs": {f"{name}{n}": package(f"{name}{n}", depth - 1) for n in range(9)}} if depth else {}
        return {"version": "1.0.0", **needs}

    shown = shown_json(engine.reduce(json.dumps(package("p", 3), indent=1), command="npm ls --json", max_chars=6_000))
    assert shown["needs"]["p8"]["needs"]["p80"] == {"version": "1.0.0", "needs": "[9 keys omitted]"}


def test_numbers_keep_their_digits_and_lines_around_the_json_stay(engine):
    document = json.dumps({"price": "PRICE", "items": [[n] for n in range(99)]}, indent=1).replace(
        '"PRICE"', "0.10000000000000000010"
    )
    view = engine.reduce(f"Using the test account\n{document}\nquota nearly spent\n", command="./orders")
    lines = view.text.splitlines()
    assert (lines[0], lines[3]) == ("Using the test account", "quota nearly spent")
    assert '"price":0.10000000000000000010' in lines[2]


@pytest.mark.parametrize("text", ["[" * 5_000 + "]" * 5_000, json.dumps(orders(20), indent=1)[:-9]])
def test_json_that_is_too_deep_or_cut_short_is_not_rewritten(engine, text):
    assert not engine.reduce(text, command="./orders", exit_code=0).shortened


def test_a_json_file_of_ordinary_size_is_source(engine):
    text = json.dumps(orders(100), indent=2)
    assert not engine.reduce(text, command="cat orders.json", exit_code=0).shortened
    _, heading, *rows = engine.reduce(text, command="./orders", exit_code=0).body.removesuffix("]").split("\n")
    assert heading == '[100 objects, one a line, with the keys "id","state","cents":'
    assert [json.loads(f"[{row}]") for row in rows] == [list(row.values()) for row in orders(100)]


def test_json_lines_become_a_table_that_holds_every_value(engine):
    records = [{"kind": "order", "data": row} for row in orders(60)]
    lines = [*map(json.dumps, records[:30]), "quota nearly spent", *map(json.dumps, records[30:])]
    shown = engine.reduce(text_of(lines), command="./orders", exit_code=0).text.splitlines()
    assert shown[1:3] == ['[60 records, all with kind="order"]', "line,data.id,data.state,data.cents"]
    assert [json.loads(f"[{row}]")[1:] for row in shown[3:63]] == [list(row.values()) for row in orders(60)]
    assert shown[64] == "31: quota nearly spent"


@pytest.mark.parametrize("layout", ["{},{},{}", "{}\t{}\t{}", "| {} | {} | {} |", "{:10}{:12}{}", '"{}";"{}";"{}"'])
def test_a_long_table_keeps_header_ends_rare_rows_and_lines_that_are_no_rows(engine, layout):
    rows = [layout.format(*row.values()) for row in orders(1_500)]
    lines = [layout.format("id", "state", "cents"), *rows[:900], "the-connection-was reset by the peer", *rows[900:]]
    shown = engine.reduce(text_of(lines), command="./report", exit_code=0, max_chars=3_000).text.splitlines()
    assert {lines[0], rows[0], rows[400], rows[731], rows[-1], lines[901]} <= set(shown)
    assert any(line.startswith("[750 lines in all have the form: ") and "paid" in line for line in shown)


def test_rows_of_numbers_need_no_header(engine):
    rows = [f"{n % 7}.25,{n % 5}.5,{9000 if n == 700 else n % 9},{n % 2}" for n in range(2_000)]
    view = engine.reduce(text_of(rows), command="cat points.csv", exit_code=0, max_chars=1_500)
    assert {rows[0], rows[700], rows[-1]} <= set(view.text.splitlines())
    assert len(omitted(view)) > 1_900


def test_a_table_of_ordinary_size_stays_whole(engine):
    text = text_of(["id,state,cents", *("{id},{state},{cents}".format(**row) for row in orders(300))])
    view = engine.reduce(text, command="./report", exit_code=0)
    assert rebuilt(view) == text.splitlines()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ORDERS.JSON", json.dumps(orders(), indent=1)),
        ("orders.jsonl", text_of(map(json.dumps, orders()))),
        ("Orders.CSV", text_of(["id,state,cents", *("{id},{state},{cents}".format(**row) for row in orders(3_000))])),
    ],
    ids=["json", "jsonl", "csv"],
)
def test_a_data_file_with_a_byte_order_mark_and_windows_line_ends_reads_the_same(engine, name, text):
    clean = engine.reduce(text, command=f"cat {name.lower()}", exit_code=0)
    saved = engine.reduce("\ufeff" + text.replace("\n", "\r\n"), command=f"cat {name}", exit_code=0)
    assert clean.shortened
    assert omitted(saved) == omitted(clean)
    assert saved.text.replace("\r", "").lstrip("\ufeff").splitlines()[:-1] == clean.text.splitlines()[:-1]
