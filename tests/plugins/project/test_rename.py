"""`rename`."""

import hashlib
import re
import subprocess
import sys

import pytest

from capsule_core import Caller, PayloadError
from tests.plugins.project.conftest import SHOP
from tests.plugins.project.test_lookup import CLIENT, ORDER


@pytest.fixture
def changes(shop):
    """Gives the lines that differ from when it was last called, by place."""
    before = {}

    def changes():
        now = {
            f"{path.relative_to(shop).as_posix()}:{number}": line
            for path in shop.rglob("*")
            if path.is_file() and not {"__pycache__", ".git"} & set(path.parts)
            for number, line in enumerate(path.read_bytes().decode().split("\n"), 1)
        }
        changed = {place: line for place, line in now.items() if before.get(place) != line}
        before.update(now)
        return changed

    return changes


@pytest.fixture
def rename(engine, changes):
    def rename(old, new, *paths, caller=None, **payload):
        changes()
        return engine.call("rename", {"old": old, "new": new, "paths": list(paths), **payload}, caller=caller)

    return rename


def test_a_coined_name_changes_everywhere_but_in_the_changelog_and_can_be_undone(rename, changes, write, engine, shop):
    write({"docs/a.md": "Use `round_cents`, not round_cents_up.\r\n", "CHANGES.md": "- Added round_cents.\n"})
    check = f'"{sys.executable}" -B -c "from shop.money import to_cents; import shop.cart"'
    result = rename("round_cents", "to_cents", check=[check])
    changed = changes()
    assert result.exit_code == 0 and changed["docs/a.md:1"] == "Use `to_cents`, not round_cents_up.\r"
    assert set(changed) == {
        *("shop/money.py:4", "shop/cart.py:1", "shop/cart.py:11", "shop/mail.py:2", "docs/a.md:1"),
        *("tests/test_money.py:1", "tests/test_money.py:5"),
    }
    assert "11:        return to_cents(sum(self.prices))" in result.text
    assert "Left as they are, 1 line:\n== CHANGES.md\n1:- Added round_cents.\n" in result.text
    engine.call("undo")
    assert all((shop / path).read_text() == text for path, text in SHOP.items())


def test_a_private_method_is_renamed_by_its_classs_name(rename, changes, write):
    write(CLIENT)
    rename("Client.#delay", "Client.#pause")
    assert changes() == {
        "src/client.ts:2": "\t#pause(n: number): number {",
        "src/client.ts:7": "\t\treturn this.#pause(1);",
        "readme.md:5": "See `#pause`.",
    }


def test_a_private_method_stays_private_when_the_new_name_lacks_the_mark(rename, changes, write):
    write(CLIENT)
    rename("#delay", "pause")
    assert changes()["src/client.ts:7"] == "\t\treturn this.#pause(1);"


def test_a_preview_writes_nothing_and_is_all_that_a_confined_caller_gets(rename, changes, confined):
    assert "def to_cents(amount):" in rename("round_cents", "to_cents", preview=True, caller=confined).text
    assert not changes()
    with pytest.raises(PayloadError, match="only reads"):
        rename("round_cents", "to_cents", caller=confined)


def test_a_plain_word_changes_only_where_it_means_the_function(rename, changes, write):
    write(
        {
            "one.py": 'def load():\n    """Take the load off."""\n',
            "two.py": "def load():\n    load()\n",
            "user.py": "import one\nfrom one import load\n\nload()\none.load()\nprint('load')\n",
        }
    )
    assert "Left as they are, 4 lines" in rename("one.py:load", "fetch").text
    assert changes() == {
        "one.py:1": "def fetch():",
        "user.py:2": "from one import fetch",
        "user.py:4": "fetch()",
        "user.py:5": "one.fetch()",
    }


@pytest.mark.parametrize(
    "path, line",
    [
        ("user.py", "json.load(file)"),
        ("user.py", "start(load=1)"),
        ("user.py", "class Truck: load: int"),
        ("user.ts", "function f() { const load = 1; }"),
        ("user.py", "def start(load): pass"),
        ("user.ts", "const options = {load};"),
        ("user.ts", "const options = {load: 1};"),
    ],
)
def test_nothing_is_written_if_a_line_may_mean_something_else(rename, changes, write, path, line):
    python = {"one.py": "def load():\n    pass\n", "user.py": f"from one import load\n{line}\n"}
    script = {"one.ts": "export function load() {}\n", "user.ts": f"import {{load}} from './one';\n{line}\n"}
    write(python if path in python else script)
    with pytest.raises(PayloadError, match="Nothing was written: 1 line may mean another load") as refusal:
        rename("load", "fetch")
    assert line in str(refusal.value).partition("certain:")[0] and not changes()


def test_a_method_with_a_namesake_waits_for_all_and_keeps_to_the_places_given(rename, changes, write):
    write({"shop/order.py": ORDER + "# the total\n"})
    with pytest.raises(PayloadError, match="3 lines may mean another total"):
        rename("Cart.total", "amount")
    rename("Cart.total", "amount", "shop/cart.py", "shop/checkout.py:5", all=True)
    assert set(changes()) == {"shop/cart.py:8", "shop/checkout.py:5"}
    rename("total", "amount", all=True)
    assert set(changes()) == {"shop/order.py:2", "shop/order.py:6"}


def test_a_name_that_is_also_a_librarys_is_not_taken_for_ours(rename, changes, write):
    write({"one.py": "def read_text():\n    pass\n", "user.py": "from pathlib import Path\nPath('a').read_text()\n"})
    with pytest.raises(PayloadError, match="1 line may mean another read_text"):
        rename("read_text", "load_text")
    assert not changes()


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("round_cents", "coin_1", r"coin_1 is defined already, at shop/money\.py:13"),
        ("pay_invoice", "Cart", r"Cart is in use already, at shop/checkout\.py:1"),
        ("round_cents", "round_cents", "its name already"),
        ("round_cents", "to cents", "is no name of a symbol"),
        ("a + b", "c", "is no name of a symbol"),
        ("Basket.total", "amount", r"There is no Basket\.total\. total is defined at shop/cart\.py:8-11"),
        ("nowhere", "somewhere", "No line spells nowhere"),
        ("Thirty", "Forty", "No line of code means Thirty"),
    ],
)
def test_a_rename_that_cannot_be_right_is_refused(rename, changes, old, new, message):
    with pytest.raises(PayloadError, match=message):
        rename(old, new)
    assert not changes()


@pytest.mark.parametrize(
    "old, new, files",
    [
        ("load", "fetch", {"one.py": "def «load»(): pass\n«load»('load')\n# Mind the load.\n«load»()\n"}),
        ("load", "fetch", {"one.py": "__all__ = ['«load»']\ndef «load»(): pass\nmock.patch('one.«load»')\n"}),
        ("Box", "Bag", {"one.py": "class «Box»: pass\ndef f(x: 'list[«Box»]', y: Literal['Box']) -> «Box»: pass\n"}),
        ("V", "W", {"one.py": "«V» = t.TypeVar('«V»')\nU = TypeVar('U', bound='«V»')\ncast('list[«V»]', 'V')\n"}),
        ("a_b_t", "d", {"a.c": "int «a_b_t»;\n#define X(n) a_##n##_t\nint c = X(c);\n"}),
        ("MOST", "CAP", {"src/main.rs": 'const «MOST»: u8 = 1;\nfn main() { println!("{«MOST»} {{MOST}}"); }\n'}),
        ("use_it", "go", {"use_it.py": "def «use_it»(): pass\n", "b.py": "from use_it import «use_it»\n"}),
        ("useIt", "go", {"useIt.ts": "export function «useIt»() {}\n", "b.ts": "import {«useIt»} from './useIt';\n"}),
        ("useIt", "go", {"useIt.ts": "export function «useIt»() {}\n", "a.md": "`«useIt»` is in useIt.ts, $useIt\n"}),
        ("scan", "go", {"p/scan.py": "def «scan»(): pass\n", "b.py": "from p import scan\nscan.«scan»()\n"}),
        ("scan", "go", {"src/scan.rs": "pub fn «scan»() {}\n", "src/main.rs": "mod scan;\nuse scan::«scan»;\n"}),
        ("use_it", "go", {"a.py": "def «use_it»(): pass\n", "b.py": "def f(use_it):\n    return use_it\n"}),
        ("use_it", "go", {"conftest.py": "def «use_it»(): pass\n", "test_b.py": "def test(«use_it»):\n    pass\n"}),
        ("A.java:Box", "Bag", {"A.java": "class «Box» {\n  «Box»() {}\n}\n"}),
        ("makeId", "go", {"a.js": "export function «makeId»() {}\n", "news/B.vue": "import {«makeId»} from '../a'\n"}),
    ],
)
def test_only_the_marked_spellings_change(rename, write, shop, old, new, files):
    write({path: re.sub("[«»]", "", text) for path, text in files.items()})
    rename(old, new)
    assert {path: (shop / path).read_text() for path in files} == {
        path: re.sub("«.*?»", new, text) for path, text in files.items()
    }


@pytest.mark.parametrize(
    "old, files, doubtful",
    [
        ("parse_qs", {"a.py": "def parse_qs(): pass\n"}, ("b.py", "from urllib.parse import parse_qs")),
        ("dumps", {"a.py": "def dumps(): pass\n"}, ("b.py", "import a; from json import dumps")),
        ("readFile", {"a.js": "function readFile() {}\n"}, ("b.js", "const {readFile} = require('fs');")),
        ("max_workers", {"a.py": "max_workers = 2\n"}, ("b.py", "Pool(max_workers=2)")),
        ("queryFn", {}, ("b.ts", "const queryFn = () => 1; useQuery({queryFn});")),
        ("DB_URL", {}, ("b.py", "DB_URL = os.environ['DB_URL']")),
        ("fail_under", {"a.py": "fail_under = 2\n"}, ("b.toml", "fail_under = 90")),
        ("load", {"a.js": "export function load() {}\n"}, ("B.vue", "import {load} from './a'")),
        ("a.c:most", {"a.c": "int most = 1;\n"}, ("all.h", "extern int most;")),
        ("a.py:load", {"a.py": "def load(): pass\n"}, ("a.pyi", "def load(): ...")),
        ("a.go:load", {"a.go": "package a\nfunc load() {}\n"}, ("a_windows.go", "package a; func load() {}")),
    ],
)
def test_a_name_that_something_else_may_depend_on_is_asked_about(rename, changes, write, old, files, doubtful):
    write({**files, doubtful[0]: f"{doubtful[1]}\n"})
    with pytest.raises(PayloadError, match="1 line may mean another") as refusal:
        rename(old, "other_name")
    assert doubtful[1] in str(refusal.value).partition("certain:")[0] and not changes()


def test_a_column_picks_one_spelling_of_a_line(rename, changes, write):
    write({"b.py": "é, DB_URL = 1, os.environ['DB_URL']\r\n"})
    rename("DB_URL", "URL", "b.py:1:4", all=True)
    assert changes() == {"b.py:1": "é, URL = 1, os.environ['DB_URL']\r"}


@pytest.mark.parametrize(
    "old, new, files, message",
    [
        ("add", "sum", {"a.py": "def add(): pass\ndef f(x):\n    return sum(x)\n"}, r"in use already, at a\.py:3"),
        ("one", "two", {"a.go": "package a\nfunc one() {}\n", "b.go": "package a\nfunc two() {}\n"}, r"at b\.go:2"),
        ("A.get_n", "n", {"a.py": "class A:\n    def get_n(self):\n        return self.n\n"}, r"at a\.py:3"),
        ("OldBox", "NewBox", {"p/OldBox.java": "public class OldBox {}\n"}, r"mv p/OldBox\.java p/NewBox\.java"),
        ("a_b_t", "d", {"a.c": "int a_b_t;\n#define X(n) \\\n  a_##n##_t\nint c = X(b);\n"}, r"macro at a\.c:3"),
    ],
)
def test_a_rename_that_would_break_the_code_is_refused(rename, changes, write, old, new, files, message):
    write(files)
    with pytest.raises(PayloadError, match=message):
        rename(old, new)
    assert not changes()


def test_a_rename_in_a_subfolder_does_not_leave_callers_behind_unasked(rename, changes, shop):
    subprocess.run(["git", "init", "-q"], cwd=shop, check=True)
    inside = Caller(cwd=shop / "shop")
    with pytest.raises(PayloadError, match=r"outside this folder spells round_cents too, in tests/test_money\.py"):
        rename("round_cents", "to_cents", caller=inside)
    rename("round_cents", "to_cents", ".", caller=inside)
    assert {place.partition("/")[0] for place in changes()} == {"shop"}


def test_it_is_one_short_command_whose_status_is_its_checks(shop, changes):
    changes()
    command = [sys.executable, "-m", "capsule_cli", "rename", "pay_invoice", "pay", "--check", "exit 3"]
    assert subprocess.run(command, cwd=shop, capture_output=True).returncode == 3
    assert set(changes()) == {"shop/checkout.py:4", "tests/test_checkout.py:1", "tests/test_checkout.py:5"}


def test_a_file_that_cannot_be_changed_stops_the_whole_rename(rename, changes, write):
    token = "ghp_" + hashlib.sha256(b"made up").hexdigest()[:36]
    write({"deploy.py": f"from shop.money import round_cents\n\nTOKEN = '{token}'\n"})
    with pytest.raises(PayloadError, match=r"Nothing was written: deploy\.py cannot be changed"):
        rename("round_cents", "to_cents")
    assert not changes()


def test_a_check_can_run_before_too(rename):
    result = rename("round_cents", "to_cents", check="head -1 shop/cart.py", before=True)
    assert "import round_cents\n[exit 0]\nafter the edit:\nfrom shop.money import to_cents\n" in result.text


def test_a_name_after_its_package_and_module_is_ours(rename, changes, write):
    write({"user.py": "import shop\n\nshop.money.round_cents(1)\n"})
    rename("round_cents", "to_cents")
    assert changes()["user.py:3"] == "shop.money.to_cents(1)"


def test_a_go_methods_receiver_is_its_own_object(rename, changes, write):
    write({"a.go": "package p\nfunc (c *Cup) fill() {}\n", "b.go": "package p\nfunc (u Cup) Serve() { u.fill() }\n"})
    rename("Cup.fill", "pour")
    assert changes()["b.go:2"] == "func (u Cup) Serve() { u.pour() }"


def test_a_variable_that_shares_a_methods_name_keeps_it(rename, changes, write):
    write({"a.go": "package p\nfunc (c *Cup) fullName() string {\n\tfullName := c.fullName()\n\treturn fullName\n}\n"})
    rename("fullName", "FullName")
    assert changes() == {"a.go:2": "func (c *Cup) FullName() string {", "a.go:3": "\tfullName := c.FullName()"}


def test_a_setter_follows_its_property_and_its_parameter_does_not(rename, changes, write):
    getter = "    @property\n    def full_name(self):\n        return self.n\n"
    setter = "    @full_name.setter\n    def full_name(self, full_name):\n        self.n = full_name\n"
    write({"a.py": f"class A:\n{getter}{setter}"})
    rename("full_name", "title")
    assert changes() == {
        "a.py:3": "    def title(self):",
        "a.py:5": "    @title.setter",
        "a.py:6": "    def title(self, full_name):",
    }
