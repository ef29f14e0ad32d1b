import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Caller, HostLimits, PayloadError
from capsule_core.testing import isolated_engine
from tests.core.samples import PAD


@pytest.fixture
def expand(core):
    def run(data=PAD, **payload):
        capsule_id = core.store.put(data.encode() if isinstance(data, str) else data)
        return core.call("expand", {"capsule_id": capsule_id, **payload}).text

    return run


def pages(engine, payload, **options):
    """Follow each page's call for the next, as printed."""
    call = {"action": "expand", "payload": payload}
    while call:
        result = engine.call(call["action"], call["payload"], **options)
        yield result.data["excerpt"]
        more = re.search(r"\n\[more: (.*)\]\Z", result.text)
        call = more and json.loads(more[1])


def test_a_range_several_ranges_and_an_anchor(expand):
    assert expand(start_line=399) == "399\tstep 399 ok\n400\tstep 400 ok"
    assert expand(ranges=[[9, 9], [2, 3], [3, 3]]) == "2\tstep 2 ok\n3\tstep 3 ok\n9\tstep 9 ok"
    assert expand(anchor_id="5", before=1, after=0) == "4\tstep 4 ok\n5\tstep 5 ok"


def test_a_pattern_with_context(expand):
    assert re.findall(r"(?m)^\d+", expand(pattern="STEP (1|3|400) ", context=1)) == "1 2 3 4 399 400".split()
    assert expand(pattern="absent") == "[no line matches]"
    assert expand(b"a\nung\xfcltig\n", pattern="ltig", context=0) == "2\tung\ufffdltig"


def test_a_pattern_copied_from_a_view_finds_its_coloured_line(expand):
    line = "\x1b[31mFAILED\x1b[0m test_a\r"
    assert expand(f"ok\r\n{line}\n", pattern="^FAILED test_a$", context=0) == f"2\t{line}"


def test_the_id_of_a_view_that_was_not_shortened_is_refused_clearly(core):
    with pytest.raises(PayloadError, match="'None' is no capsule id"):
        core.expand(core.reduce("small").capsule_id)


def test_a_range_deep_in_a_large_original(expand):
    output = "".join(f"line {number}\n" for number in range(1, 400_001))
    assert expand(output, start_line=333_333, end_line=333_333) == "333333\tline 333333"


def test_a_huge_line_is_paged_by_bytes_without_splitting_a_character(core):
    line = "語" * 30_000
    parts = list(pages(core, {"capsule_id": core.store.put(f"a\n{line}\nb".encode()), "start_line": 2, "end_line": 2}))
    assert len(parts) > 3
    assert re.sub(r"\[… line continues.*?\]", "", "".join(parts)) == f"2\t{line}"


def test_paging_goes_on_after_a_huge_line(core):
    parts = list(pages(core, {"capsule_id": core.store.put(b"a\n" + b"x" * 50_000 + b"\nb")}))
    assert [part[:3] for part in parts] == ["1\ta", "2\tx", "3\tb"]
    assert parts[1].endswith('[… line continues: {"start_byte": 12002, "end_byte": 50002}]')


def test_a_match_in_a_huge_line_is_shown_with_its_byte_range(expand):
    text = expand("x" * 3_000_000 + "needle" + "y" * 1_000_000, pattern="needle")
    assert "xxneedleyy" in text
    assert len(text) < 1_000


def test_a_page_fits_the_host(core):
    payload = {"capsule_id": core.store.put(PAD.encode())}
    assert len(core.call("expand", payload, caller=Caller(host=HostLimits(max_chars=1_000))).text) <= 1_000


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ({"start_line": 401}, "has 400 lines"),
        ({"start_line": 5, "end_line": 4}, "is empty"),
        ({"start_line": 0}, "at least 1"),
        ({"start_byte": 10**9}, "bytes"),
        ({"start_line": 1, "start_byte": 1}, "only one of"),
        ({"pattern": "(?<=a)b"}, "look-around"),
        ({"ranges": [[1]]}, "pairs"),
    ],
)
def test_a_bad_request_names_the_cause(expand, payload, message):
    with pytest.raises(PayloadError, match=message):
        expand(**payload)


def test_paging_gives_every_line_once():
    with isolated_engine(environ={"CAPSULE_CACHE_BACKEND": "memory"}) as engine:

        @given(st.lists(st.text("aé語 \t\r", max_size=40), min_size=1, max_size=80), st.integers(100, 400))
        def check(lines, size):
            capsule_id = engine.store.put("".join(f"{line}\n" for line in lines).encode())
            shown = "\n".join(pages(engine, {"capsule_id": capsule_id, "max_chars": size}))
            assert shown.split("\n") == [f"{number}\t{line}" for number, line in enumerate(lines, 1)]

        check()
