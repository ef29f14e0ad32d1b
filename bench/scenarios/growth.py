"""A server that runs for long, and a store that grows large."""

import collections
import hashlib
import os
import re
import statistics
import sys
import time
from pathlib import Path

import zstandard

from capsule_core import recovery_id
from capsule_core.plugin import CacheSettings
from scenarios.support import check_exact, in_child, output_of, replacement_in, server, show, tool_event


def conversation(calls):
    """One session that never compacts: a prompt, nine commands with their results, and a stop, over and over."""
    for turn in range(calls // 20):
        yield {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": f"Fix test {turn} in src/m{turn}.py"}
        for step in range(9):
            name = f"{turn}_{step}"
            if step % 3:
                rows = (f"{n:6}\t    total_{name}_{n} = combine(first[{n * 7}], second)\n" for n in range(1, 150))
                command, output = f"cat -n src/m{name}.py", "".join(rows)
            else:
                command, output = f"pytest -v -k t{name}", output_of(name).decode(errors="replace")
            yield tool_event("PreToolUse", command, f"call_{name}")
            yield tool_event("PostToolUse", command, f"call_{name}", output)
        yield {"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "Done."}


def resident_mib(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def seconds_for(work, *arguments, **named):
    began = time.perf_counter()
    result = work(*arguments, **named)
    return time.perf_counter() - began, result


def long_lived_server(trial):
    """Each result is timed beside an empty call, so that a change in the machine's load cancels out."""
    calls, shown = trial.size(10_000, 200), {}
    hooks, empties, memory = collections.defaultdict(list), collections.defaultdict(list), {}
    variables = os.environ | {"CAPSULE_STATE": str(trial.state)}
    with server([sys.executable, "-m", "capsule_cli"], env=variables, cwd=trial.workspace) as (process, call):
        for number, event in enumerate(conversation(calls)):
            tenth = number * 10 // calls
            took, answer = seconds_for(call, "hook", host="claude", **event)
            if event["hook_event_name"] == "PostToolUse":
                view = replacement_in(answer)
                assert view, f"call {number} was not shortened"
                shown[recovery_id(view)] = event["tool_response"]["stdout"].encode()
                hooks[tenth].append(took)
                empties[tenth].append(seconds_for(call, "hook", host="claude")[0])
                memory[tenth] = resident_mib(process)
    shown.pop(None, None)

    def count_exact():
        engine = trial.engine()
        return sum(engine.expand(capsule_id) == original for capsule_id, original in shown.items())

    assert in_child(count_exact) == len(shown) > 0
    assert not trial.errors(), trial.errors()
    early, late = (statistics.median(hooks[tenth]) for tenth in (1, 9))
    slowing = late / early * statistics.median(empties[1]) / statistics.median(empties[9])
    report = (
        f"{calls:,} hook calls; from the second tenth to the last, memory {memory[1]:.1f} to {memory[9]:.1f} MiB, "
        f"a result's median {early * 1000:.1f} to {late * 1000:.1f} ms, or {slowing:.2f} times against an empty call"
    )
    assert trial.quick or (memory[9] <= 1.1 * memory[1] and slowing <= 1.25), report
    return report


def large_store(trial):
    entries, calls = trial.size(10 * CacheSettings().max_entries, 500), trial.size(500, 10)
    small, large = (trial._replace(folder=trial.folder / name) for name in ("small", "large"))

    def fill():
        """Write the documented format directly: storing each capsule durably would take minutes."""
        engine, compressor = large.engine(max_entries=2 * entries), zstandard.ZstdCompressor()
        for shard in range(256):
            engine.state.folder(f"capsules/{shard:02x}")
        for number in range(entries):
            name = hashlib.sha256(data := f"filler {number}".encode()).hexdigest()
            (large.state / f"capsules/{name[:2]}/{name}.zst").write_bytes(compressor.compress(data))
        engine.maintain(force=True)  # It lists the bodies that it finds.
        origins = "INSERT INTO origin SELECT id, 'output', substr(id, 5, 3), NULL, used FROM capsule"
        engine.state.database("capsules/catalogue.db", "").execute(origins)

    def round_trip(engine, name):
        check_exact(engine, {show(engine, name): name})

    def compare():
        engines = [each.engine(max_entries=2 * entries) for each in (small, large)]
        times = [[seconds_for(round_trip, engine, f"call {n}")[0] for engine in engines] for n in range(calls)]
        assert engines[1].store.usage().entries == entries + calls
        hourly, _ = seconds_for(engines[1].maintain, force=True)
        shrinking, removed = seconds_for(
            engines[1].store.collect, CacheSettings(max_entries=entries // 10, min_recent=0)
        )
        assert removed == entries + calls - entries // 10
        return (*map(statistics.median, zip(*times, strict=True)), hourly, shrinking)

    in_child(fill)
    fresh, full, hourly, shrinking = in_child(compare)
    report = (
        f"shortening and expanding takes {fresh * 1000:.2f} ms on a new store and {full * 1000:.2f} ms "
        f"at {entries:,} capsules ({full / fresh:.2f} times); the hourly pass takes {hourly:.1f} s there, "
        f"and collecting nine tenths {shrinking:.1f} s"
    )
    assert trial.quick or full <= 2 * fresh, report
    return report
