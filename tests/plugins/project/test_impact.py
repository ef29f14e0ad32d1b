import hashlib

import pytest

from capsule_core import PayloadError


def test_impact_gives_span_hash_links_and_tests_but_no_body(shop, project):
    result = project("impact", "round_cents")
    (target,) = result.data["targets"]
    assert (target["path"], target["first"], target["last"]) == ("shop/money.py", 4, 6)
    assert hashlib.sha256((shop / "shop/money.py").read_bytes()).hexdigest() in result.text
    assert result.data["importers"] == ["shop/cart.py"]
    assert result.data["tests"] == ["tests/test_money.py", "tests/test_checkout.py"]
    assert "tests/test_coins.py" in result.data["possible_tests"]
    assert "tests/test_checkout.py" in result.text
    assert "amount" not in result.text


def test_refactor_lists_uses_and_keeps_the_bodies_in_its_proof(shop, project, engine):
    result = project("refactor", target="shop/money.py:round_cents")
    assert ("shop/cart.py", "Cart.total", 8, 11) in [
        (use["path"], use["name"], use["first"], use["last"]) for use in result.data["uses"]
    ]
    assert "8-11 Cart.total" in result.text
    assert "amount" not in result.text
    assert b"return int(amount * 100 + 0.5) / 100" in engine.expand(result.capsule_id)


def test_a_use_behind_an_unresolved_import_is_still_named(shop, write, project):
    write({"late.py": "load('money').round_cents(1)\n", "other.py": "def round_cents(): pass\n"})
    result = project("refactor", "shop/money.py:round_cents")
    assert "other mentions:\nlate.py\nshop/mail.py\n" in result.text
    assert result.data["other_mentions"] == ["late.py", "shop/mail.py"]
    assert "other mentions" not in project("refactor", "pay_invoice").text


def test_a_spans_hash_follows_its_text_and_not_its_place(shop, write, project):
    def digest():
        return project("refactor", "round_cents").data["targets"][0]["sha256"]

    before, text = digest(), (shop / "shop/money.py").read_text()
    write({"shop/money.py": f"\n\n{text}"})
    assert digest() == before
    write({"shop/money.py": text.replace("0.5", "0.4")})
    assert digest() != before


def test_depth_and_direction_bound_the_cone(shop, project):
    assert project("impact", "shop/money.py", depth=2).data["importers"] == ["shop/cart.py", "shop/checkout.py"]
    one_way = project("impact", "shop/cart.py", direction="dependencies")
    assert (one_way.data["dependencies"], one_way.data["importers"]) == (["shop/money.py"], [])
    assert "importers" not in one_way.text


def test_a_shortened_list_says_so_and_the_proof_has_the_rest(shop, project, engine):
    result = project("impact", "round_cents", max_tests=1)
    assert "tests: 1 of 2\ntests/test_money.py\n" in result.text
    assert b"tests/test_checkout.py" in engine.expand(result.capsule_id)


@pytest.mark.parametrize(
    "target",
    [
        "Cart.total",
        "total()",
        "cart.TOTAL",
        "Cart::total",
        "shop/cart.py:10",
        "./shop/cart.py::Cart::total",
        "shop\\Cart.py:total",
        "cart.py#L9",
        "{root}/shop/cart.py:total",
        " Cart.total, total\r\n",
    ],
)
def test_a_target_can_be_spelled_as_people_do(shop, project, target):
    assert [each["name"] for each in project("impact", target=target.format(root=shop)).data["targets"]] == [
        "Cart.total"
    ]


def test_words_stand_for_a_target_and_the_answer_says_so(shop, project):
    result = project("refactor", "sending the newsletter")
    assert result.data["targets"][0]["name"] == "send_newsletter"
    assert "guessed" in result.text


@pytest.mark.parametrize(
    ("target", "way_out"),
    [("round_cent", "Close to it: round_cents"), ("shop/cart.py:999", "no line 999"), ("a.bin", "is binary")],
)
def test_an_unknown_target_is_an_error(shop, write, project, target, way_out):
    write({"a.bin": b"\0"})
    with pytest.raises(PayloadError, match=way_out):
        project("impact", target=target)


@pytest.mark.parametrize(
    ("files", "test"),
    [
        (
            {
                "lib.py": "def core(): pass\n",
                "t/conftest.py": "from lib import core\ndef thing():\n    return core()\n",
                "t/test_a.py": "def test_a(thing): pass\n",
                "t/test_b.py": "def test_b(): pass\n",
            },
            "t/test_a.py",
        ),
        (
            {
                "p/a.go": "package p\nfunc core() {}\n",
                "p/a_test.go": "package p\nfunc TestA() { core() }\n",
                "q/b_test.go": "package q\nfunc TestB() { core() }\n",
            },
            "p/a_test.go",
        ),
        (
            {
                "lib.py": "def core(): pass\n",
                "api.py": "from lib import core as public\n",
                "docs.py": "import lib\ndef other():\n    '' # Not core.\n",
                "test_a.py": "from api import public\n",
                "test_b.py": "from docs import other\n",
            },
            "test_a.py",
        ),
        ({"src/lib.rs": "fn core() {}\nmod tests {\n    fn a() { core() }\n}\n"}, "src/lib.rs"),
        (
            {
                "src/main/java/p/A.java": "package p;\nclass A {\n  void core() {}\n}\n",
                "src/test/java/p/ATest.java": "package p;\nclass ATest {\n  A a;\n}\n",
            },
            "src/test/java/p/ATest.java",
        ),
        (
            {
                "lib/a.js": "function core() {}\nmodule.exports = function () {\n  core();\n};\n",
                "index.js": "module.exports = require('./lib/a');\n",
                "test/a.js": "const anyName = require('..');\n",
            },
            "test/a.js",
        ),
        (
            {
                "a.ts": "export default function core() {}\n",
                "b.ts": "import renamed from './a'\nexport function outer() { renamed() }\n",
                "b.test.ts": "import {outer} from './b'\n",
            },
            "b.test.ts",
        ),
        ({"a.js": "export function core() {}\n", "a.test.js": "import {core} from './a'\n"}, "a.test.js"),
    ],
)
def test_tests_are_found_by_each_languages_habits(write, project, files, test):
    write(files)
    assert project("impact", "core").data["tests"] == [test]


def test_a_c_function_is_followed_through_a_header_of_another_name(write, project):
    write(
        {
            "all.h": "int reflow(int);\n",
            "grid.c": '#include "all.h"\nint reflow(int n) { return n; }\n',
            "screen.c": '#include "all.h"\nint resize(void) { return reflow(1); }\n',
            "idle.c": '#include "all.h"\nint idle(void) { return 0; }\n',
            "screen_test.c": '#include "all.h"\nint main(void) { return resize(); }\n',
        }
    )
    found = project("refactor", "reflow").data
    assert {use["path"] for use in found["uses"]} == {"all.h", "screen.c"}
    assert (found["importers"], found["tests"]) == (["screen.c"], ["screen_test.c"])


def test_users_in_the_same_package_count_as_importers(write, project):
    write({"a.go": "package p\nfunc Brew() {}\n", "b.go": "package p\nfunc f() { Brew() }\n", "c.go": "package p\n"})
    assert project("impact", "Brew").data["importers"] == ["b.go"]
    assert project("impact", "Brew", direction="dependencies").data["importers"] == []


@pytest.mark.parametrize(
    ("target", "path"),
    [("shop.cart.Cart.total", "shop/cart.py"), ("store::Batch::Put", "a.cc"), ("crate::net::dial", "src/net.rs")],
)
def test_a_name_may_carry_its_module_or_namespace(shop, write, project, target, path):
    write({"a.cc": "namespace store {\nvoid Batch::Put() {}\n}\n", "src/net.rs": "fn dial() {}\n"})
    write({"src/phone.rs": "fn dial() {}\n"})
    assert [each["path"] for each in project("impact", target=target).data["targets"]] == [path]
    with pytest.raises(PayloadError, match="No indexed file or symbol"):
        project("impact", target=f"elsewhere.{target}")


@pytest.mark.parametrize(
    "target", ["#settleDebt", "Cart.#settleDebt", "cart.ts:#settleDebt", "settleDebt", "Cart.settleDebt"]
)
def test_a_private_methods_uses_are_found_and_so_are_documents_that_name_it(engine, workspace, target):
    methods = "  #settleDebt() {\n    return 1\n  }\n\n  pay() {\n    return this.#settleDebt()\n  }\n"
    (workspace / "cart.ts").write_text(f"export class Cart {{\n{methods}}}\n")
    (workspace / "bank.ts").write_text("import './cart'\nfunction lend(settleDebt) {}\n")
    (workspace / "guide.md").write_text("# Paying\n\nIt calls `#settleDebt`.\n")
    (workspace / "other.md").write_text("# Debts\n\nWe settle debts, and call settleDebts.\n")
    data = engine.call("project", {"operation": "refactor", "target": target}).data
    assert [entry["name"] for entry in data["targets"]] == ["Cart.#settleDebt"]
    assert ([entry["name"] for entry in data["uses"]], data["other_mentions"]) == (["Cart.pay"], ["guide.md"])
