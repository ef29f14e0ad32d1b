"""Reports of several lines from programs that no profile knows."""

from hypothesis import given
from hypothesis import strategies as st

from capsule_core.rules import Draft
from capsule_plugins.profiles.logs import records
from tests.plugins.profiles.helpers import capture_of, omitted, text_of

MESSAGES = [
    "the handle is never closed",
    "expected 3, got 4",
    "expected 3, got 5",
    "no rate for 'uk'",
    "no rate for 'de'",
]


def reports(messages):
    return text_of(
        f"Finding in check_{'xyz' * (n % 4)}\n  {message}\n  see shop.cfg:{n}\n  {n} | value = {n * 7}\n"
        for n, message in enumerate(messages, 1)
    )


def test_the_first_report_of_a_sort_stands_for_the_others_which_keep_their_places(engine):
    messages = [MESSAGES[0]] * 20
    messages[12] = "the password is in the file"
    view = engine.reduce(reports(messages), command="./audit", exit_code=1)
    assert view.text.count(MESSAGES[0]) == 2
    assert "the password is in the file\n  see shop.cfg:13\n  13 | value = 91\n" in view.text
    assert "at shop.cfg:2,3,4,5,6,7,8,9,10,11,12,14,15,16,17,18,19]" in view.text


@given(st.lists(st.sampled_from(MESSAGES), min_size=8, max_size=40))
def test_each_distinct_message_stays_with_its_first_place(messages):
    text = reports(messages)
    draft = Draft(capture_of(text))
    records.apply(draft)
    shown = text_of(line for _, line in draft.open_lines())
    assert all(f"{message}\n  see shop.cfg:{messages.index(message) + 1}\n" in shown for message in messages)


def test_blocks_of_results_and_of_changed_source_stay(engine):
    results = text_of(f"Region region_{n}\n  population {n * 991}\n  area {n * 13}\n" for n in range(20))
    changes = text_of(f"Change at shop.rs:{n}\n-let price_{n}=total;\n+let price_{n} = total;\n" for n in range(12))
    assert not omitted(engine.reduce(results, command="./census", exit_code=0))
    assert not omitted(engine.reduce(changes, command="./format", exit_code=0))


def test_the_frames_of_a_trace_are_not_reports(engine):
    frames = [f'  File "layer_{n}.py", line {n}, in call\n    return self.inner(request)' for n in range(1, 21)]
    assert not omitted(engine.reduce(text_of([*frames, "KeyError: 1"]), command="./serve", exit_code=1))
