"""The accounts in money: live conversations, the replay and the audit. Prices are worked out by hand."""

import json
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Caller, Reader, View
from capsule_core.events import Prompt, Stop
from capsule_core.history import Prices
from capsule_core.logs import Request
from capsule_core.plugin import Receipt, StoreError
from capsule_plugins.kit.hosts import person
from capsule_plugins.kit.hosts.host import STANDING_TOKENS
from capsule_plugins.kit.hosts.meter import token_scale
from capsule_plugins.usage import bills
from capsule_plugins.usage.comparison import Comparison
from capsule_plugins.usage.conversation import Conversation
from tests.cli.support import at_terminal
from tests.plugins.hosts import log_rows as rows

READ, WRITE, OUTPUT = 0.1, 1.25, 5
NOISE = "".join(f"step {number} ok\n" for number in range(900))
ID = "cap_0123456789abcdef"


@pytest.fixture(autouse=True)
def a_dollar_a_token(monkeypatch):
    prices = {"CACHE_READ": READ, "CACHE_WRITE": WRITE, "OUTPUT": OUTPUT}
    for name, price in prices.items():
        monkeypatch.setenv(f"CAPSULE_PRICES_{name}", str(price))
    monkeypatch.setenv("CAPSULE_ACCOUNTS_USD_PER_MILLION", "1000000")


class Talk:
    """Writes a log in Claude Code's format, a second a row, and tells the engine what a host would."""

    def __init__(self, engine, folder, name="s"):
        self.engine, self.reader, self.time, self.count = engine, Reader(name), time.time(), 0
        self.log = Path.home() / f".claude/projects/w/{name}.jsonl"
        self.where = {"host": "claude", "reader": self.reader, "cwd": folder, "log": self.log}

    def add(self, *new, after=1):
        self.time += after
        rows.append(self.log, *({**row, "timestamp": rows.stamp(self.time)} for row in new))

    def request(self, tokens, cached=0, *blocks, after=1):
        self.count += 1
        self.add(rows.claude_reply(f"m{self.count}", *blocks, tokens=tokens, cached=cached, model="any"), after=after)

    def call(self, tokens, cached, name, output, *, after=1, **arguments):
        self.request(tokens, cached, rows.claude_call(f"c{self.count}", name, **arguments), after=after)
        self.add(rows.claude_result(f"c{self.count - 1}", output))

    def receipt(self, kind, baseline, shown, *, named=True, **fields):
        self.time += 1
        reader = self.engine.state.fingerprint(*self.reader) if named else ""
        sizes = {"baseline_tokens": baseline, "shown_tokens": shown}
        receipt = Receipt(kind=kind, time=self.time, reader=reader, host="claude", capsule_id=ID, **sizes, **fields)
        self.engine.record(View(original=b"", receipt=receipt))

    def bill(self):
        self.engine.notify(Stop(**self.where))
        return self.engine.call("gain").data["bill"]


@pytest.fixture
def talk(engine, workspace):
    return Talk(engine, workspace)


def test_a_view_saves_one_write_and_then_a_read_in_every_request(talk):
    talk.request(10_000)
    talk.receipt("view", 5_000, 1_000)
    talk.request(11_000, 10_000)
    talk.bill()
    talk.request(11_500, 11_000)
    talk.request(12_000, 11_500)
    bill = talk.bill()
    assert sum(bill["with_usd"].values()) == pytest.approx(12_000 * WRITE + 32_500 * READ + 40 * OUTPUT)
    overhead = STANDING_TOKENS * (WRITE + 3 * READ)
    assert bill["saved_usd"] == pytest.approx(4_000 * (WRITE + 2 * READ) - overhead, rel=0.01)
    assert talk.bill() == bill and bill["requests"] == 4
    talk.log.unlink()
    assert talk.engine.call("gain").text.startswith(f"Saved {bill['share']:.1%} of the bill")


def test_an_idle_miss_writes_the_saving_again_and_a_summary_ends_it(talk):
    talk.request(10_000)
    talk.receipt("view", 5_000, 1_000)
    talk.request(11_000, 10_000)
    talk.request(11_000, after=4_000)
    bill = talk.bill()
    assert bill["with_usd"]["idle misses"] == 11_000 * WRITE
    assert bill["without_usd"]["idle misses"] == (15_000 - STANDING_TOKENS) * WRITE
    talk.add(rows.compaction_row("claude"))
    talk.request(10_500, 10_000)
    summarised = talk.bill()["saved_usd"]
    talk.request(10_500, 10_500)
    assert talk.bill()["saved_usd"] == pytest.approx(summarised - STANDING_TOKENS * READ)


def test_an_expansion_from_the_shell_costs_its_request_and_can_make_a_loss(talk):
    talk.request(50_000)
    talk.receipt("view", 2_000, 1_000)
    talk.request(51_000, 50_000)
    talk.receipt("expansion", 0, 2_000, named=False)
    talk.request(53_000, 51_000)
    bill = talk.bill()
    assert (bill["with_usd"]["look-ups"], bill["without_usd"]["look-ups"]) == (50_000 * READ + 10 * OUTPUT, 0)
    assert bill["saved_usd"] < -5_000 and "Saved -" in talk.engine.call("gain").text


def test_a_fold_costs_a_rewrite_then_pays_and_its_repeated_rows_count_once(talk):
    talk.request(10_000)
    talk.request(110_000, 10_000)
    talk.receipt("fold", 110_000, 30_000, profile="pays")
    talk.add(rows.compaction_row("claude"))
    before = talk.bill()
    talk.add(rows.claude_reply("m2", tokens=100_000))
    talk.request(30_000, 10_000)
    bill = talk.bill()
    assert (bill["requests"], bill["folds"], bill["with_usd"]["summaries"]) == (3, 1, 0)
    assert bill["with_usd"]["folds"] == 20_000 * WRITE
    cost = 20_000 * WRITE + 10_000 * READ - 110_000 * READ
    assert before["saved_usd"] - bill["saved_usd"] == pytest.approx(cost, rel=0.01)
    talk.request(30_000, 30_000)
    assert talk.bill()["saved_usd"] - bill["saved_usd"] == pytest.approx(80_000 * READ, rel=0.01)
    assert talk.engine.call("insight", {"deep": True}).data["records"]["requests"] == 4


@pytest.mark.parametrize(("host", "is_summarised"), [("claude", True), ("codex", False)])
def test_a_fold_replaces_a_summary_only_where_the_host_had_one_due(talk, host, is_summarised):
    talk.where["host"] = host
    talk.add(*rows.request_rows(host, 1, 100_000))
    talk.receipt("fold", 100_000, 30_000, profile="compaction")
    talk.add(rows.compaction_row(host), *rows.request_rows(host, 2, 30_000))
    bill = talk.bill()
    assert (bill["without_usd"]["summaries"] > 0, bill["with_usd"]["summaries"]) == (is_summarised, 0)


@given(st.lists(st.tuples(st.integers(1, 150_000), st.floats(0, 1), st.integers(-500, 9_000), st.booleans())))
def test_a_bill_is_the_same_wherever_its_conversation_is_put_away_and_taken_up(steps):
    whole, parted, parts = Conversation(), Conversation(), []
    for number, (tokens, share, saved, is_put_away) in enumerate(steps):
        for each in (whole, parted):
            each.change("view" if saved > 0 else "expansion", saved, "")
            each.add(Request(number * 200, tokens, int(tokens * share)), Prices(READ, WRITE, OUTPUT, 300))
        if is_put_away:
            parts.append(parted.take_bills())
            parted = Conversation.from_json(parted.as_json())
    total, expected = Comparison.sum_of([*parts, parted.take_bills()]), whole.take_bills()
    assert total.paid == pytest.approx(expected.paid, abs=1e-6)
    assert total.without == pytest.approx(expected.without, abs=1e-6)
    cached = sum(int(tokens * share) for tokens, share, *_ in steps)
    recorded = READ * cached + WRITE * (sum(tokens for tokens, *_ in steps) - cached)
    assert sum(total.paid.values()) == pytest.approx(recorded)


def test_no_saving_is_claimed_past_the_size_at_which_the_host_would_have_compacted(talk):
    talk.request(10_000)
    talk.receipt("view", 400_000, 0)
    talk.request(10_000, 10_000)
    bill = talk.bill()
    assert bill["without_usd"]["summaries"] > 0 and bill["saved_usd"] < 400_000 * READ


def test_requests_from_before_capsule_joined_a_conversation_are_left_out(talk):
    talk.request(90_000, after=-100)
    talk.engine.notify(Prompt(**talk.where, text="Go on."))
    talk.request(91_000, 90_000, after=200)
    assert talk.bill()["requests"] == 1


def test_a_request_is_priced_by_the_model_that_the_start_of_its_turn_named(talk, monkeypatch):
    monkeypatch.delenv("CAPSULE_PRICES_CACHE_READ")
    talk.where["host"] = "codex"
    talk.add(rows.codex("turn_context", model="gpt-6.1-sol"))
    for number in (1, 2):
        talk.bill()
        talk.add(*rows.codex_counters(number, 10_000, cached=10_000))
    assert talk.bill()["with_usd"]["cache reads"] == 20_000 * 0.05


def test_the_status_line_and_the_command_tell_of_their_own_conversation(talk, engine, workspace, monkeypatch):
    other = Talk(engine, workspace, "other")
    other.request(1_000, after=-4_000)
    talk.request(10_000)
    talk.receipt("view", 5_000, 1_000, profile="pytest")
    talk.request(11_000, 10_000)
    share = (talk.bill(), other.bill())[0]["share"]
    assert person.status_line(engine, "s", workspace).startswith(f"Capsule saved {share:.0%} ($4,")
    assert "cache warm until" in person.status_line(engine, "s", workspace)
    assert person.status_line(engine, "s", workspace, time.time() - 1).endswith("cache cold")
    assert person.status_line(engine, "other", workspace).endswith("cache cold")
    assert ID in person.command("", engine, "s", workspace) and ID not in person.command("", engine, "other", workspace)
    assert "`off`" in person.command("of", engine, "s", workspace) and engine.enabled
    person.command(" OFF ", engine, "s", workspace)
    assert not engine.enabled and person.status_line(engine, "s", workspace) == "Capsule is off."
    monkeypatch.setenv("CAPSULE_HOSTS_STATUS_LINE", "0")
    assert person.status_line(engine, "s", workspace) == ""


def test_a_model_reaches_and_purges_only_its_own_projects_bills(talk, engine, workspace, tmp_path):
    talk.request(10_000)
    talk.bill()
    stranger = Caller(cwd=tmp_path, project=tmp_path / "elsewhere")
    assert "requests" not in engine.call("saving", {"session": "s"}, caller=stranger).data
    assert engine.call("gain", caller=stranger).data["bill"]["requests"] == 0
    assert not bills.AREA.purge_project(engine.within(stranger.project))
    assert bills.AREA.purge_project(engine.within(workspace)) and not engine.call("gain").data["bill"]["requests"]


def test_damaged_bills_are_named_and_can_be_repaired(engine):
    engine.state.write("bills.sqlite", b"rubbish" * 1000)
    with pytest.raises(StoreError, match="doctor --repair"):
        engine.call("gain")
    assert not bills.AREA.check(engine, True)[0].fix and engine.call("gain").data["bill"]["requests"] == 0


def test_last_names_the_latest_view_of_this_project(engine, capsule, workspace, tmp_path):
    assert "no view yet" in capsule("expand", "last").stderr and "no view yet" in capsule("explain", "last").stderr
    engine.reduce("first\n" + NOISE, command="make", cwd=workspace, max_chars=300)
    view = engine.reduce(NOISE, command="make", cwd=workspace, max_chars=300)
    engine.reduce("theirs\n" + NOISE, command="make", cwd=tmp_path, max_chars=300)
    assert capsule("expand", "last", "--raw").stdout == NOISE
    assert capsule("expand", "LAST", "--end-line", "1").stdout.strip().endswith("step 0 ok")
    assert capsule("explain", "last").stdout.startswith(view.capsule_id)


@pytest.mark.parametrize(
    ("model", "scale"), [("gpt-5.5", 1), ("claude-sonnet-4-5-20250929", 1.22), ("claude-opus-4-7", 1.58)]
)
def test_tokens_are_scaled_to_the_models_own(model, scale):
    assert token_scale(model) == scale


def long_talk(talk):
    """Forty results, a night's rest, and twenty requests more."""
    for number in range(60):
        size, output = 10_000 + 3_000 * number, "".join(f"{number} {line * 7919:x}\n" for line in range(500))
        cached = 0 if number in (0, 40) else size - 3_000
        talk.call(size, cached, "WebFetch", output, after=40_000 if number == 40 else 1, url=f"page-{number}")


def test_the_replay_folds_at_a_cold_cache_and_stores_nothing(talk, engine, monkeypatch):
    long_talk(talk)
    assert engine.call("gain", {"what_if": True}).data["bill"]["folds"] > 1
    monkeypatch.setenv("CAPSULE_HISTORY_PAYING_FOLDS", "0")
    bill = engine.call("gain", {"what_if": True}).data["bill"]
    assert bill["folds"] == 1 and bill["with_usd"]["look-ups"] > 0 and 0.2 < bill["share"] < 0.5
    assert engine.store.usage().entries == 0 and not engine.call("gain").data["bill"]["requests"]
    audit = engine.call("insight", {"deep": True}).data
    assert audit["bill"]["parts_usd"] == pytest.approx(bill["without_usd"])
    assert audit["advice"][0]["usd"] == pytest.approx(bill["saved_usd"], rel=0.3)
    assert engine.call("gain", {"what_if": True, "fold": True}).data["bill"]["folds"] > 1
    monkeypatch.setenv("CAPSULE_HISTORY_FOLD", "0")
    assert engine.call("gain", {"what_if": True}).data["bill"]["folds"] == 0


def test_a_log_that_already_holds_views_is_left_to_gain(talk, engine):
    talk.call(10_000, 0, "Bash", f"ok\n[capsule expand {ID}]", command="make")
    result = engine.call("gain", {"what_if": True})
    assert "1 log in which Capsule already ran" in result.text and result.data["saved_tokens"] == 0


def cell(number, source, printed):
    """A cell and its request, as Codex logged them when it had no rows for a cell's steps."""
    parts = [{"text": "Script completed\nWall time 0.1 seconds\nOutput:\n"}, {"text": printed}]
    return [
        rows.codex_item("custom_tool_call", name="exec", call_id=str(number), input=source),
        rows.codex_item("custom_tool_call_output", call_id=str(number), output=parts),
        rows.codex_counters(number, 20_000, cached=20_000)[1],
    ]


@pytest.mark.parametrize(("use", "shortened"), [("text(r.output)", 1), ("text(r.output.split('\\n').sort())", 0)])
def test_an_older_codex_cell_is_shortened_if_it_only_prints(engine, use, shortened):
    source = f'const r = await tools.exec_command({{cmd:"./build"}}); {use}'
    rows.append(Path.home() / ".codex/sessions/rollout-1.jsonl", *cell(1, source, NOISE), *cell(2, "text(1)", "1"))
    data = engine.call("gain", {"what_if": True}).data
    assert (data["shortened"], data["saved_tokens"] > 0) == (shortened, bool(shortened))


def test_the_audit_prices_polls_and_ends_with_what_each_change_is_worth(engine):
    polls = [row for n in range(1, 7) for row in cell(n, "text(await tools.write_stdin({session_id: 4}))", "")]
    wait = [
        rows.codex_item("function_call", name="wait", call_id="w", arguments="{}"),
        rows.codex_item("function_call_output", call_id="w", output=""),
        rows.codex_counters(7, 20_000, cached=20_000)[1],
    ]
    rows.append(Path.home() / ".codex/sessions/rollout-1.jsonl", *polls, *cell(8, "", ""), *wait, *cell(9, "", ""))
    result, each = engine.call("insight", {"deep": True}), 20_000 * READ
    assert result.data["bill"]["parts_usd"]["polls"] == 7 * each
    # Of six polls in a row the first and the last stay.
    worth = {advice["change"].partition(":")[0]: advice["usd"] for advice in result.data["advice"]}
    assert worth == {"capsule install codex --wait": 4 * each, "capsule install codex": each}
    assert "$2,000.00  11.1%  capsule install codex:" in result.text.split("\n")[-1]


def test_the_audit_prices_a_look_up_apart(talk, engine):
    talk.call(10_000, 9_000, "Bash", NOISE, command=f"capsule expand {ID}")
    talk.call(20_000, 10_000, "Bash", "", command="make")
    assert engine.call("insight", {"deep": True}).data["bill"]["parts_usd"]["look-ups"] == 9_000 * READ + 10 * OUTPUT


def test_only_a_person_at_a_terminal_sees_the_heaviest_calls_by_name(talk, engine, capsule, workspace):
    talk.call(10_000, 0, "Bash", NOISE, command="PASSWORD=FAKE-654321 ./nightly\x1b[2J --all")
    shown = at_terminal("audit", "--output", "a.json")[1]
    assert "./nightly" in shown and "FAKE" not in shown and "\x1b[2J" not in shown
    unnamed = [capsule("audit").stdout, at_terminal("audit", "--json")[1], (workspace / "a.json").read_text()]
    assert "nightly" not in json.dumps([*unnamed, engine.call("insight", {"deep": True}).text])
