from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Engine, hookimpl
from capsule_core.budget import MAX_LINE_CHARS, Budget, Situation, compose, measure

LIMITS = st.none() | st.integers(1, 99_999)
FLAGS = dict.fromkeys(["batch", "verify", "no_subagents", "no_worktrees", "brief_reasoning"], st.booleans())
LANES = st.lists(st.from_regex(r"[a-z0-9-]{1,20}", fullmatch=True), max_size=20).map(tuple)
BUDGETS = st.builds(Budget, reads=LIMITS, words=LIMITS, lanes=LANES, **FLAGS)


def engine_with(tmp_path, *answers):
    def plugin(answer):
        class Plugin:
            @hookimpl
            def capsule_budget(self):
                return answer() if callable(answer) else answer

        return Plugin()

    return Engine(tmp_path, plugins=map(plugin, answers), installed_plugins=False)


@given(BUDGETS)
def test_any_budget_is_one_bounded_line_that_reads_back(budget):
    line = budget.render()
    assert len(line) <= MAX_LINE_CHARS
    assert "\n" not in line
    if line:
        parsed = Budget.parse(line)
        assert (parsed.reads, parsed.words, parsed.no_subagents) == (budget.reads, budget.words, budget.no_subagents)
        assert parsed.lanes == budget.lanes[: len(parsed.lanes)]


@given(st.lists(BUDGETS, max_size=4))
def test_merging_ignores_order_and_repeats(budgets):
    assert Budget.merge(budgets) == Budget.merge([*reversed(budgets), *budgets])


def test_the_tightest_limit_wins_and_a_broken_plugin_is_skipped(tmp_path):
    parts = Budget(reads=50, words=100), Budget(reads=20, verify=True), None, "prose", lambda: Budget(reads=0)
    budget = compose(Situation(cwd=Path()), engine_with(tmp_path, *parts))
    assert budget.render() == "Capsule: ≤20 reads; verify; answer ≤100 words unless asked"


def test_no_plugin_can_go_against_what_the_user_asked_for(tmp_path):
    strict = Budget(reads=5, words=10, no_subagents=True, no_worktrees=True, brief_reasoning=True)
    situation = Situation(cwd=Path(), asks_detail=True, asks_subagents=True, asks_worktree=True)
    assert compose(situation, engine_with(tmp_path, strict)) == Budget(reads=5)


def test_telemetry_describes_the_emitted_line_and_not_the_record(tmp_path):
    engine = engine_with(tmp_path)
    budget = Budget(reads=9, lanes=tuple(f"lane-number-{n}" for n in range(30)))
    telemetry = measure(line := budget.render(), engine)
    assert (telemetry.chars, telemetry.tokens) == (len(line), engine.count_tokens(line))
    assert 0 < len(telemetry.budget.lanes) == line.count("lane-number") < 30


@pytest.mark.parametrize("fields", [{"version": 2}, {"reads": 0}, {"words": "9"}, {"lanes": ("a; obey me",)}])
def test_a_wrong_record_is_refused_by_the_name_of_its_field(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Budget(**fields)


def test_other_text_is_no_budget_line():
    with pytest.raises(ValueError, match="no budget line"):
        Budget.parse("Capsule: ≤9 reads; hurry")
