import json
import os
import re
import signal
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_core import Caller, Effect, Engine, HostLimits, PayloadError, Reader
from capsule_core.plugin import CacheSettings
from capsule_plugins.commands.parts import _share
from tests.cli.support import is_gone, timed_out_once_begun, wait_until, written_pid

SLEEPER = "sh -c 'echo $$ > {0}.tmp; mv {0}.tmp {0}; exec sleep 600'; true"


def has_ended(pid_file):
    return is_gone(written_pid(pid_file))


def noisy(name, lines=3_000):
    return f"seq -f '{name} record %g was handled' {lines}"


@pytest.fixture
def batch(engine, workspace):
    def call(*commands, caller=None, **payload):
        return engine.call("batch", {"commands": commands, "index_output": False, **payload}, caller=caller)

    return call


def test_each_command_keeps_its_place_its_status_and_its_exact_output(batch, engine):
    result = timed_out_once_begun(
        lambda timeout_ms: batch(
            {"command": "sleep 0.1; printf 'caf\\351'", "label": "slow"},
            "echo bad >&2; exit 3",
            {"command": "no-such-program"},
            {"command": "echo partial; touch begun; sleep 600", "timeout_ms": timeout_ms},
            {"command": "true", "cwd": "gone"},
            {"command": "echo", "args": ["$HOME;"]},
        )
    )
    parts = result.data["results"]
    assert [part["exit_code"] for part in parts] == [0, 3, 127, 124, 1, 0]
    assert [engine.expand(parts[at]["capsule_id"]) for at in (0, 1, 3, 5)] == [
        b"caf\xe9",
        b"bad\n",
        b"partial\n",
        b"$HOME;\n",
    ]
    assert result.text.startswith("## slow\ncaf\ufffd\n[exit 0]\n## echo bad >&2; exit 3\nbad\n[exit 3]\n")
    assert "is not a folder" in result.text
    assert result.text.endswith(f"[2 ok, 4 failed; capsule expand {result.capsule_id}]")
    assert result.exit_code == 3


def test_eight_commands_run_at_the_same_time(batch):
    meet = "touch {}; until [ $(ls | wc -l) -eq 8 ]; do sleep 0.05; done"
    assert batch(*map(meet.format, range(8)), concurrency=8).exit_code == 0


def test_concurrency_is_a_limit(batch):
    assert batch(*["mkdir lock && sleep 0.05 && rmdir lock"] * 4, concurrency=1).exit_code == 0


@pytest.mark.parametrize("max_chars", [900, 2_000, 8_000])
def test_the_budget_holds_and_each_cut_part_names_its_own_capsule(batch, engine, max_chars):
    result = batch(noisy("a"), "echo short", noisy("b") + "; exit 2", noisy("c"), max_chars=max_chars)
    assert len(result.text) <= max_chars
    assert "short\n[exit 0]" in result.text
    assert "[exit 2; " in result.text
    ids = re.findall(r"capsule expand (cap_\w+)", result.text)
    assert [engine.expand(each).split(b"\n")[1_499] for each in ids[:3]] == [
        f"{name} record 1500 was handled".encode() for name in "abc"
    ]


def test_a_long_part_gets_what_short_ones_leave(batch, workspace):
    lines = [f"value_{n} = {n * n}" for n in range(200)]
    (workspace / "a.py").write_text("\n".join(lines))
    result = batch("cat a.py", *["true"] * 7, max_chars=5_000)
    assert "\n".join(lines) in result.text


def test_raw_output_comes_whole_and_leaves_the_others_their_share(batch, workspace):
    (workspace / "a.py").write_text(source := "".join(f"value_{n} = {n * n}\n" for n in range(40)))
    result = batch({"command": noisy("a"), "profile": "raw"}, "cat a.py", max_chars=2_000)
    assert result.text.count("was handled\n") == 3_000
    assert source in result.text


def test_the_hosts_limit_is_a_budget_too(batch):
    assert len(batch(noisy("a"), noisy("b"), caller=Caller(host=HostLimits("host", 1_500))).text) <= 1_500


@given(st.integers(0, 10_000), st.lists(st.integers(0, 5_000), min_size=1, max_size=8))
def test_shares_are_fair_and_never_add_up_to_more_than_the_room(room, needs):
    left = room
    for at, need in enumerate(needs):
        given_ = min(need, _share(left, needs[at:]))
        assert given_ >= (need if sum(needs) <= room else min(need, room // len(needs)))
        left -= given_
    assert left >= 0


def test_lines_that_the_budget_cut_do_not_count_as_shown(batch, workspace):
    (workspace / "a.py").write_text("".join(f"value_{n} = {n * n}\n" for n in range(300)))
    assert "value_200 =" not in batch("cat a.py", max_chars=800, caller=Caller(reader=Reader("s"))).text
    assert "value_200 =" in batch("cat a.py", caller=Caller(reader=Reader("s"))).text


def test_the_manifest_lists_the_parts_and_keeps_them_from_the_collector(batch, engine):
    result = batch("echo one", "true --token=FAKE-123456")
    engine.store.collect(CacheSettings(max_entries=0, min_recent=1))
    manifest = engine.expand(result.capsule_id).decode()
    assert [engine.expand(line.split()[0]) for line in manifest.splitlines()] == [b"one\n", b""]
    assert "FAKE" not in manifest


def test_queries_find_what_the_view_left_out_in_this_batch_alone(batch, engine):
    batch("echo zebra from another batch", index_output=True)
    command = {"command": f"{noisy('a', 400)}; echo the zebra escaped; {noisy('b', 400)}", "label": "zoo"}
    result = batch(command, noisy("c", 400), queries=["zebra"], index_output=True, max_chars=3_000)
    (hit,) = result.data["queries"][0]["hits"]
    assert hit["capsule_id"] == result.data["results"][0]["capsule_id"]
    assert "the zebra escaped" in result.text.partition("## queries")[2]
    assert len(result.text) <= 3_000


def test_indexing_masks_secrets_and_skips_the_never_store_list(batch, engine, workspace):
    (workspace / ".env").write_text("walrus=FAKE-1\n")
    (workspace / "log").write_text("otter PASSWORD=FAKE-654321\n")
    result = batch("cat .env", "cat log", index_output=True, queries=["walrus"])
    assert "walrus=FAKE-1" in result.text
    assert "not searched, as it is not stored: cat .env" in result.text
    assert result.data["results"][0]["capsule_id"] is None
    found = engine.call("search", {"queries": ["otter", "walrus"]}).text
    assert "PASSWORD=" in found
    assert "FAKE" not in found


def test_without_a_store_all_output_comes_with_no_id(workspace):
    (workspace / "file").touch()
    payload = {"commands": [noisy("a", 500) + "; exit 4"], "max_chars": 500}
    result = Engine(workspace / "file/state").call("batch", payload)
    assert result.text.count("was handled\n") == 500
    assert "[exit 4]" in result.text
    assert "cap_" not in result.text


def test_cancelling_ends_every_child_and_starts_no_more(batch, workspace):
    caller, pids = Caller(), [workspace / "a", workspace / "b"]
    threading.Thread(
        target=lambda: (wait_until(lambda: all(map(os.path.exists, pids))), caller.cancelled.set())
    ).start()
    result = batch(*map(SLEEPER.format, "ab"), "touch started", concurrency=2, caller=caller)
    assert all(map(has_ended, pids))
    assert not (workspace / "started").exists()
    assert [part["status"] for part in result.data["results"]] == ["failed", "failed", "skipped"]


@pytest.mark.parametrize("signal_", [signal.SIGINT, signal.SIGTERM])
def test_stopping_the_command_line_ends_every_child(workspace, signal_):
    payload, pids = {"commands": list(map(SLEEPER.format, "ab"))}, [workspace / "a", workspace / "b"]
    with subprocess.Popen([sys.executable, "-m", "capsule_cli", "call", "batch", json.dumps(payload)]) as process:
        wait_until(lambda: all(map(os.path.exists, pids)))
        process.send_signal(signal_)
    assert process.returncode != 0
    assert all(map(has_ended, pids))


@pytest.mark.parametrize(
    ("more", "payload", "cause"),
    [
        (["true"] * 32, {}, "1 to 32"),
        ([" "], {}, "command is empty"),
        ([{"command": "true", "timeout_ms": 1}], {}, "timeout_ms must be at least"),
        ([], {"concurrency": 9}, "at most 8"),
        ([], {"queries": ["x"]}, "need index_output"),
        ([], {"caller": Caller(allowed=Effect.READ)}, "only reads"),
    ],
)
def test_a_bad_batch_is_refused_before_anything_runs(batch, workspace, more, payload, cause):
    with pytest.raises(PayloadError, match=cause):
        batch(f"touch {workspace}/ran", *more, **payload)
    assert not (workspace / "ran").exists()
