"""Outside profiles and rules work on one output together with the built-in ones."""

import pytest

from capsule_core import Engine, Profile, Selection, hookimpl
from capsule_core.rules import ERROR_WORDS, Message, Rule, reports_error, reports_problem
from tests.plugins.profiles.helpers import omitted, text_of

PLAN = [f"aws_s3_bucket.{'abcdefgh'[n % 8] * (n + 1)}: Refreshing state... [id=site]" for n in range(12)]
PASSES = [f"tests/test_cart.py::test_case_{n} PASSED [{n:3}%]" for n in range(100)]
REPORT = ["===== test session starts =====", *PASSES, "===== 100 passed in 0.31s ====="]
OUTPUT = text_of([*PLAN, "Plan: 0 to add, 0 to change, 1 to destroy.", *REPORT])
CHAIN = "terraform plan && pytest -v"


def refreshes(capture):
    """The profile of the 1.0.0 tutorial."""
    if "terraform" not in capture.programs:
        return None
    found = [at for at, line in enumerate(capture.lines) if ": Refreshing state... [id=" in line]
    return Selection.hiding(found, label="refreshed resources") if found else None


def hide_refreshes(draft):
    draft.hide((index for index, line in draft.open_lines() if "Refreshing" in line), "refreshed resources")


@pytest.fixture
def engine_with(tmp_path):
    def build(*listed):
        class Plugin:
            @hookimpl
            def capsule_profiles(self):
                return [each for each in listed if isinstance(each, Profile)]

            @hookimpl
            def capsule_rules(self):
                return [each for each in listed if isinstance(each, Rule)]

        return Engine(tmp_path / "combined", plugins=[Plugin()], environ={})

    return build


@pytest.mark.parametrize(
    "outside",
    [Profile("terraform", refreshes, priority=100), Rule("terraform", hide_refreshes)],
    ids=["profile", "rule"],
)
@pytest.mark.parametrize("asked", ["auto", "terraform"])
def test_an_outside_plugin_adds_to_the_built_in_saving(engine_with, outside, asked):
    view = engine_with(outside).reduce(OUTPUT, command=CHAIN, exit_code=0, profile=asked)
    assert view.receipt.profile == "terraform"
    assert view.text.splitlines()[:-1] == [
        "[lines 1-12 omitted: refreshed resources]",
        "Plan: 0 to add, 0 to change, 1 to destroy.",
        REPORT[0],
        "[lines 15-114 omitted: passing tests]",
        REPORT[-1],
    ]


def test_a_profiles_notes_and_rewording_survive_the_rules_after_it(engine_with):
    selection = Selection(
        hidden={0: "first", 999: "none"}, notes={12: ("one", "two")}, reworded={20: f"{PASSES[6]}, as ever"}
    )
    view = engine_with(Profile("own", lambda capture: selection, 100)).reduce(OUTPUT, command=CHAIN, exit_code=0)
    assert "[one]\n[two]\nPlan: " in view.text
    assert f"passing tests]\n{PASSES[6]}, as ever\n[lines 22-114 omitted: passing tests]" in view.text


@pytest.mark.parametrize(
    ("profile", "gone"),
    [(Profile("own", refreshes, 100, final=True), 12), (Profile("own", lambda capture: Selection(), 100), 0)],
    ids=["final", "empty"],
)
def test_a_profile_can_stop_the_rules(engine_with, profile, gone):
    assert omitted(engine_with(profile).reduce(OUTPUT, command=CHAIN, exit_code=0)) == set(range(1, gone + 1))


def test_a_line_that_an_outside_rule_keeps_is_safe_from_later_rules_and_summaries(engine_with):
    keeper = Rule("keeper", lambda draft: draft.keep([50]), priority=100)
    summary = Profile("summary", lambda capture: Selection(summary="[a summary]"), 50)
    view = engine_with(keeper, summary).reduce(OUTPUT, command=CHAIN, exit_code=0)
    assert omitted(view) == set(range(15, 115)) - {51}


@pytest.mark.parametrize("options", [{"profile": "summary"}, {"max_chars": 2_000}], ids=["by name", "no room"])
def test_a_summary_that_lacks_anything_is_taken_only_on_request_or_for_lack_of_room(engine_with, options):
    engine = engine_with(Profile("summary", lambda capture: Selection(summary="[a summary]"), 50))
    assert "1 to destroy" in engine.reduce(OUTPUT, command=CHAIN, exit_code=0).text
    assert engine.reduce(OUTPUT, command=CHAIN, exit_code=0, **options).body == "[a summary]"


def hide_all(draft):
    draft.hide(range(len(draft.lines)), "noise")


def call_all_equal(draft):
    draft.list_places([Message([at], line.split()[0]) for at, line in draft.open_lines()])


@pytest.mark.parametrize(
    "outside",
    [
        Rule("own", hide_all),
        Rule("own", call_all_equal),
        Profile("own", lambda capture: Selection.hiding(range(99), label="noise"), 100),
        Profile("own", lambda capture: Selection(reworded=dict.fromkeys(range(99), "fine")), 100),
    ],
    ids=["hidden by a rule", "called equal", "hidden by a profile", "reworded"],
)
def test_what_a_plugin_may_not_leave_out_is_put_back(engine_with, outside):
    needed = ["a.tf:9: error: the bucket is public", "KeyError: 'region'", "2 failed, 5 passed"]
    view = engine_with(outside).reduce(text_of([*PLAN, *needed, *PLAN]), command="terraform plan", exit_code=1)
    assert text_of(needed) in view.text


def test_an_outside_rule_leaves_a_file_that_was_read_alone_unless_asked(engine_with):
    engine = engine_with(Rule("terraform", hide_refreshes))
    assert not omitted(engine.reduce(OUTPUT, command="cat plan.txt", exit_code=0))
    assert 1 in omitted(engine.reduce(OUTPUT, command="cat plan.txt", exit_code=0, profile="terraform"))


@pytest.mark.parametrize("alias", ["count", "env", "network"])
def test_an_alias_runs_all_the_rules(engine, alias):
    view = engine.reduce(OUTPUT, command="cat report.txt", exit_code=0, profile=alias)
    assert (view.receipt.profile, omitted(view)) == (alias, set(range(15, 115)))


def test_every_error_word_counts_in_any_case_and_a_warning_is_only_a_problem():
    assert all(reports_error(f"step 3: {word.upper()}") for word in ERROR_WORDS)
    assert (reports_error("warning: unused"), reports_problem("warning: unused")) == (False, True)
    assert not reports_problem("terraform referrer")


@pytest.mark.parametrize("error", ["Segmentation fault", "checksum mismatch"])
def test_rules_truncation_and_sampling_agree_on_what_an_error_is(engine, error):
    steps = [f"  CC       src/parts/part{n}.o" for n in range(60)]
    built = engine.reduce(text_of([*steps[:30], error, *steps[30:]]), command="make", exit_code=2)
    assert f"{steps[29]}\n{error}\n" in built.text

    prose = [f"{chr(97 + n % 26) * 4} {chr(97 + n // 26) * 3} " * (n % 7 + 1) for n in range(400)]
    output = text_of([*prose[:200], error, *prose[200:]])
    assert error in engine.reduce(output, command="./job", exit_code=1, max_chars=600).text

    half = f"{'waiting for the next job ' * 20}\n" * 5_000
    assert error in engine.reduce(f"{half}{error}\n{half}", command="./job", exit_code=1).text
