import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_core import Engine
from capsule_plugins.advisor.prompts import read_prompt
from tests.plugins.advisor.scripted_conversation import OTHER_TASK, TASK


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    engine = Engine(tmp_path_factory.mktemp("state"), installed_plugins=False)
    return lambda text: read_prompt(text, engine)


@pytest.mark.parametrize(
    "message",
    [
        "devam et",
        "yeniden başlattım",
        "YENİDEN BAŞLATTIM",
        "\ufeffContinue.\r\n",
        "sunucuyu yeniden başlattım, tekrar dener misin lütfen",
        "Ich habe den Server neu gestartet, mach weiter",
        "продолжай, пожалуйста",
        "请继续，我已经重启了服务器",
        "続けてください",
        "계속 진행해 주세요",
        "जारी रखें",
        "👍",
        "",
        "run the full suite",
        "Fix that one in the same way",
        "ok that did not help, I still get an exception as soon as the page opens in my browser",
        "The login tests fail on Windows too because authentication there goes through another path",
    ],
)
def test_these_go_on_with_the_task(ask, message):
    assert ask(message).continues(ask(TASK).terms)


@pytest.mark.parametrize(
    "message",
    [
        OTHER_TASK,
        "Add a dark mode toggle to settings",
        "New task: fix the failing login test",
        "Thanks, now something else: set up Docker",
        "OK, next task. Login again",
        "Yeni görev: testleri düzelt",
        "新任务：修复测试",
        "Ödeme sayfasına yeni bir indirim kuponu alanı ekle ve sepet toplamını buna göre hesapla",
        "请为支付页面添加一个优惠券输入框，并根据折扣重新计算购物车的总金额，然后补充文档",
    ],
)
def test_these_start_a_task(ask, message):
    assert not ask(message).continues(ask(TASK).terms)


def test_a_long_follow_up_in_an_unspaced_script_is_known_by_its_terms(ask):
    task = ask("请为支付页面添加一个优惠券输入框，并根据折扣重新计算购物车的总金额")
    assert ask("优惠券输入框在支付页面上没有显示，购物车的总金额也不对，请检查折扣的计算").continues(task.terms)


@pytest.mark.parametrize(
    ("message", "raw", "detail"),
    [
        ("run the full suite", False, False),
        ("Run the full test suite and fix the raw SQL query", False, False),
        ("Parse the raw output of the sensor", False, False),
        ("Don't show me the raw output", False, False),
        ("It crashes:\n```\nrun with -v to see the full output\n```", False, False),
        ("> please paste the full output\nFix the crash", False, False),
        ("Run the tests and show me the FULL output", True, True),
        ("raw output please", True, True),
        ("Print everything, no truncation", True, True),
        ("Don't summarize, paste it all", True, True),
        ("show the full stack trace", True, True),
        ("Show the full error in the dialog", False, False),
        ("Don't truncate the table before the import", False, False),
        ("The handler should show the full result, not one page", False, False),
        ("Make the function return the complete results", False, False),
        ("The parser must copy comments verbatim", False, False),
        ("Run the benchmark and give me the raw numbers", True, True),
        ("Show the config file verbatim", True, True),
        ("I want full details on the failure", True, True),
        ("Explain the cache in full detail", True, True),
        ("Run it and do not truncate the logs", True, True),
        ("Testleri çalıştır, ham çıktı istiyorum", True, True),
        ("Explain step by step how the parser works", False, True),
        ("Write a 2000-word design note", False, True),
    ],
)
def test_it_takes_a_phrase_to_ask_for_raw_output_or_detail(ask, message, raw, detail):
    assert (ask(message).raw, ask(message).detail) == (raw, detail)


@pytest.mark.parametrize(
    ("message", "asked"),
    [
        ("Use subagents to review each package", True),
        ("Spawn three parallel agents for this", True),
        ("/review 12", True),
        ("Do not edit tests and use a subagent", True),
        ("Fix it, and don't use subagents", False),
        ("alt ajan kullanma", False),
        ("Fix the user agent parser", False),
        ("/etc/hosts is not read", False),
    ],
)
def test_subagents_count_as_asked_for_only_when_they_were(ask, message, asked):
    assert ask(message).subagents == asked


def test_only_integrations_that_were_asked_for_get_a_lane(ask):
    assert ask("Add Stripe checkout and i18n, without Firebase. Store it in social media").lanes == (
        "localization",
        "stripe",
    )
    assert (ask("Localize the shop").lanes, ask("Localize the bug").lanes) == (("localization",), ())


@pytest.mark.parametrize("unit", ["a", " ", "\n", "```", "<!--", "no ", "use ", "show ", "語", ". ", "not stripe "])
def test_a_huge_prompt_gives_a_bounded_answer_and_its_last_words_count(ask, unit):
    found = ask(f"```\n{unit * 500_000}\n```" * (unit != "```") + "\nShow me the raw output")
    assert found.raw
    assert len(found.phrases) < 40_000


def sentences(letters):
    """Too long to pass for a reply, so that only its words can tie it to a task."""
    return st.lists(st.text(letters, min_size=5, max_size=9), min_size=31, max_size=60)


@settings(suppress_health_check=[HealthCheck.too_slow])
@given(sentences("bcdfhç"), sentences("jkmpqž"), st.randoms(use_true_random=False))
def test_a_long_prompt_continues_a_task_only_if_it_shares_its_words(ask, words, other_words, random):
    terms = ask(" ".join(words)).terms
    reworded = "\r\n".join(random.sample(words, len(words))).upper()
    assert ask(reworded).continues(terms)
    assert not ask(" ".join(other_words)).continues(terms)
    assert not ask(f"New task: {reworded}").continues(terms)


@settings(suppress_health_check=[HealthCheck.too_slow])
@given(st.text(st.characters(), max_size=200))
def test_any_text_asks_the_same_with_a_byte_order_mark(ask, text):
    assert ask("\ufeff" + text) == ask(text)
