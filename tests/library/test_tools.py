import asyncio
import json
import threading
from pathlib import Path

import jsonschema
import pytest

from capsule_core import Engine, MemoryStore, PayloadError, recovery_id
from capsule_core.plugin import CacheSettings
from capsule_core.testing import StoreContract
from capsule_core.tools import Tools

LOG = "".join(f"tests/test_shop.py::test_price_{n} PASSED [{n:3}%]\n" for n in range(100))


def expanding(capsule_id):
    return {"action": "expand", "payload": {"capsule_id": capsule_id, "start_line": 8, "end_line": 8}}


def test_a_view_expands_through_the_tool_but_not_for_another_project(engine):
    arguments = expanding(engine.reduce(LOG, command="pytest -v").capsule_id)
    tools = Tools(engine)
    jsonschema.validate(arguments, tools.all[0].schema)
    assert tools.call("capsule_read", json.dumps(arguments)) == (f"8\t{LOG.splitlines()[7]}", False)
    assert Tools(engine.within(Path("/elsewhere"))).call("capsule_read", arguments).is_error


@pytest.mark.parametrize("arguments", ["{", "[]", {}, {"action": "purge"}, expanding("cap_0"), {"action": "expand"}])
def test_a_wrong_call_is_answered_with_an_error(engine, arguments):
    assert Tools(engine).call("capsule_read", arguments).is_error


def test_only_chosen_actions_run_and_every_action_has_a_valid_schema(engine):
    assert Tools(engine).call("capsule_discover", {}).is_error
    tools = Tools(engine, engine.actions)
    assert "expand" in tools.call("capsule_discover", {}).text
    assert len({each.name for each in tools.all}) == len(engine.actions) + 1
    for each in tools.all:
        jsonschema.Draft202012Validator.check_schema(each.schema)
    schema = next(each.schema for each in tools.all if each.name == "capsule_expand")
    with pytest.raises(jsonschema.ValidationError, match="minimum"):
        jsonschema.validate({"capsule_id": "x", "start_line": 0}, schema)
    with pytest.raises(PayloadError, match="no action 'expnad'"):
        Tools(engine, ["expnad"])


def test_results_may_be_text_bytes_json_or_blocks(engine):
    tools, image = Tools(engine), {"type": "image", "source": {"type": "url", "url": "x.png"}}
    view = tools.shorten(LOG, command="pytest -v")
    assert recovery_id(view) and tools.shorten(LOG.encode(), command="pytest -v") == view
    blocks = tools.shorten([image, {"type": "text", "text": LOG}], command="pytest -v")
    assert blocks == [image, {"type": "text", "text": view}]
    assert json.loads(tools.shorten([{"type": "file", "name": "a"}])) == [{"type": "file", "name": "a"}]


def test_the_async_forms_leave_the_loop_free():
    threads = set()

    class Watched(MemoryStore):
        def put(self, *args, **options):
            threads.add(threading.current_thread())
            return super().put(*args, **options)

        def chunks(self, capsule_id):
            threads.add(threading.current_thread())
            return super().chunks(capsule_id)

    async def use(engine):
        capsule_id = (await engine.areduce(LOG, command="pytest -v")).capsule_id
        assert await engine.aexpand(capsule_id) == LOG.encode()
        answer = await Tools(engine).acall("capsule_read", expanding(capsule_id))
        assert answer.text == (await engine.acall(*expanding(capsule_id).values())).text

    asyncio.run(use(Engine(store=Watched())))
    assert threads and threading.current_thread() not in threads


class SmallestStore:
    """Has the protocol's methods and no others."""

    def __init__(self):
        inner = MemoryStore()
        for name in ("put", "chunks", "origins", "pin", "delete", "clear", "usage", "collect"):
            setattr(self, name, getattr(inner, name))


class TestAStoreWithoutSizes(StoreContract):
    @pytest.fixture
    def store(self):
        return SmallestStore()

    def test_projects_are_counted_collected_and_cleared(self, store, tmp_path):
        engine = Engine(tmp_path, store=store, installed_plugins=False)
        one, other = engine.within(Path("/one")), engine.within(Path("/other"))
        one.store.put(b"old")
        one.store.put(b"first")
        kept = other.store.put(b"second")
        assert engine.store.collect(CacheSettings(max_entries=2, min_recent=0)) == 1
        assert (one.store.usage(), one.store.clear()) == ((1, 5), 1)
        assert other.expand(kept) == b"second"
