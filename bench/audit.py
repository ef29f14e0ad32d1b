"""Time `capsule audit` against a bare `json.loads` loop, on logs that are made from the recorded runs.

python bench/audit.py [--gigabytes 2] [--runs FOLDER] [--keep FOLDER]
"""

import argparse
import gzip
import itertools
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

BARE_LOOP = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    with path.open("rb") as log:
        for line in log:
            json.loads(line)
"""
CLAUDE_TOOLS = {"shell": "Bash", "read": "Read", "grep": "Grep", "glob": "Glob", "edit": "Edit", "write": "Write"}


def claude_rows(events, cwd):
    """With the fields that Claude Code writes on every row, and its second copy of each result."""

    def row(kind, content, message=(), **fields):
        ids = {"parentUuid": "0" * 36, "uuid": "1" * 36, "sessionId": "2" * 36, "isSidechain": False}
        body = {"role": kind, "content": content, **dict(message)}
        return {**ids, "userType": "external", "cwd": cwd, "version": "2", "type": kind, "message": body, **fields}

    for number, event, tokens, cached in events:
        if event["kind"] == "prompt":
            yield row("user", event["text"])
        elif event["kind"] == "assistant":
            usage = {"input_tokens": tokens - cached, "cache_read_input_tokens": cached, "output_tokens": 200}
            reply = {"id": f"msg_{number}", "model": "claude", "usage": usage}
            yield row("assistant", [{"type": "text", "text": event["text"]}], reply)
        else:
            given, key, output = event["input"], f"toolu_{number}", event["output"]
            given = {"file_path": given["path"], **given} if event["tool"] == "read" else given
            call = {"type": "tool_use", "id": key, "name": CLAUDE_TOOLS.get(event["tool"], "Other"), "input": given}
            yield row("assistant", [call], reply)
            result = {"type": "tool_result", "tool_use_id": key, "content": output}
            yield row("user", [result], toolUseResult={"stdout": output, "stderr": ""})


def codex_rows(events, cwd):
    def row(kind, **payload):
        return {"type": kind, "payload": payload}

    yield row("session_meta", cwd=cwd)
    for number, event, tokens, cached in events:
        if event["kind"] == "call":
            given, key = event["input"], f"call_{number}"
            name, given = ("exec_command", {"cmd": given["command"]}) if "command" in given else ("other", given)
            yield row("response_item", type="function_call", name=name, call_id=key, arguments=json.dumps(given))
            header = f"Wall time: 0.1 seconds\nProcess exited with code {event['exit_code'] or 0}\nOutput:\n"
            yield row("response_item", type="function_call_output", call_id=key, output=header + event["output"])
            continue
        role = "user" if event["kind"] == "prompt" else "assistant"
        yield row("response_item", type="message", role=role, content=[{"type": "output_text", "text": event["text"]}])
        usage = {"input_tokens": tokens, "cached_input_tokens": cached, "output_tokens": 200}
        info = {
            "total_token_usage": {"total_tokens": number},
            "last_token_usage": usage,
            "model_context_window": 258400,
        }
        yield row("event_msg", type="token_count", info=info)


def as_log(run):
    """Give a run's host and its log, with the date left open. Counters are made up from the sizes."""
    host = "codex" if run.name.startswith(("codex", "mini")) else "claude"
    events, tokens, cached = [], 12_000, 0
    for number, event in enumerate(map(json.loads, gzip.decompress(run.read_bytes()).splitlines())):
        events.append((number, event, tokens, cached))
        cached = tokens if event["kind"] == "assistant" else cached
        tokens += len(event.get("output") or event.get("text") or "") // 4
    rows = (codex_rows if host == "codex" else claude_rows)(
        events, f"/home/user/{run.name.split('--')[1].split('__')[0]}"
    )
    lines = (json.dumps({"timestamp": "@WHEN@", **row}, separators=(",", ":"), ensure_ascii=False) for row in rows)
    return host, "".join(f"{line}\n" for line in lines).encode(errors="replace")


def write_logs(home, runs, size):
    folders = {"claude": home / ".claude/projects/work", "codex": home / ".codex/sessions"}
    for number, (host, log) in enumerate(itertools.cycle(map(as_log, sorted(runs.glob("*.jsonl.gz"))))):
        when = datetime.fromtimestamp(time.time() - number * number % 31 * 86_400, UTC).isoformat()
        folders[host].mkdir(parents=True, exist_ok=True)
        size -= (folders[host] / f"rollout-{number}.jsonl").write_bytes(log.replace(b"@WHEN@", when.encode()))
        if size <= 0:
            return


def measure(argv, home):
    """Give seconds, CPU seconds and peak bytes. A small parent keeps this script's own memory out of the peak."""
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "usage = resource.getrusage(resource.RUSAGE_CHILDREN); print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"
    )
    env = {"HOME": str(home), "CAPSULE_STATE": str(home / "state"), "PATH": os.environ["PATH"]}
    began = time.perf_counter()
    cpu, peak = subprocess.check_output([sys.executable, "-c", parent, *argv], env=env).split()
    return time.perf_counter() - began, float(cpu), int(peak) * 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--runs", type=Path, default=Path(__file__).parents[2] / "shared/bench/runs/dev")
    parser.add_argument("--keep", type=Path, help="Write the logs under this folder, and leave them there.")
    options = parser.parse_args()
    if not any(options.runs.glob("*.jsonl.gz")):
        parser.error(f"{shlex.quote(str(options.runs))} holds no recorded runs; name their folder with --runs")
    with tempfile.TemporaryDirectory() as scratch:
        home = options.keep or Path(scratch)
        write_logs(home, options.runs, options.gigabytes * 1e9)
        loop = [sys.executable, "-c", BARE_LOOP, home]
        audit = [sys.executable, "-m", "capsule_cli", "audit", "--output", home / "audit.json"]
        # Side by side: on shared cores even CPU time drifts from one minute to the next.
        with ThreadPoolExecutor(2) as threads:
            bare, ours = threads.map(measure, [loop, audit], [home, home])
        report = json.loads((home / "audit.json").read_text())
    integrity = report["integrity"]
    assert integrity["size"] >= options.gigabytes * 1e9 and not integrity["damaged"], integrity
    print(f"{report['files']['read']:,} logs, {integrity['size'] / 1e9:.2f} GB, {integrity['lines']:,} lines")
    print(f"json.loads {bare[0]:.1f} s; audit {ours[0]:.1f} s in {ours[2] / 1e6:.0f} MB")
    print(f"ratio {ours[0] / bare[0]:.2f} ({ours[1] / bare[1]:.2f} in CPU time: {ours[1]:.1f} s to {bare[1]:.1f} s)")
    return int(ours[1] > 1.5 * bare[1] or ours[2] >= 150e6)


if __name__ == "__main__":
    sys.exit(main())
