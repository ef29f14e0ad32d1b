"""Repetitive output: within the host's limit every line can be rebuilt, and beyond it the rest is counted."""

import json
import random
import re

import pytest

from capsule_core import HostLimits
from tests.plugins.profiles.helpers import capture_of, omitted, selection_of, text_of
from tests.plugins.profiles.test_recordings import CASES, recording

TREES = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "pine", "rowan", "teak", "willow", "yew"]
HOST = HostLimits("small", 4_000, lambda text: text[:4_000])


def routine(count, chance=None):
    chance = chance or random.Random(1)
    messages = (
        lambda n: f'"GET /items/{n} HTTP/1.1" 200 took {chance.randint(3, 80)}ms',
        lambda n: f"user {chance.choice(TREES)} logged in from 10.0.0.{n % 250}",
        lambda n: f"job {chance.getrandbits(64):016x} finished",
    )
    return [f"2026-03-02 10:{n // 60:02}:{n % 60:02} INFO {chance.choice(messages)(n)}" for n in range(count)]


def generated(chance):
    """A few stretches of the kinds of repetition that programs print."""
    number, count = chance.randrange, chance.randrange(5, 45)
    advice = [f"Advice about {tree} trees, which goes on at some length." for tree in TREES[:5]]
    stretches = [
        [f"case {n}: expected {3 * n} got {3 * n}" for n in range(count)],
        [f"{100 - n:03}% left of part-{n}" for n in range(count)],
        [f"worker w{number(4)} finished job {number(9_999)} in {number(900)}ms zone=eu" for _ in range(count)],
        [f"第{n}条记录导入成功，用时{40 + number(3)}毫秒" for n in range(count)],
        [line for n in range(count) for line in (f"-[ RECORD {n} ]---", f"total_cents | {number(10**5)}")],
        [line for n in range(count) for line in ("Mar 2 Import main", f"INFO: batch {n} loaded")],
        [line for tree in TREES[: count // 4] for line in (f"== {tree} {number(10**6)}", "", *advice)],
        [f"storefront-1  | {chance.choice(TREES)} {chance.choice(TREES)}" for _ in range(count)],
        ["waiting for the lock on the orders table", "still waiting"][: 1 + count % 2] * count,
        routine(count, chance),
    ]
    return [line for stretch in chance.sample(stretches, 4) for line in (*stretch, f"done with {number(10**6)}")]


def rebuilt(view):
    """Read a view as its markers say, with nothing else at hand."""
    lines, template, margin, in_margin = [], "", "", 0
    for line in view.body.split("\n") if view.shortened else view.text.splitlines():
        if match := re.fullmatch(r"\[lines (\d+)-(\d+) omitted: counting on in equal steps(?:, (\d) lines.*)?\]", line):
            size = int(match[3] or 1)
            for _ in range(int(match[1]), int(match[2]) + 1):
                lines.append(counted_on(lines[-2 * size], lines[-size]))
        elif match := re.fullmatch(r"\[lines \S+ omitted: the (?:(\d+) lines|line) above, (\d+) more times\]", line):
            lines += lines[-int(match[1] or 1) :] * int(match[2])
        elif match := re.fullmatch(r'\[same (\d+) lines as after (?:the first )?"(.*)"\]', line):
            start = next(at for at, each in enumerate(lines) if match[2] in each) + 1
            start = next(at for at in range(start, len(lines)) if lines[at])
            lines += lines[start : start + int(match[1])]
        elif match := re.fullmatch(r'\[in the next \d+ lines, bare values stand for "(.*)"\]', line):
            template = match[1].replace("\\n", "\n")
        elif match := re.fullmatch(r'\[the next (\d+) lines start with "(.*)"\]', line):
            in_margin, margin = int(match[1]), match[2]
        elif in_margin:
            lines.append(margin + line)
            in_margin -= 1
        elif template and re.fullmatch(r"[\da-f:.]+( [\da-f:.]+)*", line):
            lines += template.format(*line.split(" ")).split("\n")
        else:
            lines.append(line)
    return lines


def counted_on(one, other):
    earlier = iter(re.findall(r"\d+", one))

    def following(number):
        before = next(earlier)
        return str(2 * int(number[0]) - int(before)).zfill(len(before) if before[0] == "0" else 0)

    return re.sub(r"\d+", following, other)


def with_one_value_changed(lines, indexes, chance):
    at, value = chance.choice([(at, value) for at in indexes for value in re.finditer(r"[^\W_]+", lines[at])])
    other = str(int(value[0]) + chance.randint(1, 9)) if value[0].isdecimal() else value[0][:-1] + "ø"
    return [*lines[:at], lines[at][: value.start()] + other + lines[at][value.end() :], *lines[at + 1 :]]


def shown(engine, lines, command="make check"):
    view = engine.reduce(text_of(lines), command=command, exit_code=1, record=False)
    return view.text.replace(view.capsule_id or "\0", "")


def test_every_line_can_be_rebuilt_from_the_view(engine):
    markers = set()
    for seed in range(40):
        lines = generated(random.Random(seed))
        view = engine.reduce(text_of(lines), command="./job", exit_code=seed % 2)
        assert rebuilt(view) == lines, view.text
        markers.update(re.findall(r"equal steps|at a time|more times|lines as after|bare values|start with", view.text))
    assert len(markers) == 6


@pytest.mark.parametrize("seed", range(15))
def test_a_changed_value_changes_the_view_of_generated_output(engine, seed):
    chance = random.Random(seed)
    lines = generated(chance)
    before = shown(engine, lines)
    for _ in range(5):
        assert shown(engine, with_one_value_changed(lines, range(len(lines)), chance)) != before


@pytest.mark.parametrize("name", CASES)
def test_a_changed_value_outside_the_noise_changes_the_view_of_a_recording(engine, name):
    capture, chance = capture_of(recording(name), "make check"), random.Random(name)
    noise = selection_of(capture).hidden
    assert set(noise.values()) <= KNOWN_NOISE
    before, others = shown(engine, capture.lines), [at for at in range(len(capture.lines)) if at not in noise]
    for _ in range(5):
        assert shown(engine, with_one_value_changed(capture.lines, others, chance)) != before


KNOWN_NOISE = {
    *("passing tests", "progress", "packages that passed or have no tests", "build steps", "fetching and unpacking"),
    *("library frames", "library headers", "quoted source", "advice"),
}


@pytest.mark.parametrize("values", [range(300), random.Random(1).sample(range(1_000, 9_999), 300)], ids=["even", "any"])
def test_the_one_mismatch_among_many_checks_stands_as_it_was_printed(engine, values):
    lines = [f"the check of a row: expected {value} got {value + (at == 137)}" for at, value in enumerate(values)]
    view = engine.reduce(text_of(lines), command="./check", exit_code=0)
    assert lines[137] in view.text.splitlines()
    assert len(view.text) < len(text_of(lines)) / 2


def test_a_repeated_passage_names_the_record_that_it_repeats(engine):
    def settings(is_open):
        return [f"  The rule about {tree} access is {'off' if is_open else 'on'} for this bucket" for tree in TREES[:5]]

    lines = [line for at, tree in enumerate(TREES) for line in (f"== {tree}", *settings(at in (0, 8)))]
    text = engine.reduce(text_of(lines), command="./describe", exit_code=0).text
    assert '== oak\n[same 5 lines as after "== birch"]\n== pine\n[same 5 lines as after the first "ash"]\n' in text


@pytest.mark.parametrize(
    "command",
    [
        "cat steps.txt",
        "ssh -p 22 shop 'cd /srv && cat steps.txt'",
        "docker compose exec -u root web cat steps.txt",
        "kubectl exec -n shop web -c app -- sh -c 'cat steps.txt'",
    ],
)
def test_a_file_that_was_read_is_never_factored(engine, command):
    steps = text_of(f"step {n} ok" for n in range(400))
    assert not engine.reduce(steps, command=command, exit_code=0).shortened
    assert engine.reduce(steps, command=command.replace("cat steps.txt", "./steps"), exit_code=0).shortened


def test_a_patch_in_a_programs_output_is_never_factored(engine):
    steps = [f"step {n} ok" for n in range(100)]
    patch = ["--- a/steps", "+++ b/steps", "@@ -0,0 +1,100 @@", *(f"+{step}" for step in steps)]
    view = engine.reduce(text_of([*steps, *patch]), command="./format --diff", exit_code=1)
    assert omitted(view) == set(range(3, 100))
    assert text_of(patch) in view.text


def test_a_log_that_the_host_delivers_whole_loses_nothing(engine):
    lines = routine(1_200)
    assert rebuilt(engine.reduce(text_of(lines), command="cat APP.LOG.1", host=HostLimits("uncut"))) == lines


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
def test_beyond_the_limit_a_log_keeps_its_rare_line_and_fills_the_room(engine, rare):
    lines = routine(900)
    lines.insert(333, f"2026-03-02 10:05:33 {rare}")
    view = engine.reduce(text_of(lines), command="tail -n 999 logs/app.log", exit_code=0, host=HOST)
    assert lines[333] in view.text
    assert 2_500 < len(view.text) < 4_000


def test_beyond_the_limit_a_table_is_counted_by_value(engine):
    rows = [f"shop  {TREES[n % 13]}-{n * n}  {'Pending' if n % 70 == 9 else 'Running'}  {n % 3}" for n in range(2_000)]
    text = engine.reduce(text_of(["SPACE NAME STATUS RESTARTS", *rows]), command="kubectl get pods", host=HOST).text
    assert re.search(r"\[29 lines in all have the form: shop \S.* Pending \{0 ×10, 1 ×10, 2 ×9\}\]", text)
    assert re.search(r"\[1,971 lines in all have the form: shop \S.* Running ", text)


@pytest.mark.parametrize("exit_code", [0, 1])
def test_beyond_the_limit_each_check_of_a_chain_keeps_its_count_of_failures(engine, exit_code):
    counts = ["26 failed, 507 passed in 4.51s", "Found 390 errors.", "Found 26 errors in 13 files (checked 22 files)"]
    pairs = [(a, b) for a in TREES for b in TREES[:2]]
    lines = [f"FAILED tests/test_{a}.py::test_{b} - KeyError: '{a} {'is ' * len(b)}missing'" for a, b in pairs]
    lines.append(counts[0])
    for n in range(390):
        lines += [f"C4{n % 9} Unnecessary call", f" --> src/{TREES[n % 13]}.py:{n}:1", "help: Rewrite as a literal", ""]
    lines += [counts[1], *(f"src/{a}.py:7: error: {'No ' * len(a)}module {b}  [{a}-{b}]" for a, b in pairs), counts[2]]
    lines += [f" M src/{tree}.py" for tree in TREES]
    command = "pytest -q | tail -27; ruff check src; mypy src; git status --short"
    host = HostLimits("small", 1_500, lambda text: text[:1_500])
    shown = engine.reduce(text_of(lines), command=command, exit_code=exit_code, host=host).text.splitlines()
    assert [count for count in counts if count not in shown] == []


def test_beyond_the_limit_a_structured_log_keeps_its_rare_record(engine):
    records = [{"level": "info", "msg": "request done", "order": n * n, "user": TREES[n % 13]} for n in range(900)]
    records[131] |= {"level": "error", "msg": "the gateway said no"}
    assert json.dumps(records[131]) in engine.reduce(text_of(map(json.dumps, records)), command="./a", host=HOST).text


def test_no_totals_are_taken_from_a_sample_of_a_giant_log(engine):
    flood = text_of(f"2026-03-02 11:00:00 ERROR cannot read row {n * n}" for n in range(90_000))
    view = engine.reduce(flood, command="./import", exit_code=1, host=HOST)
    assert "row 0\n" in view.text
    assert "in all" not in view.text


@pytest.mark.parametrize(
    "margin", ["test\tRun tests\t2026-03-04T10:00:00.1234567Z ", "web-1  | ", "@shop/web:test: ", "apps/web test: "]
)
def test_rules_read_past_a_runners_margin(engine, margin):
    report = [*(f"tests/test_a.py::test_{tree} PASSED [ 50%]" for tree in TREES * 3), "E   assert 1 == 2"]
    view = engine.reduce(text_of(margin + line for line in report), command="./ci", exit_code=1)
    assert view.body == f"[lines 1-39 omitted: passing tests]\n{margin}{report[-1]}"
