import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import PayloadError, recovery_id
from capsule_plugins.project.query.excerpts import excerpt, line_chances
from capsule_plugins.project.query.task import Task

from .conftest import LONG, SHOP, assert_spans_are_what_is_printed, padding


def test_the_command_prints_the_fixed_interface(shop, capsule, tmp_path):
    done = capsule("project", "query", "--root", shop, "--max-tokens", 300, "--json", "Cart.total fails", cwd=tmp_path)
    answer = json.loads(done.stdout)
    assert answer["files"][0] == "shop/cart.py"
    assert ["shop/cart.py", 8, 11] in answer["spans"]
    assert "        return round_cents(sum(self.prices))\n" in answer["text"]
    assert answer["root"] == str(shop.resolve())


@pytest.mark.parametrize(
    ("query", "span"),
    [
        ("rounding of cents is wrong", ["shop/money.py", 4, 6]),
        ("ValueError: nothing has been chosen yet", ["shop/cart.py", 8, 11]),
        ("payInvoice", ["shop/checkout.py", 4, 5]),
        ("VAT_RATE", ["shop/money.py", 1, 1]),
        ("cart", ["shop/cart.py", 4, 11]),
        ("refund policy", ["README.md", 5, 11]),
    ],
)
def test_the_best_symbol_comes_whole(shop, project, query, span):
    result = project("query", query, max_tokens=300)
    assert result.data["files"][0] == span[0]
    assert span in result.data["spans"]
    assert not result.data["weak"]
    assert_spans_are_what_is_printed(result, shop)


def test_a_long_body_gives_head_best_lines_and_tail_and_expands_whole(write, project, engine, workspace):
    write({"bank.py": LONG})
    result = project("query", "reconcile the overdraft", max_tokens=600)
    for line in (
        "def settle(ledger):",
        "reconcile_overdraft(ledger)",
        "return 'the end'",
        "(cut from 1-303)",
        "[1 cut",
    ):
        assert line in result.text
    assert_spans_are_what_is_printed(result, workspace)
    assert LONG.encode() in engine.expand(recovery_id(result.text))
    assert project("query", "reconcile the overdraft", max_tokens=9000).data["spans"] == [["bank.py", 1, 303]]
    capped = project("query", "reconcile the overdraft", max_tokens=9000, symbol_max_chars=400)
    assert "cut from" in capped.text
    assert len(capped.text) < 700


def test_what_is_left_out_is_counted_named_and_recoverable(write, project, engine):
    write({f"part{n}.py": f"def brew_tea_{n}():\n" + "    steep(leaves)\n" * 20 + padding("x") for n in range(6)})
    result = project("query", "brew tea", max_tokens=400)
    shown = len(result.data["spans"])
    assert 0 < shown < 6
    assert f"[{6 - shown} more matches; capsule expand" in result.text
    assert all(f"part{n}.py" in result.text for n in range(6))
    assert engine.expand(result.capsule_id).count(b"def brew_tea_") == 6


def test_unlikely_files_far_down_the_list_take_no_room(write, project):
    write({f"part{n}.py": "def rinse():\n" + "    cups.dry(tea)\n" * 90 for n in range(7)})
    write({"pot.py": "def brew_tea():\n    steep(leaves)\n" + padding("x")})
    result = project("query", "brew_tea", max_tokens=400)
    assert len(result.data["files"]) == 8
    assert [path in result.text for path in result.data["files"]] == [True] * 5 + [False] * 3


def test_raw_files_pass_when_they_are_smaller(write, project):
    write({"a.py": "import os\n\ndef greet():\n    return 1\n"})
    result = project("query", "greet")
    assert result.text == "== a.py\nimport os\n\ndef greet():\n    return 1\n"
    assert (result.data["route"], result.data["spans"]) == ("passthrough", [["a.py", 1, 4]])


def test_it_says_when_nothing_matches_well(shop, project):
    assert project("query", "kubernetes ingress certificate rotation address").text.startswith("No good match")
    for query in ("kubernetes", "the of", "*** ((("):
        assert project("query", query).text.startswith("Nothing matches")


def test_an_empty_project_matches_nothing(project):
    assert project("query", "anything").data["files"] == []


@pytest.mark.parametrize(("imported", "other"), [("north", "south"), ("south", "north")])
def test_of_two_equal_matches_the_one_that_the_best_file_imports_ranks_higher(write, project, imported, other):
    twin = f"def weigh(cargo):\n    return cargo.rocket\n{padding('x')}"
    main = f"import {imported}\n\n\ndef launch_rocket():\n    pass\n{padding('y')}"
    write({"north.py": twin, "south.py": twin, "main.py": main})
    files = project("query", "launch rocket", depth=0).data["files"]
    assert files == ["main.py", f"{imported}.py", f"{other}.py"]


def test_room_goes_to_several_short_matches_before_one_long_one_that_is_a_little_likelier(write, project):
    steps = "".join(f"    total += cargo.weight * {n}\n" for n in range(26))
    long = f"def fuel_rocket_stage(cargo, total):\n{steps}    return launch(cargo.rocket)\n"
    short = [f"def {verb}_rocket(cargo):\n    return launch(cargo.rocket)\n" for verb in ("aim", "arm", "wash", "tow")]
    write({"pad.py": "\n\n".join(["def launch_rocket():\n    pass\n", long, *short]) + padding("x", 200)})
    assert long in project("query", "fuel_rocket_stage", max_tokens=400).text
    text = project("query", "launch_rocket: launch the rocket cargo", max_tokens=400).text
    assert [body in text for body in (*short, long)] == [True] * 4 + [False]


def test_a_hub_is_not_crowded_out_by_the_imports_before_it(write, project):
    leaves = {f"a{n}.py": "import zhub\n" for n in range(8)}
    imports = "".join(f"import a{n}\n" for n in range(8))
    write({**leaves, "zhub.py": "", "main.py": f"{imports}import zhub\ndef launch_rocket(): pass\n{padding('x')}"})
    assert project("query", "launch rocket", max_files=2).data["files"] == ["main.py", "zhub.py"]
    assert project("query", "launch rocket", direction="importers").data["files"] == ["main.py"]
    assert project("query", "launch rocket", depth=0).data["files"] == ["main.py"]


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_bom_and_other_line_endings_give_the_same_packet(shop, write, project, ending):
    clean = project("query", "cart total", max_tokens=400)
    write({path: "\ufeff" + text.replace("\n", ending) for path, text in SHOP.items()})
    saved = project("query", "\ufeffcart total\r\n", max_tokens=400)
    assert saved.text.replace(saved.capsule_id, clean.capsule_id) == clean.text


@pytest.mark.parametrize("operation", ["query", "impact"])
def test_the_capsule_has_a_bodys_own_bytes(write, project, engine, operation):
    body = b"def brew():\r\n    return 'caf\xe9'\r\n"
    write({"a.py": body})
    assert body in engine.expand(project(operation, "brew").capsule_id)


def test_matches_beyond_max_files_are_counted_and_recoverable(write, project, engine):
    write({f"part{n}.py": f"def brew_tea_{n}():\n    steep(leaves)\n" for n in range(6)})
    result = project("query", "brew tea", max_files=2)
    assert "[4 more matches; capsule expand" in result.text
    assert engine.expand(result.capsule_id).count(b"def brew_tea_") == 6


def test_a_cut_body_shows_the_line_that_prints_a_quoted_message(write, project):
    chatter = "".join(f"    pane = find(pane, missing, {n})\n" for n in range(12))
    write(
        {
            "a.py": LONG.replace("    step_9 =", chatter + "    step_9 =").replace(
                "reconcile_overdraft(ledger)", "fail('find missing pane')"
            )
        }
    )
    assert "fail('find missing pane')" in project("query", "find missing pane", max_tokens=400).text


def test_a_cut_body_shows_each_of_its_matching_stretches(write, project, workspace):
    far_apart = LONG.replace("    step_20 =", "    waive_penalty(ledger)\n    step_20 =")
    write({"bank.py": far_apart})
    result = project("query", "waive the penalty, then reconcile the overdraft", max_tokens=500)
    assert "waive_penalty(ledger)" in result.text
    assert "reconcile_overdraft(ledger)" in result.text
    assert_spans_are_what_is_printed(result, workspace)


@given(
    lines=st.lists(st.sampled_from([b"", b"}", b"// tea", b"brew(tea)", b"x" * 90, b"tea " * 99]), min_size=1),
    room=st.integers(0, 2000),
)
def test_an_excerpt_is_ordered_stretches_of_its_body_within_its_room(lines, room):
    task = Task("brew tea")
    spans = excerpt(7, lines, line_chances(lines, dict.fromkeys(task.terms.tolist(), 1.0), task), room)
    numbers = [number for first, last in spans for number in range(first, last + 1)]
    assert numbers == sorted(set(numbers) & set(range(7, 7 + len(lines))))
    # The gap between head and tail is closed if a marker for it would be longer.
    assert sum(len(lines[number - 7]) + 1 for number in numbers) <= room + 25


@pytest.mark.parametrize(
    ("query", "wanted"),
    [("authentication times out", "auth"), ("configuration times out", "config"), ("src set times out", "srcset")],
)
def test_a_word_finds_its_short_and_joined_forms(write, project, query, wanted):
    write({f"{n}.py": f"def wait(times):\n    return {name}\n" for n, name in enumerate(["zzz", wanted])})
    assert project("query", query).data["files"][0] == "1.py"


def test_a_word_that_any_report_might_use_counts_for_less(write, project):
    write({f"{n}.py": f"def go():\n    return {word}\n" for n, word in enumerate(["improve", "kettle"])})
    assert project("query", "improve kettle").data["files"] == ["1.py", "0.py"]


def test_words_side_by_side_count_for_more_than_the_same_words_apart(write, project):
    bodies = ["idle, pool, socket, count", "pool, idle, socket, count"]
    write({f"{n}.py": f"def go():\n    return {body}\n" for n, body in enumerate(bodies)})
    assert project("query", "an idle socket leaks").data["files"] == ["1.py", "0.py"]


def test_a_rust_files_own_tests_count_for_less_than_its_code(write, project):
    body = "    fn pour() {\n" + "        kettle.boil(water);\n" * 20 + "    }\n"
    write({"lib.rs": f"mod tests {{\n{body}}}\nmod stove {{\n{body}}}\n"})
    assert project("query", "the kettle boils no water", max_tokens=300).data["spans"][0] == ["lib.rs", 26, 47]


def test_other_scripts_are_found(write, project):
    write({"a.txt": "Überweisung fehlgeschlagen\n", "b.txt": "支払いに失敗しました\n", "c.txt": b"caf\xe9 latin\n"})
    assert [project("query", word).data["files"] for word in ("ÜBERWEISUNG", "失敗", "latin")] == [
        ["a.txt"],
        ["b.txt"],
        ["c.txt"],
    ]


@pytest.mark.parametrize(
    "query", ["flag_text", "Where is `flag_text` defined?", "def flag_text", "flag_text gives a wrong flag or text"]
)
def test_a_named_symbol_is_shown_first_wherever_it_stands(write, project, query):
    rivals = "".join(f"def flag_{n}(text):\n    if text:\n        return wrong(flag, text)\n\n\n" for n in range(30))
    write({"a.py": rivals + "def flag_text():\n    pass\n", "b.py": rivals + "flag_text()\n"})
    assert project("query", query, max_tokens=500).data["spans"][0] == ["a.py", 151, 152]


@pytest.mark.parametrize("query", ["no current client", '"no current client" error', "fatal: no current client /tmp"])
def test_a_message_of_common_words_finds_the_code_that_prints_it(write, project, query):
    rival = "def current_client(error):\n    if error: return current.client\n"
    write({f"client{n}.py": rival for n in range(45)})
    write({"queue.py": f"def fire(item):\n    item.say('no current client')\n{padding('x')}"})
    assert project("query", query, max_tokens=300).data["spans"][0] == ["queue.py", 1, 2]


def test_each_of_several_names_is_shown(shop, project):
    spans = project("query", "pay_invoice round_cents send_newsletter", max_tokens=400).data["spans"]
    assert sorted(spans[:3]) == [["shop/checkout.py", 4, 5], ["shop/mail.py", 1, 3], ["shop/money.py", 4, 6]]


def test_a_long_path_asks_for_its_file(write, project):
    write({"app/net/http/pool.py": "x = 1\n", "app/main.py": "def pool(http, net, app):\n    if pool: return http\n"})
    assert project("query", "app/net/http/pool.py").data["files"][0] == "app/net/http/pool.py"


@pytest.mark.parametrize("title", ["{}: close a {} socket", "fix({}): close a {} socket", "[{}] close a {} socket"])
def test_the_area_that_a_title_opens_with_counts_for_more_than_its_other_words(write, project, title):
    write({f"{name}.py": "def close(socket):\n    pass\n" for name in ("imap", "ldap")})
    for area, other in (("imap", "ldap"), ("ldap", "imap")):
        assert project("query", title.format(area, other)).data["files"][0] == f"{area}.py"


@pytest.mark.parametrize(
    ("lesser", "header"),
    [("a/Brew.java", "// Code generated by a tool. DO NOT EDIT.\n"), ("examples/src/main/java/Brew.java", "")],
)
def test_source_comes_before_generated_code_and_examples(write, project, lesser, header):
    source, code = "src/main/java/com/example/Brew.java", "class Brew {\n  void steepLeaves() {}\n}\n"
    write({lesser: header + code, source: "// Written by hand, and longer than the other one.\n" + code})
    assert project("query", "steep the leaves").data["files"] == [source, lesser]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({"operation": "query", "query": " "}, "query is empty"),
        ({"query": "x" * 100_001}, "over 100,000 characters"),
        ({"operation": "impact"}, "needs a target"),
        ({"operation": "gc", "root": "."}, "takes no root"),
        ({"operation": "scan", "query": "src"}, "give a folder as root"),
        ({"operation": "scan", "max_projects": 1}, "only be given to gc"),
        ({"operation": "scan", "root": "missing"}, "not a folder"),
    ],
)
def test_a_bad_call_names_its_cause(engine, workspace, payload, cause):
    with pytest.raises(PayloadError, match=cause):
        engine.call("project", payload)
