"""Which code-mode cells may be given a view, and what Codex's log says of a call."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.hosts.codex.cells import only_prints
from capsule_plugins.hosts.codex.rollout import Request, Rollout
from tests.plugins.hosts.cell_shapes import PARSING, PRINTING, cell


@pytest.mark.parametrize(
    "shape",
    [
        *PRINTING,
        '// @exec: {"max_output_tokens": 900}\ntext(await RUN);',
        "const r = await RUN; text('status ' + r.exit_code); text(r.output ?? '')",
        "const [a, b] = await Promise.all([RUN, RUN]); text(a); text(b.output)",
        "const rs = await Promise.allSettled([RUN, RUN]); rs.forEach((r, i) => text({i, ...r}))",
        "const rs = await Promise.all([RUN, RUN]); for (let i = 0; i < rs.length; i++) text(rs[i])",
        "const status = await RUN, diff = await RUN; text({status, diff})",
        "const r = await RUN; text({exit_code: r.exit_code, output: r.output})",
        "text(await tools.apply_patch('x')); text(await RUN)",
        "text((await tools.mcp__capsule__capsule_read({action: 'file'})).content[0].text)",
    ],
)
def test_a_cell_that_only_prints(shape):
    assert only_prints(cell(shape))


@pytest.mark.parametrize(
    "shape",
    [
        *PARSING,
        "await RUN",
        "const r = await RUN; if (r.exit_code) text(r.output)",
        "const r = await RUN; r.exit_code && text(r.output)",
        "const r = await RUN; if (!r.exit_code) exit(); text(r.output)",
        "const rs = await Promise.all([RUN, RUN]); text(rs[0])",
        "const r = await RUN; text(r.output[0])",
        "const r = await RUN; text(r.output.slice(0, 99))",
        "const r = await RUN; text(r); eval('r.output.length')",
        "const r = await RUN; text(String.raw`${r.output}`.length)",
        "const r = await RUN; text(parse`${r.output}`)",
        "text(await tools['exec_command']({cmd: 'ls'}))",
        "text(await RUN",
        "const a = await RUN; const b = a; const a = b",
        "text(" + "[" * 3000 + "await RUN" + "]" * 3000 + ".length)",
    ],
    ids=lambda shape: shape[:70],
)
def test_a_cell_that_parses_or_may_not_print(shape):
    assert not only_prints(cell(shape))


@given(st.sampled_from(PRINTING), st.sampled_from(PARSING), st.booleans())
def test_one_parsing_use_spoils_a_cell(printing, parsing, parses_first):
    blocks = [f"{{ {cell(printing)} }}", f"{{ {cell(parsing)} }}"]
    assert not only_prints("\n".join(blocks[::-1] if parses_first else blocks))


class Log:
    def __init__(self, path):
        self.path, self.rollout = path, Rollout(path)

    def add(self, kind, call_id, **more):
        with self.path.open("a") as file:
            print(
                json.dumps({"type": "response_item", "payload": {"type": kind, "call_id": call_id, **more}}), file=file
            )

    def start(self, call_id, source):
        self.add("custom_tool_call", call_id, name="exec", input=source)

    def end(self, call_id, *parts, kind="custom_tool_call_output"):
        self.add(kind, call_id, output=[{"type": "input_text", "text": part} for part in parts])


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "rollout.jsonl")


def test_a_call_from_an_unknown_cell_gets_no_view(log):
    assert log.rollout.request("exec-1") is None


def test_a_parsing_cell_counts_until_it_has_ended_even_if_it_yields(log):
    log.start("a", cell(PARSING[0]))
    log.end("a", "progress, sent by notify")
    log.end("a", "Script running with cell ID 7\n")
    log.start("b", cell(PRINTING[0]))
    assert log.rollout.request("exec-1") is None

    log.add("function_call", "w", name="wait", arguments='{"cell_id": "7"}')
    log.end("w", "Script completed\n", kind="function_call_output")
    assert log.rollout.request("exec-1") == Request(10_000, 30_000)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", Request(10_000, 10_000)),
        (", max_output_tokens: 2_000, yield_time_ms: 1000", Request(2_000, 1_000)),
        (", 'max_output_tokens': 99999", Request(10_000, 10_000)),
        (", max_output_tokens: 2 * 100", None),
        (", yield_time_ms", None),
    ],
)
def test_limits_come_from_the_cell(log, arguments, expected):
    log.start("a", f"text(await tools.exec_command({{cmd: 'ls'{arguments}}}))")
    assert log.rollout.request("exec-1") == expected


def test_of_two_commands_the_larger_limit_and_the_shorter_wait_count(log):
    small = "tools.exec_command({cmd: 'a', max_output_tokens: 50, yield_time_ms: 20000})"
    source = f"text(await {small}); text(await tools.exec_command({{cmd: 'b'}}))"
    log.start("a", source)
    assert log.rollout.request("exec-1") == Request(10_000, 10_000)
    log.add("task_started", "")
    log.start("b", f'// @exec: {{"max_output_tokens": 900}}\n{source}')
    assert log.rollout.request("exec-2") == Request(900, 10_000)


def test_a_cut_cell_is_reported_once_and_damaged_rows_are_skipped(log):
    log.path.write_text('{"type":"function_call", broken\n')
    log.start("a", "text(1)")
    log.end("a", "Script completed\n", "Warning: truncated output (original token count: 15001)")
    assert [log.rollout.lost_output(), log.rollout.lost_output()] == [True, False]
