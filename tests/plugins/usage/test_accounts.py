import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_cli.terminal import bar_chart
from capsule_core import Caller, Engine, HostLimits
from capsule_core.plugin import Gap, Receipt, StoreError
from capsule_plugins.usage import database
from tests.cli.support import at_terminal

DAY = 86_400


@pytest.fixture(autouse=True)
def one_day(monkeypatch):
    """Start each test at noon, so that midnight never falls between two of its entries."""
    clock, noon = time.time, time.mktime((*time.localtime()[:3], 12, 0, 0, 0, 0, -1))
    shift = noon - clock()
    monkeypatch.setattr(time, "time", lambda: clock() + shift)


def record(engine, kind="view", *, baseline=0, shown=0, age=0, host="codex", **fields):
    receipt = Receipt(
        kind=kind, time=time.time() - age, shown_tokens=shown, baseline_tokens=baseline, host=host, **fields
    )
    database.record(receipt, engine)


def test_a_giant_output_saves_no_more_than_the_host_would_have_delivered(engine, workspace):
    output = "".join(f"worker {number} is fine\n" for number in range(950_000))
    host = HostLimits("capped", 30_000, lambda text: text[:30_000])
    view = engine.reduce(output, command="tool", exit_code=0, host=host, max_chars=1_000)
    page = engine.call("expand", {"capsule_id": view.capsule_id, "max_chars": 5_000}, caller=Caller(host=host))
    saved = engine.call("gain").data["saved_tokens"]
    delivered = engine.count_tokens(output[:30_000])
    assert saved == pytest.approx(delivered - engine.count_tokens(view.text) - engine.count_tokens(page.text), abs=10)
    assert len(output) > 20e6 and 0 < saved < delivered


def test_without_a_known_host_a_giant_output_is_not_counted_whole(engine):
    record(engine, baseline=5_000_000, shown=500, host="")
    assert engine.call("stats").data["saved_tokens"] == 7_000
    assert engine.call("gain", {"include_unverified": False}).data["results"] == 0


def test_a_net_loss_is_negative_and_falls_on_the_profile_that_caused_it(engine):
    record(engine, baseline=1000, shown=400, profile="log", capsule_id="cap_1")
    record(engine, "expansion", shown=900, capsule_id="cap_1")
    record(engine, "pass", baseline=1000, shown=1000)
    record(engine, "overhead", shown=100, profile="context")
    result = engine.call("gain")
    assert result.text.startswith("Net saving: -400 tokens, -20.0% of tool output.")
    by_profile = {name: each["saved_tokens"] for name, each in result.data["by_profile"].items()}
    assert by_profile == {"log": -300, "(context)": -100, "(passed)": 0}
    assert engine.call("stats").data["saved_tokens"] == -400


def test_days_projects_and_filters(engine, workspace):
    subprocess.run(["git", "init", "-q", "app"], check=True)
    record(engine, baseline=1, cwd=str(workspace / "app"), program="pytest", exit_code=1)
    record(engine, baseline=20, cwd=str(workspace / "app/src"), age=3 * DAY)
    record(engine, baseline=300, cwd=str(workspace / "app2"))

    def saved(**payload):
        return engine.call("gain", payload).data["saved_tokens"]

    data = engine.call("gain").data
    assert [each["saved_tokens"] for each in data["by_day"].values()] == [301, 20]
    assert data["by_project"][str(workspace / "app")]["saved_tokens"] == 21
    assert (saved(since_days=1), saved(project="app"), saved(failures=True)) == (301, 21, 1)
    assert "filters" in engine.call("gain", {"project": "elsewhere"}).text
    assert "1 more" in engine.call("gain", {"limit": 1}).text
    assert "pytest" in engine.call("gain", {"history": True}).text
    assert [each["baseline"] for each in engine.call("stats", {"recent": 2}).data["recent"]] == [300, 1]
    assert engine.call("insight").data["by_program"]["pytest"]["results"] == 1


@given(st.lists(st.tuples(st.sampled_from(["view", "overhead"]), st.integers(0, 99), st.integers(0, 3)), max_size=30))
def test_condensing_keeps_every_total(tmp_path_factory, receipts):
    engine = Engine(tmp_path_factory.mktemp("state"), installed_plugins=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "_KEPT_ENTRIES", 3)
        patch.setattr(database, "_CONDENSE_EVERY", 4)
        for kind, tokens, days in receipts:
            record(engine, kind, shown=tokens, age=days * DAY)
    entries = database.entries(engine)
    assert len(entries) <= 2 * 5 + 3 + 4
    assert sum(each.calls for each in entries) == len(receipts)
    assert sum(each.shown for each in entries) == sum(tokens for _, tokens, _ in receipts)


def test_old_days_expire_and_a_purge_takes_the_rest(engine):
    record(engine, baseline=5, age=800 * DAY)
    record(engine, baseline=7)
    engine.maintain(force=True)
    assert engine.call("stats").data["saved_tokens"] == 7
    engine.call("purge", {"scope": "history", "confirm": True})
    assert engine.call("gain").text.startswith("Nothing to count")


def test_a_result_that_passed_is_listed_under_no_profile(engine):
    engine.reduce("short", command="echo")
    assert "(passed)" in engine.call("stats", {"recent": 1}).text


def test_the_dollar_figure_follows_the_price_in_the_settings(engine, monkeypatch):
    monkeypatch.setenv("CAPSULE_ACCOUNTS_USD_PER_MILLION", "10")
    record(engine, baseline=250_000)
    assert "Worth $2.50" in engine.call("gain").text


def test_a_loss_that_rounds_to_nothing_has_no_minus_sign(engine):
    record(engine, baseline=7_000, shown=7_001)
    result = engine.call("gain")
    assert "Worth $0.00" in result.text and ", 0.0% of" in result.text
    assert str(result.data["estimated_usd"]) == "0.0"


def test_the_accounts_have_a_switch(engine, monkeypatch):
    monkeypatch.setenv("CAPSULE_ACCOUNTS_RECORD", "0")
    record(engine, baseline=7)
    assert database.entries(engine) == []


def test_concurrent_writers_lose_no_entry(engine):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: record(engine, baseline=1), range(300)))
    assert engine.call("stats").data["saved_tokens"] == 300


def test_a_rule_that_quotes_a_secret_is_redacted(engine):
    record(engine, capsule_id="cap_1", gaps=(Gap(1, 9, "like PASSWORD=FAKE-654321"),))
    (gap,) = database.latest_view("cap_1", engine)[1]
    assert gap.rule.startswith("like") and "FAKE" not in gap.rule


def test_damaged_accounts_cost_no_view_and_can_be_repaired(engine):
    engine.state.write("accounts.sqlite", b"rubbish" * 1000)
    assert engine.reduce("line\n" * 900, max_chars=200).shortened
    with pytest.raises(StoreError, match="doctor --repair"):
        engine.call("gain")
    assert database.AREA.check(engine, False)[0].fix
    assert not database.AREA.check(engine, True)[0].fix
    assert engine.call("stats").data["results"] == 0
    engine.call("purge", {"scope": "all", "confirm": True})
    assert not list(engine.state.path.glob("accounts*"))


def test_only_a_terminal_gets_the_chart(engine, capsule):
    record(engine, baseline=100, cwd="/a\x1b[2Jb")
    assert "█" in at_terminal("gain")[1]
    assert not {"█", "\x1b"} & set(capsule("gain").stdout)


def test_losses_grow_to_the_left_of_one_axis(monkeypatch):
    monkeypatch.setenv("COLUMNS", "22")
    lines = bar_chart("Title", {"a": 200, "b": -100, "c": 0}, colour=False).split("\n")
    assert lines == ["Title", "a  200     │███████", "b -100 ████│", "c    0     │"]
