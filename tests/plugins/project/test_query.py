import base64
import json
import random
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_core import Caller, HostLimits, PayloadError, recovery_id

from .conftest import SHOP, padding

LONG = (
    "def settle(ledger):\n"
    + "".join(f"    step_{n} = ledger.advance({n})\n" for n in range(150))
    + "    reconcile_overdraft(ledger)\n"
    + "".join(f"    more_{n} = ledger.advance({n})\n" for n in range(150))
    + "    return 'the end'\n"
)


def assert_spans_are_what_is_printed(result, root):
    printed = re.findall(r"(?m)^@(\d+)-(\d+)", result.text)
    if result.data["route"] == "packet":
        assert [[int(first), int(last)] for first, last in printed] == [span[1:] for span in result.data["spans"]]
    for path, first, last in result.data["spans"]:
        lines = (root / path).read_text(encoding="utf-8-sig").split("\n")[first - 1 : last]
        assert len(lines) == last - first + 1
        assert "\n{}\n".format("\n".join(lines)) in result.text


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


def test_a_hub_is_not_crowded_out_by_the_imports_before_it(write, project):
    leaves = {f"a{n}.py": "import zhub\n" for n in range(8)}
    imports = "".join(f"import a{n}\n" for n in range(8))
    write({**leaves, "zhub.py": "", "main.py": f"{imports}import zhub\ndef launch_rocket(): pass\n{padding('x')}"})
    assert project("query", "launch rocket", max_files=2).data["files"] == ["main.py", "zhub.py"]
    assert project("query", "launch rocket", direction="importers").data["files"] == ["main.py"]
    assert project("query", "launch rocket", depth=0).data["files"] == ["main.py"]


def test_a_bom_and_crlf_give_the_same_packet(shop, write, project):
    clean = project("query", "cart total", max_tokens=400)
    write({path: "\ufeff" + text.replace("\n", "\r\n") for path, text in SHOP.items()})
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


def test_other_scripts_are_found(write, project):
    write({"a.txt": "Überweisung fehlgeschlagen\n", "b.txt": "支払いに失敗しました\n", "c.txt": b"caf\xe9 latin\n"})
    assert [project("query", word).data["files"] for word in ("ÜBERWEISUNG", "失敗", "latin")] == [
        ["a.txt"],
        ["b.txt"],
        ["c.txt"],
    ]


def costly_files():
    choose = random.Random(0)
    lines = {
        "key": lambda: base64.b64encode(choose.randbytes(45)).decode(),
        "han": lambda: "".join(chr(choose.randint(0x4E00, 0x9FFF)) for _ in range(20)),
        "noise": lambda: " ".join("".join(choose.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(8)),
        "control": lambda: "".join(choose.choices("\x01\x02\x0b\x0c ", k=40)) + "x",
        "blanks": lambda: "".join(choose.choices(" \t", k=60)) + "x",
        "triples": lambda: " ".join("".join(choose.choices("!$%&*+?^|~@#`", k=3)) for _ in range(15)),
        "signs": lambda: "".join(choose.choices("!$%&()*+,-./:;<=>?[]^{|}~", k=50)),
    }
    return {f"{name}.txt": "".join(f"{name}blob {line()}\n" for _ in range(150)) for name, line in lines.items()}


@pytest.fixture(scope="module")
def o200k():
    return pytest.importorskip("bpe_openai").get_encoding("o200k_base")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    call=st.sampled_from(
        [("query", text) for text in ("keyblob", "hanblob", "noiseblob", "signsblob", "ledger value", "cart zzz yyy")]
        + [("impact", "round_cents"), ("refactor", "shop")]
    ),
    max_tokens=st.integers(100, 2500),
    max_chars=st.none() | st.integers(300, 3000),
)
def test_no_answer_is_over_either_budget(shop, write, project, o200k, call, max_tokens, max_chars):
    if not (shop / "bank.py").exists():
        write({"bank.py": LONG, **costly_files()})
    result = project(*call, max_tokens=max_tokens, max_chars=max_chars, root=".")
    assert len(o200k.encode(result.text)) <= max_tokens
    assert len(result.text) <= (max_chars or 10**6)
    assert recovery_id(result.text)
    if call[0] == "query":
        assert_spans_are_what_is_printed(result, shop)


@pytest.mark.parametrize("name", ["control", "blanks", "triples"])
def test_characters_that_do_not_merge_into_tokens_are_paid_for(write, project, o200k, name):
    write(costly_files())
    result = project("query", f"{name}blob", max_tokens=1000)
    assert result.data["spans"]
    assert len(o200k.encode(result.text)) <= 1000


def test_the_hosts_own_limit_is_a_budget_too(shop, project):
    assert len(project("query", "value").text) > 1000
    assert len(project("query", "value", caller=Caller(host=HostLimits(max_chars=1000))).text) <= 1000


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
