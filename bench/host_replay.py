"""Play recorded runs through the real hosts, and compare what the model was sent with what `bench/replay.py` gives.

python bench/host_replay.py [--runs 5] [--host codex|claude] [FOLDER]

The scripted model makes each recorded call, and the host's own tool gives the recorded output:
a shell prints it from its start-up file and never runs the command, a stand-in for ripgrep prints the hits,
and a file is written just before it is read or edited. Needs `codex` and `claude` on PATH.
"""

import argparse
import difflib
import gzip
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from capsule_plugins.hosts.claude.results import split_numbered  # noqa: E402
from tests.plugins.hosts.driver import Cell, Host, Shell, Tool  # noqa: E402
from tests.plugins.hosts.replay import host_call  # noqa: E402

GROUPS = {"claude": "cc-", "codex": "codex-"}
COMPARED = ("shell", "read", "grep", "glob")
HOSTS_WORDS = r"$|Found \d+ file|No (matches|files) found|\[Showing |\(Results are "
SHELL_STAND_IN = """case $BASH_EXECUTION_STRING in __CODEX_SNAPSHOT_*) ;; *)
  cat "$HOME/output"; exit "$(cat "$HOME/status")" ;;
esac
"""
RIPGREP_STAND_IN = """#!/bin/sh
[ "$1" = --version ] && exec echo ripgrep 14.1.0
cat "$HOME/output"
"""


def load(path, project):
    """Give a run's events, moved into *project*."""
    text = gzip.decompress(path.read_bytes()).decode()
    return [json.loads(line) for line in re.sub(r"/home/user/runs/[\w.-]*\w", str(project), text).split("\n") if line]


def files_in(rows):
    """A pattern for the name at the start of each printed hit."""
    names = {found[1] for row in rows if (found := re.match(r"([^\s:]+):\d+:", row))}
    return f"({'|'.join(map(re.escape, sorted(names, reverse=True)))})[:-]"


def as_grep_prints_today(output):
    """The recorded version of Claude Code left files unsorted. A note on paging needs hits that were not recorded."""
    rows, by_file = re.sub(r"\n\n\[Showing .*", "", output).split("\n"), {}
    prefix, name = files_in(rows), ""
    for row in rows:
        name = found[1] if (found := re.match(rf"{prefix}\d", row)) else name
        by_file.setdefault(name, []).append(row)
    blocks = ("\n".join(by_file[name]).removesuffix("\n--") for name in sorted(by_file))
    return ("\n--\n" if "--" in rows else "\n").join(blocks)


class Stage:
    """Sets the scene for each call, so that the host's tool gives the recorded output."""

    def __init__(self, host):
        self.host, self.files = host, []
        (host.home / "bin").mkdir()
        (host.home / "bin/rg").write_text(RIPGREP_STAND_IN)
        (host.home / "bin/rg").chmod(0o755)
        (host.home / "output").touch()
        (host.home / "shell.sh").write_text(SHELL_STAND_IN)
        if host.name == "claude":
            host.env |= {"USE_BUILTIN_RIPGREP": "0", "PATH": f"{host.home}/bin:{host.env['PATH']}"}
        else:
            config = f'[shell_environment_policy.set]\nBASH_ENV = "{host.home}/shell.sh"\n'
            (host.config / "config.toml").write_text(config)

    def step(self, call):
        while self.files:
            self.files.pop().unlink(missing_ok=True)
        tool, arguments, output = call["tool"], call["input"], call["output"]
        name, tool_input = host_call(self.host.name, tool, arguments)
        if tool == "shell":
            self.print(output, call["exit_code"] or 0)
            (workdir := self.inside(arguments.get("cwd") or ".")).mkdir(parents=True, exist_ok=True)
            return Shell(arguments["command"], {"yield_time_ms": 30_000, "workdir": str(workdir)})
        if tool == "read" and (numbered := split_numbered(output)[0]):
            rows = [row.partition("\t") for row in numbered.split("\n")]
            self.write(arguments["path"], "\n" * (int(rows[0][0]) - 1) + "\n".join(row[2] for row in rows))
        elif tool in ("grep", "glob"):
            self.search(arguments, output)
        elif name == "Edit":
            self.write(arguments["path"], arguments["old"])
        elif name == "Write":
            self.files.append(self.inside(arguments["path"]))
        elif name == "apply_patch":
            self.before_patch(arguments["patch"])
            return Cell(f"text(await tools.apply_patch({json.dumps(arguments['patch'])}))")
        return Tool(name, tool_input) if self.host.name == "claude" or tool != "other" else Cell("text('Plan updated')")

    def search(self, arguments, output):
        rows = [row for row in output.split("\n") if not re.match(HOSTS_WORDS, row)]
        place = self.inside(arguments.get("path") or ".")
        is_file = bool(place.suffix) and not place.is_dir()
        self.write(place, "") if is_file else place.mkdir(parents=True, exist_ok=True)
        if (arguments.get("options") or {}).get("output_mode") == "content":
            self.print("".join(json.dumps(message) + "\n" for message in self.hits(rows, is_file)))
            return
        for age, row in enumerate(rows):  # The host sorts by age.
            self.write(row, "")
            os.utime(self.inside(row), (1e9 - age, 1e9 - age))
        self.print("".join(f"{self.inside(row)}\0" for row in rows))

    def hits(self, rows, is_file):
        """Turn printed hits back into ripgrep's messages. The host hands it a single file as a descriptor."""
        prefix = "()" if is_file else files_in(rows)
        found = filter(None, (re.fullmatch(rf"{prefix}(\d+)([:-])(.*)", row, re.DOTALL) for row in rows))
        for name, group in itertools.groupby(found, lambda hit: hit[1]):
            path = {"path": {"text": "/proc/self/fd/3" if is_file else str(self.inside(name))}}
            yield {"type": "begin", "data": path}
            for hit in group:
                line = {"lines": {"text": f"{hit[4]}\n"}, "line_number": int(hit[2]), "submatches": []}
                yield {"type": "match" if hit[3] == ":" else "context", "data": path | line}
            yield {"type": "end", "data": path | {"binary_offset": None}}

    def before_patch(self, patch):
        for verb, path, body in re.findall(r"^\*\*\* (\w+) File: (.+)\n((?:(?!\*\*\* ).*\n)*)", patch, re.MULTILINE):
            kept = (line[3:] if line.startswith("@@ ") else line[1:] for line in body.split("\n") if line[:1] != "+")
            self.write(path, "" if verb == "Add" else "\n".join(kept))

    def print(self, output, status=0):
        (self.host.home / "output").write_bytes(output.encode(errors="replace"))
        (self.host.home / "status").write_text(str(status))

    def write(self, path, text):
        self.files.append(file := self.inside(path))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode(errors="replace"))

    def inside(self, path):
        """A recording is data: whatever path it names, nothing outside the scratch project is touched."""
        place = (self.host.project / path).resolve()
        return place if place.is_relative_to(self.host.project) else self.host.project / "elsewhere"


def result_in(host, text):
    """Take away the host's own frame, which the recordings lack too."""
    if host == "codex":
        return json.loads(text[text.index("{") :])["output"] if '"output":' in text else text
    return re.sub(r"\n*<system-reminder>.*", "", text, flags=re.DOTALL)


def compare(name, path, scratch):
    host = Host(name, scratch)
    events = load(path, host.project)
    events[0]["cwd"] = str(host.project)
    calls = [event for event in events if event["kind"] == "call"]
    for call in calls:
        call["output"] = as_grep_prints_today(call["output"]) if call["tool"] == "grep" else call["output"]
    protocol = "".join(json.dumps(event) + "\n" for event in events)
    replayed = subprocess.check_output([sys.executable, ROOT / "bench/replay.py"], input=protocol, text=True)
    expected = [json.loads(line)["shown"] for line in replayed.splitlines()]

    stage = Stage(host)
    host.install()
    rights = ("-s", "workspace-write")
    if name == "claude":
        rights = ("--permission-mode", "acceptEdits", "--allowedTools", "Grep,Glob")
    steps = [lambda _, call=call: stage.step(call) for call in calls]
    stage.print("stand-in")
    if name == "codex" and "stand-in" not in host.play([Shell("true")], *rights).outputs[0]:
        sys.exit(f"Codex's sandbox cannot see {scratch}, so recorded commands would run. Set TMPDIR outside /dev.")
    run = host.play(steps, *rights, prompt=events[0]["text"], timeout=900)
    rows = zip(calls, expected, (result_in(name, output) for output in run.outputs), strict=True)
    return [(call, replay, sent) for call, replay, sent in rows if call["tool"] in COMPARED]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT.parent / "shared/bench/runs/dev")
    parser.add_argument("--runs", type=int, default=5, help="for each host, spread evenly over its recordings")
    parser.add_argument("--host", choices=GROUPS)
    options = parser.parse_args()
    differences = 0
    for name in [options.host] if options.host else GROUPS:
        paths = sorted(options.folder.glob(f"{GROUPS[name]}*.jsonl.gz"))
        if not paths:
            parser.error(f"{options.folder} holds no runs of {name}")
        for path in paths[:: max(1, len(paths) // options.runs)][: options.runs]:
            with tempfile.TemporaryDirectory() as scratch:
                rows = compare(name, path, scratch)
            unequal = [(call, replay, sent) for call, replay, sent in rows if replay != sent]
            sizes = [
                sum(map(len, texts)) for texts in zip(*((call["output"], *rest) for call, *rest in rows), strict=True)
            ]
            print(f"{path.name}: {len(rows) - len(unequal)} of {len(rows)} results identical;", end=" ")
            print("characters recorded {:,}, replayed {:,}, sent {:,}".format(*sizes), flush=True)
            for call, replay, sent in unequal[:5]:
                print(f"  {call['tool']} {json.dumps(call['input'])[:100]}")
                changes = difflib.unified_diff(replay.split("\n"), sent.split("\n"), "replay", "host", n=0, lineterm="")
                print(*(f"    {line[:140]}" for line in itertools.islice(changes, 7)), sep="\n")
            differences += len(unequal)
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main())
