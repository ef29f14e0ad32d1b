"""Reader memory by delivery, and an engine that writes no file."""

import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Engine, MemoryStore, Reader, UnknownCapsuleError
from capsule_core._internal.memory.disk import DiskMemory
from capsule_core.events import Prompt
from capsule_core.plugin import ProcessMemory
from capsule_core.testing import MemoryContract
from tests.core.samples import PAD, numbered, source

READER = Reader("session")


class TestDiskMemory(MemoryContract):
    @pytest.fixture
    def memory(self, core):
        return DiskMemory(core.state)


class TestProcessMemory(MemoryContract):
    @pytest.fixture
    def memory(self):
        return ProcessMemory()


def read(engine, name, delivery="", last=60):
    output = numbered(source(1, last, name))
    return engine.reduce(output, tool="read", path=name, reader=READER, delivery=delivery, cwd="/project")


def refers(view):
    return "shown earlier" in view.text


def test_another_process_sees_that_part_was_forgotten(make_engine):
    engine = make_engine()
    for name, delivery in (("a", "call-1"), ("b", "call-2"), ("c", "")):
        read(engine, name, delivery)
    make_engine().forget(READER, ["call-1"])
    assert [refers(read(engine, name)) for name in "abc"] == [False, True, False]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("ab"), st.integers(1, 3), st.integers(0, 11)), max_size=12))
def test_a_reference_is_only_to_text_that_is_still_in_the_conversation(steps):
    engine, conversation = Engine(store=MemoryStore(), installed_plugins=False), {}
    for number, (drops, name, size, victim) in enumerate(steps):
        if drops:
            conversation.pop(str(victim), None)
            engine.forget(READER, [str(victim)])
        conversation[str(number)] = read(engine, name, str(number), last=30 * size).text
        assert all(line in "".join(conversation.values()) for line in source(1, 30 * size, name))


def test_references_expire_by_the_engines_clock(tmp_path):
    now = [1000.0]
    engine = Engine(tmp_path, clock=lambda: now[0], installed_plugins=False)
    read(engine, "a")
    now[0] += 54 * 60
    assert refers(view := read(engine, "a")) and view.receipt.time == now[0]
    now[0] += 2 * 60
    assert not refers(read(engine, "a"))


def test_an_engine_with_a_memory_store_and_no_folder_writes_no_file(private_world, workspace):
    engine = Engine(store=MemoryStore())
    contexts = []
    prompt = Prompt(host="own", reader=READER, cwd=workspace, text="Fix the failing login test in the auth module")
    (thread := threading.Thread(target=lambda: contexts.append(engine.notify(prompt).context))).start()
    thread.join()
    assert contexts[0].startswith("Capsule:")
    assert [refers(read(engine, "a")), refers(read(engine, "a"))] == [False, True]
    capsule_id = engine.reduce(PAD, command="make", max_chars=200, cwd=workspace).capsule_id
    assert engine.within(workspace).expand(capsule_id) == PAD.encode()
    with pytest.raises(UnknownCapsuleError):
        engine.within(private_world).expand(capsule_id)
    engine.maintain(force=True)
    assert engine.state.read("errors.log") is None
    assert sorted(path.name for path in private_world.rglob("*")) == ["home", "tmp"]
