"""Logs and other repetitive output."""

import json
import random

import pytest

from tests.plugins.profiles.helpers import omitted, text_of

USERS = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "pine", "rowan", "teak", "willow", "yew"]


def routine(count=600):
    chance = random.Random(1)
    messages = (
        lambda n: f'"GET /items/{n} HTTP/1.1" 200 took {chance.randint(3, 80)}ms',
        lambda n: f"user {chance.choice(USERS)} logged in from 10.0.0.{n % 250}",
        lambda n: f"job {chance.getrandbits(64):016x} finished",
    )
    return [f"2026-03-02 10:{n // 60:02}:{n % 60:02} INFO {chance.choice(messages)(n)}" for n in range(count)]


@pytest.mark.parametrize(
    "rare",
    [
        'INFO "GET /items/7 HTTP/1.1" 502 took 12ms',
        'INFO "GET /items/7 HTTP/1.1" 200 took 9120ms',
        'INFO "GET /admin/export HTTP/1.1" 200 took 12ms',
        "WARN user oak logged in from 10.0.0.7",
        "INFO job 0123456789abcdef vanished",
        "INFO cache disabled",
    ],
)
def test_a_log_keeps_the_line_with_a_rare_status_number_path_level_or_wording(engine, rare):
    lines = routine()
    lines.insert(333, f"2026-03-02 10:05:33 {rare}")
    view = engine.reduce(text_of(lines), command="tail -n 900 logs/app.log", exit_code=0)
    assert view.receipt.profile == "log"
    assert lines[333] in view.text
    assert len(view.text.splitlines()) < 30


def test_a_log_file_is_read_whole_unless_it_is_large_and_named_as_a_log(engine):
    assert not omitted(engine.reduce(text_of(routine(80)), command="cat app.log", exit_code=0))
    assert not omitted(engine.reduce(text_of(routine()), command="cat app.log main.py", exit_code=0))
    assert omitted(engine.reduce(text_of(routine()), command="cat APP.LOG.1", exit_code=0))


def test_a_trace_that_recurs_in_a_log_is_shown_once_and_each_message_stays(engine):
    frames = ["Traceback (most recent call last):", '  File "app.py", line 9, in order', "    save(order)"]
    frames += ['  File "store.py", line 4, in save', "    rows[order.key]"]
    lines = routine()
    for place, key in ((400, "gold"), (100, "tin")):
        lines[place:place] = [*frames, f"KeyError: '{key}'"]
    view = engine.reduce(text_of(lines), command="./serve", exit_code=0)
    assert view.text.count('File "store.py"') == 1
    assert "KeyError: 'gold'" in view.text
    assert "KeyError: 'tin'" in view.text


def test_a_few_errors_of_one_shape_all_stay_and_a_flood_is_counted(engine):
    def errors(count):
        return [f"2026-03-02 11:00:00 ERROR cannot read row {n * 7}." for n in range(count)]

    few = engine.reduce(text_of([*routine(), *errors(15)]), command="./import", exit_code=1)
    assert all(line in few.text for line in errors(15))
    flood = engine.reduce(text_of([*routine(), *errors(300)]), command="./import", exit_code=1)
    assert "[300 such lines in all]" in flood.text
    assert flood.text.count("cannot read") == 6


def test_a_count_taken_from_a_sample_of_a_giant_log_says_so(engine):
    flood = text_of(f"2026-03-02 11:00:00 ERROR cannot read row {n}" for n in range(100_000))
    view = engine.reduce(flood, command="./import", exit_code=1)
    assert "such lines in all]" in view.text
    assert "[the counts above cover only a sample of this output]" in view.text


def test_a_structured_log_keeps_its_rare_records_verbatim(engine):
    records = [{"level": "info", "msg": "request done", "order": f"o-{n}", "user": USERS[n % 13]} for n in range(300)]
    records[131] |= {"level": "error", "msg": "the gateway said no"}
    view = engine.reduce(text_of(map(json.dumps, records)), command="./serve", exit_code=0)
    assert json.dumps(records[131]) in view.text
    assert len(omitted(view)) > 280


def test_the_step_at_which_a_series_turns_is_shown(engine):
    steps = [f"step {n} loss={'nan' if n >= 310 else round(2 / (n + 1), 4)}" for n in range(400)]
    view = engine.reduce(text_of(steps), command="python train.py", exit_code=0)
    assert "step 309 loss=0.0065\nstep 310 loss=nan\n" in view.text
    assert len(omitted(view)) > 380


def test_a_line_for_each_file_is_omitted_but_a_list_of_results_is_not(engine):
    def lines(verb):
        return text_of(f"  {verb}: pack/{first}/{second}.txt" for first in USERS for second in USERS)

    assert len(omitted(engine.reduce(lines("inflating"), command="unzip pack.zip", exit_code=0))) > 160
    assert not omitted(engine.reduce(lines("modified"), command="./status", exit_code=0))


@pytest.mark.parametrize(
    ("command", "is_omitted"),
    [
        ("tar czvf out.tgz pack", True),
        ("rsync -av pack out", True),
        ("tar -tf out.tgz", False),
        ("rsync -avn a b", False),
    ],
)
def test_paths_are_progress_while_files_are_copied_and_an_answer_when_they_are_listed(engine, command, is_omitted):
    paths = text_of(f"pack/of/{first}/{second}.txt" for first in USERS for second in USERS)
    assert bool(omitted(engine.reduce(paths, command=command, exit_code=0))) == is_omitted


def test_lines_that_differ_in_a_name_give_way_to_the_names_but_measurements_stay(engine):
    names = [f"{first}_{second}" for first in USERS for second in USERS]
    lines = [f"[{n}/169] {name} agrees with its copy ({n % 9} ms)" for n, name in enumerate(names, 1)]
    lines[80] = "[81/169] the_odd_one differs from its copy (3 ms)"
    view = engine.reduce(text_of(lines), command="./compare", exit_code=0)
    assert len(omitted(view)) > 150
    assert lines[80] in view.text
    assert [name for name in names if name not in view.text] == [names[80]]
    sizes = text_of(f"{name} differs from its copy in {n * 7 % 90} places" for n, name in enumerate(names))
    assert not omitted(engine.reduce(sizes, command="./compare", exit_code=0))


def test_a_passage_that_is_printed_again_keeps_its_first_line(engine):
    passage = ["The settings file has an old format.", *(f"Advice about {user} trees, at length." for user in USERS)]
    view = engine.reduce(text_of([*passage, "one", *passage, "two", *passage]), command="./build", exit_code=1)
    again = f"{passage[0]}\n[lines 17-29 omitted: continues as above]\ntwo\n"
    assert view.text.startswith(text_of([*passage, "one"]) + again)


def test_prose_and_bare_numbers_are_left_alone(engine):
    chance = random.Random(2)
    prose = text_of(" ".join(chance.choices(USERS, k=9)) for _ in range(400))
    numbers = text_of(f"{chance.random()} {chance.random()}" for _ in range(400))
    assert not engine.reduce(prose, command="./write", exit_code=0).shortened
    assert not engine.reduce(numbers, command="./measure", exit_code=0).shortened


def test_a_patch_in_a_programs_output_is_never_omitted(engine):
    patch = ["--- a/steps", "+++ b/steps", "@@ -0,0 +1,100 @@", *(f"+step {n} ok" for n in range(100))]
    view = engine.reduce(text_of([*routine(), *patch]), command="./format --diff", exit_code=1)
    assert omitted(view)
    assert text_of(patch) in view.text
