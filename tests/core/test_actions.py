import json
import re

import attrs
import pytest

from capsule_core import Action, Caller, Effect, PayloadError, Result, hookimpl, option
from capsule_core.events import BeforeTool, Reply, Stop, ToolCall


@attrs.frozen(kw_only=True)
class Greet:
    """Say hello."""

    name: str = option("Whom to greet.", positional=True, example="world")
    times: int = option("How often.", default=1, minimum=1, maximum=3)
    loud: bool = option("Also ring the bell.", default=False)
    tags: tuple[str, ...] = option("Anything.", default=())


class Greeter:
    @hookimpl
    def capsule_actions(self):
        def greet(payload, engine, caller):
            return Result(f"hello {payload.name}" * payload.times)

        def effects_of(payload):
            return Effect.EXECUTE if payload.loud else Effect.READ

        return [Action("greet", Greet, greet, effects=Effect.READ | Effect.EXECUTE, effects_of=effects_of)]


@pytest.fixture
def greeter(make_engine):
    return make_engine(Greeter())


@pytest.mark.parametrize("payload", [{"name": "x"}, '\ufeff{"name": "x"}', "x", {"name": "x", "capsule_force": True}])
def test_a_payload_is_a_mapping_its_json_or_the_first_argument(greeter, payload):
    assert greeter.call("Greet", payload).text == "hello x"


@pytest.mark.parametrize(
    ("action", "payload", "message"),
    [
        ("gret", {}, "no action 'gret'"),
        ("greet", {}, "name: required field missing"),
        ("greet", {"name": "x", "loud": "false"}, r"loud: expected true\|false"),
        ("greet", {"name": "x", "times": True}, "times: expected integer"),
        ("greet", {"name": "x", "times": 4}, "at most 3"),
        ("greet", {"name": "x", "tags": "abc"}, r"tags: expected \[text\]"),
        ("greet", {"nmae": "x"}, "did you mean name"),
        ("greet", '{"name": ', "not valid JSON"),
        ("greet", 'Here it is: {"name": "x"}', "other text before its JSON"),
        ("greet", [1], "expected {name"),
    ],
)
def test_an_error_names_the_fault_and_gives_a_call_that_works(greeter, action, payload, message):
    with pytest.raises(PayloadError, match=message) as raised:
        greeter.call(action, payload)
    call = json.loads(re.search(r"A call that works: (\S*})", str(raised.value))[1])
    assert greeter.call(call["action"], call["payload"]).text == "hello world"


def test_an_example_with_a_made_up_id_is_not_said_to_work(core):
    with pytest.raises(PayloadError, match=r"With an id from a view, a call is: \S*expand"):
        core.call("expand", {})


def test_a_first_argument_may_hold_json_that_is_no_payload(greeter):
    assert greeter.call("greet", """echo '{"a": 1}'""").text == """hello echo '{"a": 1}'"""


def test_an_action_works_from_a_folder_that_has_been_deleted(greeter, tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert greeter.call("greet", "x").text == "hello x"


def test_rights_are_checked_for_each_payload(greeter):
    reader = Caller(allowed=Effect.READ)
    assert greeter.call("greet", "x", caller=reader).text
    with pytest.raises(PayloadError, match="needs execute rights"):
        greeter.call("greet", {"name": "x", "loud": True}, caller=reader)
    with pytest.raises(PayloadError, match="needs write rights"):
        greeter.call("purge", {"scope": "all", "confirm": True}, caller=reader)


def test_discover_gives_the_catalog_and_one_schema(greeter):
    assert "greet+: Say hello." in greeter.call("discover").text.split("\n")
    assert "times (integer, default 1, minimum 1, maximum 3) How often." in greeter.call("discover", "greet").text


def test_every_installed_action_describes_itself_and_each_field(engine):
    for name in engine.actions:
        described = engine.call("discover", name).data
        assert described["summary"].endswith("."), name
        assert all(field["doc"] for field in described["fields"]), name


def test_replies_are_joined_and_charged_and_a_broken_plugin_is_skipped(make_engine, tmp_path):
    charged = []

    class Broken:
        @hookimpl
        def capsule_event(self):
            raise SystemExit

    class Talking:
        @hookimpl
        def capsule_event(self):
            return Reply(context="note", withhold="no")

        @hookimpl
        def capsule_receipt(self, receipt):
            charged.append(receipt.kind)

    engine, common = make_engine(Broken(), Talking()), {"host": "test", "reader": None, "cwd": tmp_path}
    assert engine.notify(Stop(**common)) == Reply(context="note")
    assert engine.notify(BeforeTool(call=ToolCall(kind="read"), **common)) == Reply(context="note", withhold="no")
    assert charged == ["overhead"] * 3
