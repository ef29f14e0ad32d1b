from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Engine, hookimpl
from capsule_core.budget import Budget, Situation, compose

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
def test_any_budget_is_one_bounded_line_that_holds_its_limits_and_first_lanes(budget):
    line = budget.render()
    assert len(line) <= 205
    assert "\n" not in line
    assert (f"≤{budget.reads} reads" in line) == bool(budget.reads)
    assert (f"≤{budget.words} words" in line) == bool(budget.words)
    shown, _, lanes = line.partition("integrations: ")
    assert ("subagents" in shown, "worktrees" in shown) == (budget.no_subagents, budget.no_worktrees)
    assert ", ".join(budget.lanes).startswith(lanes) and bool(lanes) == bool(budget.lanes)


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


@pytest.mark.parametrize("fields", [{"version": 2}, {"reads": 0}, {"words": "9"}, {"lanes": ("a; obey me",)}])
def test_a_wrong_record_is_refused_by_the_name_of_its_field(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Budget(**fields)
