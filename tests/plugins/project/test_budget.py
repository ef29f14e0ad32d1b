import base64
import inspect
import random
import string

import bpe_openai
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_core import Caller, HostLimits, recovery_id
from capsule_plugins.project.query.tokens import most_tokens

from .conftest import LONG, assert_spans_are_what_is_printed


def letters(choose, alphabet, count):
    return "".join(choose.choices(alphabet, k=count))


def invented(choose, syllables):
    return "".join(choose.choice("bcdfglmnprstv") + choose.choice("aeiou") for _ in range(syllables))


COSTLY_LINES = {
    "invented": lambda choose: " ".join(invented(choose, choose.randint(2, 5)) for _ in range(8)),
    "identifiers": lambda choose: f"{invented(choose, 2)}_{invented(choose, 3)}.{invented(choose, 4).title()}()",
    "noise": lambda choose: " ".join(letters(choose, string.ascii_lowercase, 7) for _ in range(8)),
    "pairs": lambda choose: "_".join(letters(choose, string.ascii_lowercase, 2) for _ in range(20)),
    "minified": lambda choose: letters(choose, string.ascii_letters + "(){}=,;.!&|?:" * 3, 200),
    "key": lambda choose: base64.b64encode(choose.randbytes(45)).decode(),
    "hash": lambda choose: choose.randbytes(32).hex(),
    "han": lambda choose: "".join(chr(choose.randint(0x4E00, 0x9FFF)) for _ in range(20)),
    "astral": lambda choose: "".join(chr(choose.randint(0x20000, 0x2A000)) for _ in range(20)),
    "control": lambda choose: letters(choose, "\x01\x02\x0b\x0c ", 40) + "x",
    "blanks": lambda choose: letters(choose, " \t", 60) + "x",
    "triples": lambda choose: " ".join(letters(choose, "!$%&*+?^|~@#`", 3) for _ in range(15)),
    "signs": lambda choose: letters(choose, string.punctuation, 50),
}


def costly_file(kind):
    choose = random.Random(0)
    return "".join(f"{'blob ' * (n % 5 == 0)}{COSTLY_LINES[kind](choose)}\n" for n in range(300))


@pytest.fixture(scope="module")
def o200k():
    return bpe_openai.get_encoding("o200k_base")


@pytest.mark.parametrize("kind", COSTLY_LINES)
def test_unusual_text_stays_within_the_budget_and_is_still_shown(write, project, o200k, kind):
    write({"a.txt": costly_file(kind)})
    for budget in (600, 2000, 6000):
        result = project("query", "blob", max_tokens=budget)
        assert result.data["spans"]
        assert len(o200k.encode(result.text)) <= budget


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*"aZ_ \t\n\r'/(.1\0\\éÉ中\u0301\xa0²", "the", "'s", "Set", "ing", "==", "ABC"])))
def test_no_text_has_more_tokens_than_its_bound(o200k, parts):
    assert len(o200k.encode(text := "".join(parts))) <= most_tokens(text)


def test_the_bound_of_usual_code_is_close(o200k):
    text = inspect.getsource(string)
    assert most_tokens(text) < 1.12 * len(o200k.encode(text))


def test_usual_code_fills_most_of_the_budget(shop, project, o200k):
    assert 880 < len(o200k.encode(project("query", "value", max_tokens=1000).text)) <= 1000


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    call=st.sampled_from(
        [("query", text) for text in ("blob", "invented blob", "ledger value", "cart zzz yyy")]
        + [("impact", "round_cents"), ("refactor", "shop")]
    ),
    max_tokens=st.integers(100, 2500),
    max_chars=st.none() | st.integers(300, 3000),
)
def test_no_answer_is_over_either_budget(shop, write, project, o200k, call, max_tokens, max_chars):
    if not (shop / "bank.py").exists():
        write({"bank.py": LONG, **{f"{kind}.txt": costly_file(kind) for kind in ("invented", "key", "han")}})
    result = project(*call, max_tokens=max_tokens, max_chars=max_chars, root=".")
    assert len(o200k.encode(result.text)) <= max_tokens
    assert len(result.text) <= (max_chars or 10**6)
    assert recovery_id(result.text)
    if call[0] == "query":
        assert_spans_are_what_is_printed(result, shop)


def test_the_hosts_own_limit_is_a_budget_too(shop, project):
    assert len(project("query", "value").text) > 1000
    assert len(project("query", "value", caller=Caller(host=HostLimits(max_chars=1000))).text) <= 1000
