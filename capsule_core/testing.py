"""Aids for testing a plugin. They need pytest only when they run."""

import hashlib
import io
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from capsule_core import Capture, Engine, UnknownCapsuleError
from capsule_core.plugin import CacheSettings, Delivery, Memory, Origin, Store, terminal_lines

__all__ = ["MemoryContract", "StoreContract", "capture_of", "isolated_engine"]


@contextmanager
def isolated_engine(*plugins: object, environ: dict[str, str] | None = None) -> Iterator[Engine]:
    """Give an engine with the core and *plugins* alone, on state that is deleted afterwards.

    An engine answers a plugin's error by letting the original through. Here that raises `AssertionError` at the end.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state:
        yield Engine(state, plugins=plugins, installed_plugins=False, environ=environ or {})
        if (log := Path(state, "errors.log")).exists():
            raise AssertionError(f"The engine let errors pass:\n{log.read_text(encoding='utf-8')}")


def capture_of(output: str, **facts: Any) -> Capture:
    """Build what a profile would be given for *output*. *facts* are fields such as `command` and `exit_code`."""
    lines = terminal_lines(output)
    return Capture(lines=lines, numbers=range(1, len(lines) + 1), **facts)


def _read(store: Store, capsule_id: str) -> bytes:
    return b"".join(store.chunks(capsule_id))


def _held(store: Store, capsule_ids: list[str]) -> list[bool]:
    def holds(capsule_id: str) -> bool:
        try:
            _read(store, capsule_id)
        except UnknownCapsuleError:
            return False
        return True

    return [holds(capsule_id) for capsule_id in capsule_ids]


def _fill(store: Store, count: int, *, series: str = "") -> list[str]:
    return [store.put(f"{series} body {number}".encode(), series=series) for number in range(count)]


class StoreContract:
    """The tests that every store must pass. Subclass it as `Test...`, beside a fixture `store` that is empty."""

    def test_bytes_come_back_exactly_under_their_hash(self, store: Store) -> None:
        for data in (b"", b"\x00\xff\r\n", bytes(range(256)) * 10_000):
            capsule_id = store.put(data)
            assert capsule_id == f"cap_{hashlib.sha256(data).hexdigest()[:16]}"
            assert _read(store, capsule_id) == data

    def test_a_file_is_read_from_its_start(self, store: Store) -> None:
        file = io.BytesIO(b"from the start")
        file.seek(5)
        assert _read(store, store.put(file)) == b"from the start"

    def test_equal_bytes_are_kept_once_with_each_origin(self, store: Store) -> None:
        capsule_id = store.put(b"same", kind="file", series="a")
        assert store.put(b"same", series="b") == capsule_id
        assert store.origins(capsule_id) == [Origin("output", "b", None), Origin("file", "a", None)]
        assert store.usage().entries == 1
        if sizes := getattr(store, "sizes", None):
            assert sizes() == {capsule_id: store.usage().size}

    def test_a_series_links_each_version_to_the_one_before(self, store: Store) -> None:
        first, second = _fill(store, 2, series="s")
        store.put(b"unrelated", series="t")
        assert [store.origins(each)[0].predecessor for each in (first, second)] == [None, first]

    def test_deleting_and_clearing(self, store: Store) -> None:
        capsule_ids = _fill(store, 3)
        assert [store.delete(capsule_ids[0]), store.delete(capsule_ids[0])] == [True, False]
        assert _held(store, capsule_ids) == [False, True, True]
        assert store.clear() == 2
        assert (_held(store, capsule_ids), store.usage()) == ([False] * 3, (0, 0))

    def test_the_least_recently_stored_go_first(self, store: Store) -> None:
        capsule_ids = _fill(store, 4)
        store.put(_read(store, capsule_ids[0]))
        assert store.collect(CacheSettings(max_entries=2, min_recent=0)) == 2
        assert _held(store, capsule_ids) == [True, False, False, True]

    def test_the_size_limit_holds(self, store: Store) -> None:
        capsule_ids = _fill(store, 4)
        store.collect(CacheSettings(max_bytes=store.usage().size // 2, min_recent=0))
        assert _held(store, capsule_ids) == [False, False, True, True]

    def test_the_newest_and_one_predecessor_outlive_every_limit(self, store: Store) -> None:
        capsule_ids = _fill(store, 3, series="s")
        store.collect(CacheSettings(max_entries=0, max_bytes=0, ttl_days=0, min_recent=1))
        assert _held(store, capsule_ids) == [False, True, True]

    def test_old_capsules_expire(self, store: Store) -> None:
        capsule_ids = _fill(store, 2)
        assert store.collect(CacheSettings(min_recent=0)) == 0
        store.collect(CacheSettings(ttl_days=0, min_recent=0))
        assert _held(store, capsule_ids) == [False, False]

    def test_what_a_kept_capsule_refers_to_is_kept(self, store: Store) -> None:
        part, other = _fill(store, 2)
        middle = store.put(b"middle", references=[part])
        top = store.put(b"top", references=[middle])
        store.collect(CacheSettings(max_entries=0, min_recent=1))
        assert _held(store, [part, other, middle, top]) == [True, False, True, True]

    def test_a_pin_holds_until_it_is_replaced_or_expires(self, store: Store) -> None:
        capsule_ids = _fill(store, 3)
        store.pin("owner", capsule_ids[:1])
        store.pin("owner", capsule_ids[1:2])
        store.pin("other", capsule_ids[2:], days=-1)
        store.collect(CacheSettings(max_entries=0, min_recent=0))
        assert _held(store, capsule_ids) == [False, True, False]

    def test_threads_can_share_it(self, store: Store) -> None:
        threads = [threading.Thread(target=_fill, args=(store, 10), kwargs={"series": name}) for name in "aabc"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert store.usage().entries == 30


def _delivery(delivery_id: int, *lines: int, time: float = 100, **more: Any) -> Delivery:
    """Make a delivery in which the line with the hash N has the address 1000 + N."""
    return Delivery(delivery_id, time, list(lines), [1000 + line for line in lines], **more)


def _known(memory: Memory, *lines: int, reader: str = "a", since: float = 0) -> list[int]:
    seen = memory.recall(reader).between(since, 1000)
    return [line for line in lines if seen.place_of(line) is not None]


class MemoryContract:
    """The tests that every reader memory must pass. Subclass it as `Test...`, beside an empty fixture `memory`."""

    def test_lines_come_back_in_order_and_only_to_their_reader(self, memory: Memory) -> None:
        memory.add("a", _delivery(1, 11, 12))
        assert _known(memory, 11, 12, 13) == [11, 12]
        memory.add("a", _delivery(2, 13))
        seen = memory.recall("a")
        assert (seen.hashes, seen.addresses) == ([0, 11, 12, 0, 13], [0, 1011, 1012, 0, 1013])
        assert _known(memory, 11, reader="b") == []

    def test_part_of_a_conversation_can_be_forgotten_with_what_refers_to_it(self, memory: Memory) -> None:
        for delivery in (_delivery(1, 11), _delivery(2, 12), _delivery(3, 13, needs=[1])):
            memory.add("a", delivery)
        memory.forget("a", [1], time=101)
        assert _known(memory, 11, 12, 13) == [12]
        memory.add("a", _delivery(1, 11, time=102))
        assert _known(memory, 11, 12, 13) == [11, 12]

    def test_all_can_be_forgotten(self, memory: Memory) -> None:
        memory.add("a", _delivery(1, 11))
        memory.add("b", _delivery(1, 11))
        memory.forget("a", None, time=101)
        assert (_known(memory, 11), _known(memory, 11, reader="b")) == ([], [11])

    def test_a_delivery_that_arrives_after_it_was_forgotten_does_not_count(self, memory: Memory) -> None:
        for reader, deliveries in (("a", None), ("b", [1])):
            memory.forget(reader, deliveries, time=101)
            memory.add(reader, _delivery(1, 11, time=100))
            memory.add(reader, _delivery(2, 12, time=101))
            assert _known(memory, 11, 12, reader=reader) == [12]

    def test_the_order_of_two_deliveries_times_does_not_matter(self, memory: Memory) -> None:
        memory.add("a", _delivery(1, 11, time=100))
        memory.add("a", _delivery(2, 12, time=99))
        assert _known(memory, 11, 12) == [11, 12]

    def test_a_delivery_expires_with_the_oldest_text_that_it_refers_to(self, memory: Memory) -> None:
        for delivery in (_delivery(1, 11, time=40), _delivery(2, 12), _delivery(3, 13, oldest=40)):
            memory.add("a", delivery)
        assert _known(memory, 11, 12, 13, since=50) == [12]

    def test_a_long_conversation_keeps_its_latest_lines(self, memory: Memory) -> None:
        for first in range(10_000, 70_000, 1000):
            memory.add("a", _delivery(first, *range(first, first + 1000)))
            if first == 60_000:
                memory.forget("a", [first], time=100)
        assert _known(memory, 10_000, 59_000, 60_000, 69_999) == [59_000, 69_999]
        assert len(memory.recall("a").hashes) < 45_000
