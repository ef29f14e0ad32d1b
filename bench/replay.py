"""Answer the runs benchmark's protocol through the hooks' own code: one run on stdin, a line for each call on stdout.

python bench/replay.py [--lossless] [--without-module]

What Capsule adds beside the results (its tool schemas, the advisor's lines, refusals) is no part of the answers.
`bench/savings.py` charges it.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from capsule_core import Engine
from tests.plugins.hosts.replay import Replay

CLAUDE_TOOLS = ("read", "grep", "glob", "write")


class Run:
    """A recording does not name its host, so its tools do: only Claude Code has a Read."""

    def __init__(self, engine, *, module=True, session="replay"):
        self.engine, self.session = engine, session
        self.claude_route = "claude" if module else "claude-without-module"
        self.route = self.replay = self.opening = None
        self.injected, self.refusals = [], []

    def __call__(self, event):
        """Give the text that the model is sent for a call, and `None` for other events."""
        if event["kind"] == "prompt":
            self.opening = event
        if event["kind"] != "call":
            return None
        tool, arguments = event["tool"], event["input"]
        in_claude = tool in CLAUDE_TOOLS or "old" in arguments
        self.enter(self.claude_route if in_claude else self.route or "codex")
        sent = self.replay.deliver(tool, arguments, event["output"], event["exit_code"])
        if sent.withheld:
            # The recorded agent went on with this result, so it insists in the way that the refusal names.
            self.refusals.append(sent.result)
            if tool == "shell":
                arguments = {**arguments, "command": f"{arguments['command']} # capsule_force=true"}
            sent = self.replay.deliver(tool, arguments, event["output"], event["exit_code"])
        self.injected += filter(None, [sent.context])
        return sent.result

    def enter(self, route):
        if route != self.route:
            opening = self.opening or {}
            self.replay = Replay(self.engine, route, session=self.session, cwd=Path(opening.get("cwd") or "/project"))
            if self.route is None:
                self.injected += filter(None, [self.replay.prompt(opening.get("text", ""))])
            self.route = route


def environment(*, lossless):
    return {"CAPSULE_LOSSLESS": "1"} if lossless else {}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lossless", action="store_true", help="omit nothing")
    parser.add_argument("--without-module", action="store_true", help="Claude Code with its plugin modules off")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as state:
        run = Run(Engine(state, environ=environment(lossless=options.lossless)), module=not options.without_module)
        for event in map(json.loads, sys.stdin.buffer):
            if (shown := run(event)) is not None:
                print(json.dumps({"shown": shown}), flush=True)


if __name__ == "__main__":
    main()
