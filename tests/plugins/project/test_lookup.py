"""`read`, `outline`, `uses` and `find`."""

import codecs
import hashlib
import json
import random
import re
import shlex
import subprocess
import sys

import attrs
import pytest

from capsule_core import Caller, PayloadError
from tests.plugins.project.conftest import LONG, SHOP

TOTAL = (
    "== shop/cart.py:8-11 Cart.total\n    def total(self):\n        if not self.prices:\n"
    '            raise ValueError("nothing has been chosen yet")\n        return round_cents(sum(self.prices))\n'
)
ORDER = "class Order:\n    def total(self):\n        return 1\n\n    def tax(self):\n        return self.total() / 5\n"
CLIENT = {
    "src/client.ts": "export class Client {\n\t#delay(n: number): number {\n\t\treturn n * 2;\n\t}\n\n"
    "\tretry() {\n\t\treturn this.#delay(1);\n\t}\n}\n",
    "test/client.ts": "describe('client', () => {\n\tit('waits, then retries v1.2', () => {\n\t\tcheck(1);\n\t});\n\n"
    "\tit('gives up', () => {\n\t\tcheck(2);\n\t});\n});\n",
    "readme.md": "# Client\n\n## Retries\n\nSee `#delay`.\n",
}


@pytest.fixture
def call(engine, shop):
    def call(action, *arguments, caller=None, **payload):
        field = "names" if action == "uses" else "targets"
        return engine.call(action, {field: list(arguments), **payload}, caller=caller).text

    return call


@pytest.mark.parametrize(
    "target",
    [
        *(
            "total",
            "Cart.total",
            "Cart::total",
            "Cart#total",
            "cart.TOTAL",
            "total()",
            "shop.cart.Cart.total",
            "shop/cart.py:10",
        ),
        *("shop/cart.py:total", "shop/cart.py::Cart::total", "cart.py:Cart.total", "./Shop/CART.py:tot*"),
        *("shop\\cart.py:total", "shop/cart.py:10:13", "shop/cart.py#L10", "shop/cart.py::total[1-2]"),
    ],
)
def test_a_symbol_comes_whole_however_it_is_named(call, target):
    assert call("read", target) == TOTAL


def test_files_ranges_and_symbols_come_in_one_call_and_no_line_twice(call):
    text = call("read", "tests/test_mail.py", "shop/cart.py:1-1,9-10", "round_cents", "Cart.total", "shop/mail.py:2,3")
    assert re.findall(r"(?m)^== (.*)", text) == [
        "tests/test_mail.py:1-5",
        "shop/cart.py:1-1",
        "shop/cart.py:8-11 Cart.total",
        "shop/money.py:4-6 round_cents",
        "shop/mail.py:2-3",
    ]
    assert SHOP["tests/test_mail.py"] in text and text.count("nothing has been chosen") == 1


def test_a_bare_payload_is_split_as_a_shell_would(engine, shop, write):
    write(CLIENT)
    text = engine.call("read", "Cart.total 'test/client.ts:gives up'").text
    assert text == TOTAL + "== test/client.ts:6-8 client > gives up\n\tit('gives up', () => {\n\t\tcheck(2);\n\t});\n"


@pytest.mark.parametrize(
    "target, heading",
    [
        ("#delay", "src/client.ts:2-4 Client.#delay"),
        ("Client.delay", "src/client.ts:2-4 Client.#delay"),
        ("waits, then retries v1.2", "test/client.ts:2-4 client > waits, then retries v1.2"),
        ("test/client.ts:waits, then retries v1.2", "test/client.ts:2-4 client > waits, then retries v1.2"),
        ("test/client.ts:*retries*", "test/client.ts:2-4 client > waits, then retries v1.2"),
        ("readme.md:retries", "readme.md:3-5 Retries"),
    ],
)
def test_private_methods_tests_and_sections_are_symbols(call, write, target, heading):
    write(CLIENT)
    assert re.findall(r"(?m)^== (.*)", call("read", target)) == [heading]


def test_a_wrong_target_costs_the_others_nothing_and_says_what_there_is(call):
    text = call("read", "Cart.total", "prices", "shop/cart.py:totals", "shop/carts.py", "Cents", "shop/cart.py:999")
    assert text.startswith(TOTAL) and "6:        self.prices = []" in text
    assert "shop/cart.py defines no totals. Close to it: Cart.total." in text
    assert "No file is called shop/carts.py. Close to it: shop/cart.py." in text
    assert "Similar: round_cents." in text and "so there is no line 999" in text
    with pytest.raises(PayloadError, match="No file or definition is called nowhere"):
        call("read", "nowhere")


def test_a_common_name_is_listed_and_a_tests_namesake_is_left_out(call, write):
    write({f"lib/m{n}.py": "def start():\n    pass\n" for n in range(8)} | {"tests/test_t.py": ORDER})
    text = call("read", "start")
    assert "start fits 8 places" in text and "lib/m7.py:1-2 start" in text and "pass" not in text
    assert call("read", "total") == TOTAL


def test_an_ignored_file_is_read_when_it_is_named(call, write):
    write({"node_modules/x/index.js": "function hidden() {\n}\n"})
    assert "function hidden" in call("read", "node_modules/x/index.js:hidden")
    assert "Ignored files are not searched" in call("uses", "hidden")
    assert "1:function hidden" in call("uses", "hidden", "node_modules/x")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(call, write, save):
    def answers():
        return call("read", "Cart.total", "shop/cart.py"), call("uses", "round_cents"), call("outline", "shop/cart.py")

    clean = answers()
    write({"shop/cart.py": save(SHOP["shop/cart.py"])})
    assert answers() == clean


def test_bytes_that_are_no_text_are_said_to_be_so(call, write):
    write({"old.py": b"def caf\xe9():\n    round_cents(1)\n", "logo.png": b"\x89PNG\0round_cents"})
    assert "not valid UTF-8" in call("read", "old.py")
    assert "old.py" in (text := call("uses", "round_cents")) and "logo.png" not in text
    with pytest.raises(PayloadError, match=r"logo\.png is binary"):
        call("read", "logo.png")


@pytest.mark.parametrize("seed", range(8))
def test_what_does_not_fit_is_got_by_the_call_that_the_answer_prints(engine, shop, write, seed):
    files = SHOP | {"long one.py": LONG, "wide.txt": "x" * 5000 + "\nend\n"}
    write(files)
    choose = random.Random(seed)
    wanted, room = choose.sample([name for name in files if files[name]], 4), choose.randrange(2000, 6000)
    calls, seen = [{"targets": wanted, "max_chars": room}], {name: [] for name in wanted}
    while calls:
        result = engine.call("read", payload := calls.pop())
        assert len(result.text) <= payload["max_chars"]
        for path, first, last in result.data["spans"]:
            seen[path] += range(first, last + 1)
            assert "\n{}\n".format("\n".join(files[path].split("\n")[first - 1 : last])) in result.text
        for line in re.findall(r"(?m)^\[not shown: capsule read ([^;\]]*)", result.text):
            target, *more = shlex.split(line)
            calls.append({"targets": [target], "max_chars": max(room, int(more[1]) if more else 0)})
    assert seen == {name: list(range(1, files[name].count("\n") + 1)) for name in wanted}


def test_an_outline_says_less_of_each_as_there_is_more(call, write):
    method = "    def tax(\n        self,\n        rate=1,\n    ) -> int:\n        pass\n"
    write({"shop/order.py": f"@final\nclass Order:\n{method}"})
    assert (
        call("outline", "shop/order.py")
        == "== shop/order.py (7 lines)\n1-7 class Order\n  3-7 def tax(self, rate=1) -> int\n"
    )
    assert "Cart 4-11 (__init__ 5-6, total 8-11), wheel_0 14-15" in call("outline", "shop", max_chars=3000)
    assert "== shop/cart.py (131 lines)\n== shop/checkout.py" in call("outline", "shop", max_chars=1000)
    assert call("outline", "Cart").startswith("== shop/cart.py:4-11\n4-11 class Cart\n  5-6 def __init__(self)\n")
    write({f"data/{n // 2}/row_{n}.txt": "x\n" for n in range(500)})
    assert call("outline", max_chars=1000) == "== ./\nREADME.md\ndata/ (500 files)\nshop/ (6 files)\ntests/ (4 files)\n"
    text = call("outline", "data", max_chars=1000)
    assert len(text) <= 1000 and text.endswith(f"[{250 - text.count('(2 files)')} more lines; outline a part]\n")


def test_uses_are_lines_under_their_function_with_documents_last(call, write):
    write(CLIENT)
    assert call("uses", "#delay") == (
        "#delay: 3 lines in 2 files; defined at src/client.ts:2-4 Client.#delay\n"
        "== src/client.ts\n@2-4 Client.#delay\n2:\t#delay(n: number): number {\n"
        "@6-8 Client.retry\n7:\t\treturn this.#delay(1);\n== readme.md\n5:See `#delay`.\n"
    )
    assert "\n6-\tretry() {\n7:\t\treturn this.#delay(1);\n8-\t}\n" in call("uses", "#delay", context=1)


def test_uses_of_one_of_two_namesakes_say_what_is_unresolved(engine, shop, write):
    write(
        {"shop/order.py": ORDER, "shop/report.py": "from shop.cart import Cart\n\nsum_up = Cart.total\n# the total\n"}
    )
    result = engine.call("uses", "Cart.total")
    assert result.data["lines"] == [
        ["shop/cart.py", 8, "definition"],
        ["shop/checkout.py", 5, "unresolved"],
        ["shop/order.py", 2, "namesake"],
        ["shop/order.py", 6, "namesake"],
        ["shop/report.py", 3, "use"],
        ["shop/report.py", 4, "mention"],
    ]
    assert "unresolved, as they may mean shop/order.py:2-3 Order.total:\n== shop/checkout.py\n" in result.text


def test_imports_tell_functions_of_one_name_apart(engine, write):
    write(
        {
            "a/__init__.py": "from .one import load\n",
            "a/one.py": "def load():\n    pass\n",
            "two.py": "def load():\n    load()\n",
            "x.py": "import a\nimport json\n\na.load()\njson.load(f)\nf(load=1)\n",
            "y.py": "from two import load\n\nload()\n",
        }
    )
    meanings = {f"{path}:{line}": meaning for path, line, meaning in engine.call("uses", "a/one.py:load").data["lines"]}
    assert meanings == {
        "a/one.py:1": "definition",
        "a/__init__.py:1": "use",
        "x.py:4": "use",
        "x.py:5": "unresolved",
        "x.py:6": "unresolved",
        **dict.fromkeys(["two.py:1", "two.py:2", "y.py:1", "y.py:3"], "namesake"),
    }


@pytest.mark.parametrize("seed", range(10))
def test_uses_miss_no_line_that_a_plain_search_finds(engine, write, seed):
    choose = random.Random(seed)
    pieces = [
        "total",
        "total(",
        ")",
        "self.",
        "Cart.",
        "'",
        "# ",
        "// ",
        "é",
        " ",
        "\n",
        "\n",
        "\n    ",
        "totals",
        "{",
        "}",
    ]
    suffixes = ["py", "ts", "go", "rs", "c", "java", "md", "json", "min.js", "cfg"]
    files = {f"f{n}.{each}": "".join(choose.choices(pieces, k=80)) + "\n" for n, each in enumerate(suffixes)}
    files |= {"cart.py": ORDER.replace("Order", "Cart"), "order.py": ORDER, "big.py": "x = 1\n" * 400_000 + "total\n"}
    write(files)
    plain = {
        (path, number)
        for path, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if "total" in line and re.search(r"\btotal\b", line)
    }
    result = engine.call(
        "uses", {"names": [choose.choice(["total", "Cart.total", "Nothing.total"])], "max_chars": 2000}
    )
    assert {(path, number) for path, number, _ in result.data["lines"]} == plain
    shown, more = len(re.findall(r"(?m)^\d+:", result.text)), re.search(r"\[(\d+) more line", result.text)
    assert shown + (int(more[1]) if more else 0) == len(plain) and len(result.text) <= 2000


def test_no_use_is_told_from_a_longer_word_and_a_wrong_path(call):
    assert call("uses", "CENTS") == "CENTS: no line spells it as a whole word. Similar: round_cents.\n"
    assert "shop/" not in call("uses", "round_cents", "tests").partition("\n")[2]
    assert "10:" in call("uses", "been chosen")
    with pytest.raises(PayloadError, match="No file or folder is called test/"):
        call("uses", "round_cents", "test/")


def test_a_confined_caller_cannot_test_a_guess_at_a_secret(call, write, confined):
    write({"k.txt": "-----BEGIN RSA " + "PRIVATE KEY-----\nab/hunter2/cd\n"})
    right, wrong = (call("uses", guess, caller=confined).replace(guess, "") for guess in ("hunter2", "hunter3"))
    assert right == wrong and "k.txt" in call("uses", "hunter2")


def test_uses_finds_a_name_after_a_dollar(call, write):
    write({"run.sh": "echo $VAT_RATE\n"})
    assert "== run.sh\n1:echo $VAT_RATE\n" in call("uses", "VAT_RATE")


def test_a_search_shows_no_secret_and_only_an_approved_read_does(call, write, confined):
    token = "ghp_" + hashlib.sha256(b"made up").hexdigest()[:36]
    key = "-----BEGIN RSA " + "PRIVATE KEY-----\nlog_in/hunter2\n"
    write({"zoo.py": f'def log_in():\n    return log_in("{token}")\n', ".env": "log_in=hunter2\n", "k.txt": key})
    for caller in (None, confined):
        text = "".join(call(action, "log_in", caller=caller) for action in ("read", "uses", "outline"))
        text += call("uses", "ghp_", "hunter", caller=caller) + call("outline", caller=caller)
        assert "def log_in" in text and token not in text and "hunter2" not in text
    assert token in call("read", "zoo.py") and token not in call("read", "zoo.py", caller=confined)
    with pytest.raises(PayloadError, match="never-store"):
        call("read", ".env", caller=confined)


def test_a_file_that_the_host_refuses_is_neither_shown_nor_named(call, workspace):
    caller = Caller(cwd=workspace, refusals=lambda _, paths: {path: "denied" for path in paths if "cart.py" in path})
    text = call("uses", "round_cents", "prices", "price", caller=caller) + call("outline", caller=caller)
    text += call("read", "round_cents", "Cart.total", "carts.py", "shop", caller=caller)
    assert "cart.py" not in text and "self.prices" not in text and "Similar: prices" not in text
    with pytest.raises(PayloadError, match="denied"):
        call("read", "shop/cart.py:1-5", caller=caller)


def test_a_confined_caller_learns_nothing_of_what_is_outside(call, shop, confined, tmp_path):
    (outside := tmp_path / "outside.py").write_text("def faraway():\n    pass\n")
    (shop / "link.py").symlink_to(outside)
    assert "def faraway" in call("read", f"{outside}:faraway")
    assert "no line" in call("uses", "faraway", caller=confined)
    for target in (str(outside), f"{outside}:1-2", str(tmp_path / "absent.py"), "link.py", "link.py:faraway", ".."):
        with pytest.raises(PayloadError, match="outside the workspace"):
            call("read", target, caller=confined)


def test_an_answer_keeps_to_the_hosts_limit(call, write, confined):
    write({"long.py": LONG})
    caller = attrs.evolve(confined, host=confined.host._replace(max_chars=2000))
    assert all(1000 < len(call(*each, caller=caller)) <= 2000 for each in (("read", "settle"), ("uses", "ledger")))


@pytest.mark.parametrize("payload", [[], ["a"] * 2 + [str(n) for n in range(200)], ["x" * 5000], "'open", ["a\0"]])
def test_bad_arguments_are_refused(engine, payload):
    with pytest.raises(PayloadError, match=r"give a name|at most|No closing quotation"):
        engine.call("read", {"targets": payload})


def test_each_is_one_short_command_in_a_shell(shop):
    def capsule(*arguments):
        command = [sys.executable, "-m", "capsule_cli", *arguments]
        return subprocess.run(command, cwd=shop, capture_output=True, text=True, check=True).stdout

    assert capsule("read", "Cart.total", "VAT_RATE") == f"{TOTAL}== shop/money.py:1-1 VAT_RATE\nVAT_RATE = 0.2\n"
    assert json.loads(capsule("uses", "pay_invoice", "tests", "--json"))["lines"][0] == [
        "tests/test_checkout.py",
        1,
        "use",
    ]
    assert "def total(self)" in capsule("find", "the", "total of an empty cart fails")


def test_find_ends_with_a_test_of_its_first_match_to_write_another_by(engine, shop):
    code, _, tests = engine.call("find", "round cents half up").text.partition(
        "\ntests for shop/money.py:round_cents\n"
    )
    assert "def round_cents" in code
    assert tests.endswith(
        "== tests/test_money.py (5 lines)\n@1-3\nfrom shop.money import round_cents\n\n\n"
        "@4-5\ndef test_it():\n    assert round_cents(1) == 1\n"
    )


def test_an_example_has_the_set_up_of_its_suites_and_no_other_test(engine, write):
    suite = (
        "import {Client} from '../src/client';\ndescribe('client', () => {\n\tbeforeEach(reset);\n"
        "\tit('is idle', () => {\n\t\tidle();\n\t});\n\tit('retries', () => {\n\t\tnew Client().retry();\n\t});\n});\n"
    )
    write(CLIENT | {"test/client.ts": suite})
    lines = suite.splitlines(keepends=True)
    shown = engine.call("tests", {"targets": ["Client.retry"], "example": True}).text.partition("(10 lines)\n")[2]
    assert shown == "".join(["@1-1\n", lines[0], "@2-3\n", *lines[1:3], "@7-9\n", *lines[6:9]])
