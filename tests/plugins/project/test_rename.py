"""`rename`."""

import hashlib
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
        ("user.py", "load('load')"),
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
    assert "import to_cents\n[exit 0]\nbefore the edit:\nfrom shop.money import round_cents\n" in result.text
