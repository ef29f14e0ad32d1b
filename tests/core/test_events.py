"""The one door for a host's events."""

import io
from pathlib import Path

import pytest

from capsule_core import HostLimits, Reader, hookimpl
from capsule_core.events import AfterTool, Reply, ToolCall, ToolOutput
from capsule_core.plugin import ViewLimit
from tests.core.samples import PAD, OmitSteps, numbered, source

SOURCE = numbered(source(1, 60))
JOB, READ = ToolCall(kind="shell", command="job"), ToolCall(kind="read", paths=("a.py",), call_id="call-1")
READER = Reader("session")


class Watcher:
    def __init__(self):
        self.events, self.receipts, self.verdicts_asked = [], [], 0

    @hookimpl
    def capsule_event(self, event):
        self.events.append(event)
        return Reply(context="noted", withhold="too late")

    @hookimpl
    def capsule_receipt(self, receipt):
        self.receipts.append(receipt.kind)

    @hookimpl
    def capsule_test_outcome(self, capture):
        self.verdicts_asked += 1
        return capture.lines[-1]


@pytest.fixture
def watcher():
    return Watcher()


@pytest.fixture
def engine(make_engine, watcher):
    return make_engine(OmitSteps(), watcher)


def event(call, output, kind=AfterTool, **more):
    more.setdefault("limits", HostLimits("test"))
    return kind(host="test", reader=READER, cwd=Path("/project"), call=call, output=output, **more)


def test_nothing_is_counted_or_referred_to_until_the_outcome_is_committed(engine, watcher):
    engine.handle(event(READ, SOURCE))
    outcome = engine.handle(event(READ, SOURCE))
    assert ("shown earlier" in outcome.view.text, watcher.receipts) == (False, [])
    assert (outcome.context, outcome.withhold) == ("noted", "")
    outcome.commit()
    assert watcher.receipts == ["view", "overhead"]
    assert engine.handle(event(READ, SOURCE)).view.body == "[a.py lines 1-60 shown earlier]"
    engine.forget(READER, [READ.call_id])
    assert "shown earlier" not in engine.handle(event(READ, SOURCE)).view.text


@pytest.mark.parametrize("output", [PAD, PAD.encode(), io.BytesIO(PAD.encode())], ids=["text", "bytes", "file"])
def test_plugins_get_the_parsed_output_with_its_id_and_verdict(engine, watcher, output):
    view = engine.handle(event(JOB, output, exit_code=2)).view
    assert view.text == f"{view.body}\n[exit 2; capsule expand {view.capsule_id}]\n"
    assert set(view.selection.hidden.values()) == {"steps"}
    engine.store.clear()  # Nothing is read back.
    (told,) = watcher.events
    assert (told.output, told.original.text, told.capsule_id) == (PAD, PAD, view.capsule_id)
    assert (told.original.verdict, told.original.verdict, watcher.verdicts_asked) == ("step 400 ok", "step 400 ok", 1)


def test_a_shims_view_tells_no_plugin_and_the_later_hook_finds_its_original(engine, watcher):
    view = engine.handle(event(JOB, PAD, ToolOutput)).view
    assert (view.shortened, watcher.events) == (True, [])
    assert engine.handle(event(JOB, view.text, limits=None)).view is None
    assert (watcher.events[0].original.text, watcher.events[0].capsule_id) == (PAD, view.capsule_id)


@pytest.mark.parametrize("can_replace", [False, lambda text: len(text) < 10], ids=["never", "not this view"])
def test_what_the_host_cannot_replace_is_not_stored_but_is_remembered(engine, can_replace):
    outcome = engine.handle(event(READ, SOURCE, can_replace=can_replace))
    outcome.commit()
    assert (outcome.view.text, engine.store.usage().entries) == (SOURCE, 0)
    assert "shown earlier" in engine.handle(event(READ, SOURCE)).view.text


def test_an_error_in_the_pipeline_costs_the_view_and_not_the_reply(engine):
    outcome = engine.handle(event(JOB, PAD, limits=HostLimits(cut=lambda text: 1 / 0)))
    assert (outcome.view.text, outcome.context) == (PAD, "noted")


def test_a_repeat_is_called_unchanged_only_to_a_reader_that_has_it(make_engine):
    class Repeats:
        @hookimpl
        def capsule_view_limit(self):
            return ViewLimit(repeats="poll")

    engine = make_engine(Repeats())
    first, second = (engine.reduce(SOURCE, command="status", reader=READER) for _ in range(2))
    assert (first.text, second.body) == (SOURCE, "[unchanged since the last poll]")
