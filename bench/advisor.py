"""Replay recorded runs through the advisor: what it withholds, what it injects, and what its ledger holds.

python bench/advisor.py [--strict] [FOLDER OF RUNS]
"""

import argparse
import collections
import gzip
import json
import re
import statistics
import tempfile
import time
from pathlib import Path

import bpe_openai

from capsule_core import Caller, Engine, Reader
from capsule_core.events import AfterTool, BeforeCompaction, BeforeTool, PlanItem, Prompt, Reply, Start, ToolCall
from capsule_plugins.advisor.plugin import capsule_event

RUNS = Path(__file__).resolve().parents[2] / "shared/bench/runs/dev"
KINDS = {"shell": "shell", "read": "read", "grep": "search", "glob": "list", "edit": "edit", "write": "write"}
# What the ledger is checked against. It shares no code with the product.
PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)
SHELL_EDIT = re.compile(r"(?s)\Acat (?:<< ?'?EOF'? )?>>? ?([\w./-]+)\s|\Ased -i .*['\"] ([\w./-]+)\Z")
DIFFED = re.compile(r"^diff --git a/\S+ b/(\S+)$", re.MULTILINE)
SUMMARY = re.compile(
    r"^(?:=* (?:tests finished: )?(?P<counts>.*\d+ (?:passed|failed|errors?)\b.*?),? in [\d.]+ ?s.*"
    r"|Ran (?P<ran>\d+) tests? in .*\s+(?P<result>OK|FAILED).*)$",
    re.MULTILINE,
)


def tool_call(event, number):
    given = event["input"]
    if given.get("name") == "update_plan":
        plan = tuple(PlanItem(step["step"], step["status"] == "completed") for step in given["args"]["plan"])
        return ToolCall(kind="plan", call_id=str(number), plan=plan, arguments=given)
    return ToolCall(
        kind=KINDS.get(event["tool"], "other"),
        name=event["tool"],
        call_id=str(number),
        command=given.get("command", ""),
        paths=tuple([given["path"]] if given.get("path") else PATCHED.findall(given.get("patch", ""))),
        arguments=given,
    )


class Replay:
    """One run, in a conversation of its own."""

    def __init__(self, engine, name, events, costs=None):
        self.engine, self.costs = engine, costs
        self.cwd = Path(events[0]["cwd"] or "/code")
        self.common = {"host": "replay", "reader": Reader(name), "cwd": self.cwd}
        self.injected, self.withheld = [], []
        self.notify(Prompt(text=events[0]["text"], **self.common))
        for number, event in enumerate(events):
            if event["kind"] == "call":
                call = tool_call(event, number)
                if self.notify(BeforeTool(call=call, **self.common)).withhold:
                    self.withheld.append(call)
                self.notify(AfterTool(call=call, output=event["output"], exit_code=event["exit_code"], **self.common))
        self.status = engine.call("advisor", {"operation": "status"}, caller=Caller(cwd=self.cwd, reader=Reader(name)))

    def notify(self, event):
        started = time.process_time()
        reply = capsule_event(event, self.engine)
        if self.costs is not None:
            self.costs[type(event).__name__].append(time.process_time() - started)
        if reply and reply.context:
            self.injected.append(reply.context)
        return reply or Reply()

    def compact(self):
        self.notify(BeforeCompaction(**self.common))
        return self.notify(Start(source="compact", **self.common)).context


def edited_files(events):
    calls = [each for each in events if each["kind"] == "call" and not each["exit_code"]]
    edits = [tool_call(each, 0) for each in calls if each["tool"] in ("edit", "write")]
    return {path for edit in edits for path in edit.paths}


def shell_edited_files(events):
    commands = [each["input"]["command"] for each in events if each.get("tool") == "shell" and not each["exit_code"]]
    return {match[1] or match[2] for command in commands if (match := SHELL_EDIT.match(command))}


def diffed_files(events):
    """The files in the agent's own view of its uncommitted work, however it changed them."""
    diffs = [each for each in events if re.search(r"git diff(?: --cached)?$", each.get("input", {}).get("command", ""))]
    return {path for each in diffs for path in DIFFED.findall(each["output"])}


def last_summary(events):
    found = [
        match
        for each in events
        if each.get("tool") == "shell" and not re.match(r"cat [^<>]*$|grep|sed -n", each["input"]["command"])
        for match in SUMMARY.finditer(each["output"])
    ]
    return found[-1] if found else None


def holds_summary(ledger, summary):
    tests = next((line for line in ledger.splitlines() if line.startswith("Tests:")), "")
    if summary["counts"]:
        return all(count in tests for count in re.findall(r"\d+ (?:passed|failed|error)", summary["counts"]))
    return summary["ran"] in tests and summary["result"].lower() in tests.lower().replace("passed", "ok")


def missing_files(ledger, paths, cwd):
    return {path for path in paths if path.removeprefix(f"{cwd}/") not in ledger}


def report_budget(engine, runs):
    costs = collections.defaultdict(list)
    replays = {name: Replay(engine, name, events, costs) for name, events in runs.items()}
    stopped = {name: replay.withheld for name, replay in replays.items() if replay.withheld}
    reads = sorted(replay.status.data["reads"] for replay in replays.values())
    count = bpe_openai.get_encoding("o200k_base").encode
    tokens = [sum(len(count(text)) for text in replay.injected) for replay in replays.values()]
    print(f"Runs with a withheld call: {len(stopped)} of {len(runs)} ({len(stopped) / len(runs):.1%})")
    for name, calls in stopped.items():
        print(f"  {name}: {len(calls)}, first {calls[0].command or calls[0].arguments}")
    high = reads[len(reads) * 95 // 100]
    print(f"Reads in a run: median {statistics.median(reads):.0f}, 95th percentile {high}, most {reads[-1]}")
    longest = max(sum(map(len, replay.injected)) for replay in replays.values())
    print(f"Injected in a run: mean {statistics.mean(tokens):.1f} tokens, at most {longest} characters")
    prompts = [engine.call("advisor", {"prompt": events[0]["text"]}).data for events in runs.values()]
    print(f"Prompts taken to ask for raw output: {sum(each['raw_output'] for each in prompts)}")
    for kind, times in costs.items():
        print(f"{kind}: median {statistics.median(times) * 1e3:.2f} ms, mean {statistics.mean(times) * 1e3:.2f} ms CPU")


def report_ledger(engine, runs, share):
    totals, longest = collections.Counter(), 0
    for name, events in runs.items():
        kept = events[: round(len(events) * share)]
        replay = Replay(engine, f"{name} {share}", kept)
        ledger = replay.compact()
        longest = max(longest, len(ledger))
        for kind, paths in (("edited", edited_files(kept) | shell_edited_files(kept)), ("diffed", diffed_files(kept))):
            missing = missing_files(ledger, paths, replay.cwd)
            totals.update({kind: len(paths), f"{kind} held": len(paths) - len(missing), f"{kind} runs": bool(paths)})
            if missing:
                print(f"  {name} lacks the {kind} {', '.join(sorted(missing))[:150]}")
        if summary := last_summary(kept):
            held = holds_summary(ledger, summary)
            totals.update({"tested": 1, "tested held": held})
            if not held:
                print(f"  {name} lacks {summary[0]!r}")
    print(
        f"Cut at {share:.0%}: {totals['edited held']} of {totals['edited']} edited files "
        f"({totals['edited runs']} runs), {totals['diffed held']} of {totals['diffed']} files in a git diff "
        f"({totals['diffed runs']} runs), {totals['tested held']} of {totals['tested']} last test outcomes; "
        f"longest text {longest} characters"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", type=Path, nargs="?", default=RUNS)
    parser.add_argument("--strict", action="store_true", help="Use the advisor's strict mode.")
    arguments = parser.parse_args()
    files = sorted(arguments.runs.glob("*.jsonl.gz"))
    if not files:
        parser.error("that folder holds no *.jsonl.gz runs")
    runs = {
        file.name.partition(".")[0]: [*map(json.loads, gzip.decompress(file.read_bytes()).splitlines())]
        for file in files
    }
    with tempfile.TemporaryDirectory() as state:
        engine = Engine(state, environ={"CAPSULE_ADVISOR_STRICT": "1"} if arguments.strict else {})
        report_budget(engine, runs)
        for share in (0.5, 0.75, 1):
            report_ledger(engine, runs, share)


if __name__ == "__main__":
    main()
