import os
import re

import pytest

from capsule_core import Caller, Effect

LONG_AGO = 1_700_000_000


def padding(name, count=30):
    """Functions that match no query, to make a file larger than any packet about it."""
    return "".join(f"\n\ndef {name}_{n}(value):\n    return value * {n} + len(str(value))\n" for n in range(count))


SHOP = {
    "shop/__init__.py": "",
    "shop/money.py": 'VAT_RATE = 0.2\n\n\ndef round_cents(amount):\n    """Round half up."""\n'
    "    return int(amount * 100 + 0.5) / 100\n" + padding("coin"),
    "shop/cart.py": "from shop.money import round_cents\n\n\nclass Cart:\n    def __init__(self):\n"
    "        self.prices = []\n\n    def total(self):\n        if not self.prices:\n"
    '            raise ValueError("nothing has been chosen yet")\n        return round_cents(sum(self.prices))\n'
    + padding("wheel"),
    "shop/checkout.py": "from .cart import Cart\n\n\ndef pay_invoice(card):\n    return card.charge(Cart().total())\n"
    + padding("till"),
    "shop/mail.py": "def send_newsletter(address):\n    # Unlike round_cents, this is slow.\n    return address\n"
    + padding("stamp"),
    "tests/test_money.py": "from shop.money import round_cents\n\n\ndef test_it():\n    assert round_cents(1) == 1\n",
    "tests/test_checkout.py": "from shop.checkout import pay_invoice\n\n\ndef test_it():\n    pay_invoice(None)\n",
    "tests/test_coins.py": "from shop.money import coin_1\n\n\ndef test_it():\n    assert coin_1(1)\n",
    "tests/test_mail.py": "from shop.mail import send_newsletter\n\n\ndef test_it():\n    send_newsletter('')\n",
    "README.md": "# Shop\n\nIntro.\n\n## Refund policy\n\nThirty days.\n\n### Abroad\n\nSixty.\n\n## Other\n\n"
    + "Filler.\n" * 200,
}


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


@pytest.fixture
def write(workspace):
    """Write files with a time in the past, so that the index trusts their size and time."""
    times = iter(range(LONG_AGO, LONG_AGO + 10**6))

    def write(files):
        for name, content in files.items():
            path = workspace / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            os.utime(path, (moment := next(times), moment))

    return write


@pytest.fixture
def shop(write, workspace):
    write(SHOP)
    return workspace


@pytest.fixture
def project(engine, workspace):
    def call(operation, query="", *, caller=None, **payload):
        return engine.call("project", {"operation": operation, "query": query, **payload}, caller=caller)

    return call


@pytest.fixture
def confined(workspace):
    return Caller(cwd=workspace, allowed=Effect.READ)
