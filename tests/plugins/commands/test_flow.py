import re
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capsule_core import Caller, Effect, PayloadError, Reader
from capsule_plugins.commands.flow import is_known_check
from tests.cli.support import wait_until
from tests.plugins.commands.test_batch import SLEEPER, has_ended, noisy


def step(name, command="true", **more):
    return {"id": name, "action": "run", "payload": {"command": command}, "idempotent": True, **more}


def statuses(result):
    return {part["label"]: part["status"] for part in result.data["results"]}


@pytest.fixture
def flow(engine, workspace):
    return lambda *steps, caller=None, **more: engine.call("flow", {"steps": steps, **more}, caller=caller)


def test_a_step_starts_as_soon_as_its_own_dependencies_are_done(flow):
    result = flow(
        step("last", "cat slow", depends_on=["slow", "second"]),
        step("slow", "until [ -e second ]; do sleep 0.02; done; echo met > slow"),
        step("first", "touch first"),
        step("second", "mv first second", depends_on=["first"]),
    )
    assert result.text.startswith("## last\nmet\n[exit 0]\n## slow\n")
    assert result.exit_code == 0


def test_concurrency_is_a_limit(flow):
    steps = [step(name, "mkdir lock && sleep 0.05 && rmdir lock") for name in "abcd"]
    assert flow(*steps, concurrency=1).exit_code == 0


def test_a_failure_skips_only_what_needs_its_success(flow):
    result = flow(
        step("test", "exit 2"),
        step("report", depends_on=["test"]),
        step("publish", depends_on=["report"]),
        step("tidy", depends_on=["test"], requires_success=False),
        step("explain", depends_on=["test"], when={"step": "test", "value": "failed"}),
        {"id": "read", "action": "file", "payload": {"path": "gone"}},
        step("other"),
    )
    assert list(statuses(result).values()) == ["failed", "skipped", "skipped", "ok", "ok", "failed", "ok"]
    assert "## report\n[skipped: test failed]" in result.text
    assert "[error: gone does not exist" in result.text
    assert result.exit_code == 2


def test_each_kind_of_condition_can_hold_and_can_fail(flow):
    def on(name, field, op, value=None):
        return {"step": name, "field": field, "op": op, "value": value}

    yes, no = on("n", "status", "eq", "FAILED"), on("n", "status", "eq", "ok")
    holding = [
        on("n", "exit_code", "eq", 3),
        on("n", "exit_code", "ne", "0"),
        on("n", "output", "eq", "12"),
        on("n", "output", "gt", 9),
        on("n", "exit_code", "lte", 3),
        on("n", "route", "eq", "passthrough"),
        on("log", "output", "contains", "record 1500 was"),
        on("log", "output", "matches", r"^a record 15\d\d was handled$"),
        on("gone", "error", "truthy"),
        on("skip", "reason", "contains", "n failed"),
        on("log", "exit_code", "falsy"),
        {"all": [yes, {"any": [no, yes]}]},
    ]
    failing = [
        on("n", "exit_code", "lt", 3),
        on("n", "output", "gte", 12.5),
        on("log", "output", "gt", 0),
        on("log", "output", "matches", "RECORD"),
        on("n", "output", "contains", "exit"),
        on("skip", "exit_code", "eq", 0),
        on("n", "error", "truthy"),
        {"all": [yes, no]},
        {"any": [no, no]},
    ]
    facts = [
        step("n", "printf '12\\r\\n'; exit 3"),
        step("log", noisy("a")),
        step("skip", depends_on=["n"]),
        {"id": "gone", "action": "file", "payload": {"path": "gone"}},
    ]
    result = flow(*facts, *(step(str(at), when=when) for at, when in enumerate(holding + failing)))
    assert list(statuses(result).values())[4:] == ["ok"] * len(holding) + ["skipped"] * len(failing)


def nested(depth):
    condition = {"step": "first", "value": "ok"}
    for _ in range(depth):
        condition = {"all": [condition]}
    return condition


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([step("a", depends_on=["b"]), step("b", depends_on=["a"])], "cycle, [ab] -> [ab] ->"),
        ([step("a", when={"step": "a", "op": "truthy"})], "cycle"),
        ([step("a", depends_on=["ghost"])], "unknown step 'ghost'"),
        ([step("a", when={"any": [{"step": "ghost", "op": "truthy"}]})], "unknown step 'ghost'"),
        ([step("first")], "used twice"),
        ([step(str(n)) for n in range(32)], "1 to 32"),
        ([step("a", action="teleport")], "cannot be 'teleport'"),
        ([step("a", action="flow")], "cannot be 'flow'"),
        ([step("a", payload={"comand": "ls"})], "did you mean command"),
        ([step("a", "rm -r build", idempotent=False)], "set idempotent"),
        ([{"id": "a", "action": "batch", "payload": {"commands": ["ls", "git push"]}}], "set idempotent"),
        ([{"id": "a", "action": "execute", "payload": {"code": "1"}}], "set idempotent"),
        ([step("a", action="file", payload={"operation": "edit", "path": "x", "ops": [["e", "x"]]})], "no edits"),
        ([step("a", when={"step": "first", "field": "output", "op": "matches", "value": "("})], "is invalid"),
        ([step("a", when={"step": "first", "field": "exit_code", "op": "gt", "value": "x"})], "needs a number"),
        ([step("a", when={"step": "first", "value": "green"})], "ok, failed or skipped"),
        ([step("a", when={})], "exactly one of"),
        ([step("a", when=nested(9))], "nested"),
    ],
)
def test_a_bad_flow_is_refused_before_anything_runs(flow, workspace, steps, cause):
    with pytest.raises(PayloadError, match=cause):
        flow(step("first", "touch ran"), *steps)
    assert not (workspace / "ran").exists()


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.booleans(), st.sets(st.integers(0, 4))), min_size=1, max_size=6))
def test_a_step_runs_exactly_when_all_its_ancestors_succeed(flow, graph):
    steps, expected = [], {}
    for at, (succeeds, earlier) in enumerate(graph):
        needs = [str(each) for each in earlier if each < at]
        steps.insert(0, step(str(at), str(succeeds).lower(), depends_on=needs))
        runs = all(expected[each] == "ok" for each in needs)
        expected[str(at)] = "skipped" if not runs else "ok" if succeeds else "failed"
    assert statuses(flow(*steps)) == expected


def test_a_cut_step_expands_by_itself_and_does_not_count_as_read(flow, engine, workspace):
    (workspace / "a.py").write_text("".join(f"value_{n} = {n * n}\n" for n in range(600)))
    caller = Caller(reader=Reader("session"))
    read = {"id": "read", "action": "file", "payload": {"path": "a.py"}}
    result = flow(read, step("log", noisy("a")), max_chars=1_500, caller=caller)
    assert len(result.text) <= 1_500
    first, last, capsule_id = re.search(r"\[lines (\d+)-(\d+) omitted; capsule expand (\w+)\]", result.text).groups()
    lines = engine.expand(capsule_id).decode().split("\n")
    assert "\n".join(lines[: int(first) - 1]) in result.text
    assert "\n".join(lines[int(last) :]) in result.text
    assert "value_300 =" in engine.call("file", "a.py", caller=caller).text


def test_a_secret_that_a_step_reads_is_not_stored(flow, engine, workspace):
    (workspace / ".env").write_text("TOKEN=FAKE-1\n")
    result = flow(
        {"id": "a", "action": "file", "payload": {"path": ".env"}},
        {"id": "b", "action": "batch", "payload": {"commands": ["cat .env"]}},
        step("c", action="execute", payload={"language": "shell", "code": "cat", "path": ".env"}),
        step("d", action="file", payload={"operation": "preview", "path": ".env", "ops": [["e", "x"]]}),
    )
    assert result.text.count("FAKE-1") == 4
    assert engine.store.usage().entries == 0


def test_a_confined_flow_reads_but_neither_runs_nor_leaves_the_workspace(flow, workspace):
    (workspace / "a").write_text("inside")
    (workspace.parent / "b").write_text("beyond")
    reads = [
        {"id": path, "action": "file", "payload": {"path": path, "root": root}} for path, root in ("a.", ("b", ".."))
    ]
    confined = Caller(allowed=Effect.READ)
    assert statuses(flow(*reads, caller=confined)) == {"a": "ok", "b": "failed"}
    with pytest.raises(PayloadError, match="only reads"):
        flow(step("a"), caller=confined)


def test_cancelling_ends_the_running_steps_and_starts_no_more(flow, workspace):
    caller = Caller()
    threading.Thread(target=lambda: (wait_until((workspace / "pid").exists), caller.cancelled.set())).start()
    later = step("later", depends_on=["wait"], requires_success=False)
    assert statuses(flow(step("wait", SLEEPER.format("pid")), later, caller=caller))["later"] == "skipped"
    assert has_ended(workspace / "pid")


@pytest.mark.parametrize(
    "line",
    [
        "git -C x status",
        "cd a && rg -i x 2>/dev/null | head",
        "uv run pytest -x 2>&1",
        "npm run test:unit",
        "go --help",
    ],
)
def test_reads_and_checks_are_known(line):
    assert is_known_check(line)


@pytest.mark.parametrize(
    "line",
    [
        "git branch -D x",
        "git commit -m status",
        "ls; rm x",
        "echo $(rm x)",
        "echo x > f",
        "sed -Ei s/a/b/ f",
        "find . -delete",
        "ruff check --fix",
        "ruff format",
        "ls | xargs rm",
        "./deploy",
    ],
)
def test_other_commands_are_not(line):
    assert not is_known_check(line)


def test_capsule_force_may_stand_in_a_steps_payload(flow):
    assert statuses(flow({"id": "a", "payload": {"command": "true", "capsule_force": True}})) == {"a": "ok"}


def test_a_test_runner_is_known_behind_npx_unless_it_updates_snapshots():
    assert is_known_check("npx ava test/x.ts") and not is_known_check("npx ava -u")
