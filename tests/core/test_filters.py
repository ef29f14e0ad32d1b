import json

import pytest

from capsule_core import Caller, PayloadError
from capsule_core.plugin import SettingsError
from tests.core.samples import PAD, OmitSteps

QUIET = {
    "name": "quiet",
    "match_command": "^JOB\\b",
    "strip_lines_matching": ["^step"],
    "on_empty": "all fine",
    "tests": [{"input": "step 1\nkept", "expected": ["kept"], "absent": ["step"]}],
}
PERSON = {"confirm": lambda _: True}


@pytest.fixture
def project_file(workspace):
    path = workspace / ".capsule-filters.json"
    path.write_text(json.dumps({"filters": [QUIET]}))
    return path


def add(engine, **rule):
    engine.call("filters", {"operation": "add", "filter": {"name": "mine", **rule}})


def test_a_projects_file_counts_only_while_a_person_trusts_it(core, workspace, project_file):
    def applies():
        return core.reduce(PAD, command="cd x && job", cwd=workspace).shortened

    with pytest.raises(PayloadError, match="Only a person"):
        core.call("filters", {"operation": "trust"})
    core.call("filters", "trust", caller=Caller(confirm=lambda _: False))
    assert not applies()
    assert "not trusted" in core.call("filters").text
    core.call("filters", "trust", caller=Caller(**PERSON))
    assert applies()
    project_file.write_text(project_file.read_text() + " ")
    assert not applies()
    core.call("filters", "trust", caller=Caller(**PERSON))
    core.call("filters", "untrust")
    assert not applies()


def test_project_goes_before_user_and_user_before_profiles(make_engine, workspace, project_file):
    engine = make_engine(OmitSteps())
    add(engine, match="^steps$", max_lines=1)
    engine.call("filters", "trust", caller=Caller(**PERSON))
    assert engine.reduce(PAD, command="job", cwd=workspace).text.startswith("[filter quiet: all fine]\n")
    assert engine.reduce(PAD, command="other").text.startswith("step 1 ok\n[lines 2-400 omitted: filter mine]\n")
    engine.call("filters", {"operation": "remove", "name": "mine"})
    assert engine.reduce(PAD, command="other").receipt.profile == "steps"


@pytest.mark.parametrize(
    ("rule", "given", "expected"),
    [
        ({"strip_ansi": True}, "\x1b[31mred\x1b[0m", "red"),
        ({"replace": [{"pattern": r"(\d+)MS", "replacement": "$1 $$"}]}, "1ms 2ms", "1 $ 2 $"),
        ({"replace": [{"pattern": "a", "replacement": "b", "flags": ""}]}, "Aaa", "Aba"),
        ({"match_output": [{"pattern": "^done", "message": "ok"}]}, "x\ndone", "ok"),
        ({"match_output": [{"pattern": "done", "message": "ok", "unless": "warn"}]}, "warn\ndone", "warn\ndone"),
        ({"keep_lines_matching": ["a", "b"], "exclude": "ab"}, "a\nab\nb\nc", "a\nb"),
        ({"replace": [{"pattern": r"\u2713 (?<name>\w+)", "replacement": "$<name>!"}]}, "✓ built", "built!"),
        ({"exclude": r"\\u2713"}, "✓\n\\u2713", "✓"),
        ({"include": ["a"]}, "a\nb", "a"),
        ({"truncate_lines_at": 2}, "abcd", "ab…"),
        ({"tail_lines": 3, "max_lines": 2}, "1\n2\n3\n4", "2\n3"),
        ({}, "a\na\ncode 200\ncode 500", "a\ncode 200\ncode 500"),
        ({"preserve_duplicates": True, "filter_stderr": True, "preserve_trailing_newline": True}, "a\na\n", "a\na\n"),
        ({"exclude": ["."], "on_empty": "nothing"}, "a", "nothing"),
    ],
)
def test_each_step_and_its_inline_test(core, rule, given, expected):
    with pytest.raises(PayloadError, match="its tests fail"):
        add(core, **rule, tests=[{"input": given, "expected": f"{expected}!"}])
    add(core, **rule, tests=[{"input": given, "expected": expected}])
    assert core.call("filters", "test").text == "1 passed, 0 failed"


def test_no_filter_makes_a_failure_read_as_success(core):
    rule = {"match_output": [{"pattern": ".", "message": "passed"}], "exclude": ".", "on_empty": "passed"}
    add(core, **rule, replace=[{"pattern": "missing", "replacement": "passed"}])
    text = core.reduce(f"{PAD}compiler is missing\n{PAD}", command="job", exit_code=1).text
    assert "compiler is missing" in text
    assert "[exit 1;" in text
    assert "passed" not in text


def test_a_failure_keeps_its_count_past_a_filters_last_line(core):
    add(core, max_lines=2)
    errors = "".join(f"error in {letter}\n" for letter in "abcdefghij")
    assert "10 failed" in core.reduce(f"{errors}{PAD}10 failed\n", command="job", exit_code=1).text


def test_piped_text_with_no_command_is_filtered_too(core):
    add(core, max_lines=1)
    assert core.reduce(PAD).receipt.profile == "filter mine"


def test_a_filter_leaves_the_hosts_own_reads_alone(core):
    add(core, max_lines=1)
    assert "step 400 ok" in core.reduce(PAD, tool="read", path="a.txt").text


def test_patterns_that_would_hang_or_explode_elsewhere_do_not(core):
    growing = [{"pattern": "b", "replacement": "b" * 100}] * 20
    add(core, strip_lines_matching=["^(a+)+$", "^step"], replace=growing, truncate_lines_at=80)
    assert f"{'a' * 80}…" in core.reduce(f"{PAD}{'a' * 50_000}!\nb\n", command="job").text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(core, workspace, project_file, encoding):
    project_file.write_bytes(json.dumps({"filters": [QUIET]}, indent=1).replace("\n", "\r\n").encode(encoding))
    core.call("filters", "trust", caller=Caller(**PERSON))
    assert core.reduce(PAD, command="job", cwd=workspace).shortened


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"filters": [],}', "not valid JSON.*line 1"),
        ('{"filters": [{"name": "Bad Name"}]}', r"filters\[0\].*lower-case"),
        ('{"filters": [{"name": "a", "Max_Lines": 1}]}', "did you mean max_lines"),
        ('{"filters": [{"name": "a", "include": "("}]}', "pattern '\\(' is invalid"),
        ('{"filters": [{"name": "a", "max_lines": "9"}]}', "expected integer"),
        (" " * 300_000, "over the limit"),
    ],
    ids=range(6),
)
def test_a_malformed_file_is_named_and_output_passes(core, text, message):
    core.state.write("filters.json", text.encode())
    with pytest.raises(SettingsError, match=f"filters.json.*{message}"):
        core.call("filters")
    assert core.reduce(PAD, command="job").text == PAD
    assert core.call("doctor").exit_code == 1


@pytest.mark.parametrize("operation", ["list", "test"])
def test_a_projects_file_that_the_host_denies_is_not_shown(engine, project_file, operation):
    denied = Caller(refusals=lambda effect, targets: dict.fromkeys(targets, "a rule denies it"))
    with pytest.raises(PayloadError, match=r"filters\.json: a rule denies it"):
        engine.call("filters", operation, caller=denied)
