"""What bench/fuzz.py feeds, and what must hold whatever it is fed."""

import contextlib
import copy
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from capsule_core import CapsuleError, HostLimits, Reader
from capsule_core.plugin import parse_command
from capsule_plugins.hosts.codex.cells import only_prints
from capsule_plugins.research.documents.toml_file import Toml
from capsule_plugins.research.plan.expressions import Expression
from capsule_plugins.research.plan.validation import valid_prereg

RECORDINGS = Path(__file__).resolve().parents[1] / "tests/plugins/profiles/recordings"


class Target(NamedTuple):
    samples: Callable[[], list[str]]
    run: Callable
    """Takes a text, a source of chance and an engine."""


def rows(template, count=40):
    return "".join(template.replace("§", str(number)) + "\n" for number in range(1, count + 1))


# Each output with a command that would print it.
OUTPUTS = {
    "pytest -v": "==== test session starts ====\ncollected 41 items\n\n"
    + rows("tests/test_a.py::test_b[§] PASSED   [ §%]")
    + "==== FAILURES ====\n____ test_c ____\n\n>   assert a == 2\nE   assert 1 == 2\n\ntest_a.py:9: AssertionError\n"
    "==== warnings summary ====\na.py:3: DeprecationWarning: old\n==== short test summary info ====\n"
    "FAILED test_a.py::test_c - assert 1 == 2\n==== 1 failed, 40 passed in 0.1s ====\n",
    "python a.py": "Traceback (most recent call last):\n"
    + rows('  File "/lib/site-packages/a/b.py", line §, in f§\n    return g(x)\n           ^^^^')
    + "KeyError: 'x'\n",
    "git diff": rows(
        "diff --git a/f§.py b/f§.py\nindex 1a..2b 100644\n--- a/f§.py\n+++ b/f§.py\n@@ -1,2 +1,2 @@\n a\n-b\n+c", 12
    ),
    "git log": rows(
        f"commit {'a' * 39}§\nAuthor: A <a@example.com>\nDate:   Mon Jan 1 10:00:00 2024 +0000\n\n    Fix §\n", 9
    ),
    "git status": 'On branch main\nUntracked files:\n  (use "git add <file>..." to include)\n'
    + rows("\tbuild/out/file§.o"),
    "git blame a.py": rows("1a2b3c4d (A Name 2024-01-01 10:00:00 +0000 §) value = §"),
    "rg -n -C1 total": rows("src/a/b/c.py:§0:    total = §\nsrc/a/b/c.py-§1-    more\n--"),
    "cat -n a.py": rows("     §\t    total_§ = combine(first, second)"),
    "find . -type f": rows("./src/deep/folder§/name.py"),
    "ls -l": "total 8\n" + rows("-rw-r--r-- 1 user user  12§ Jan  1 10:00 name§.txt"),
    "tree": ".\n" + rows("├── folder§\n│   └── name.py"),
    "curl api": json.dumps(
        {"items": [{"id": n, "ok": n != 7, "tags": ["a"], "x": {"y": n / 3}} for n in range(60)]}, indent=1
    ),
    "./events": rows('{"time": "2024-01-01T10:00:§", "level": "info", "message": "served §"}'),
    "./report": "id,name,score\n" + rows('§,"name, §",0.§', 90),
    "kubectl get pods": "NAME      READY   STATUS    AGE\n" + rows("web-§     1/1     Running   §d", 60),
    "./server": rows("2024-01-01 10:00:0§,123 INFO [main] \x1b[32mGET\x1b[0m /a/§ 200 in §ms\r") + "ERROR lost\n",
    "pip install a": rows("Collecting p§\n  Downloading p§-1.0-py3-none-any.whl (§ kB)") + "Successfully installed p\n",
    "make": rows("[ §%] Building C object a/f§.c.o\ngcc -O2 -c f§.c -o f§.o")
    + "f.c:1:2: error: no\nmake: *** Error 1\n",
}
COMMANDS = [
    "cd a && FOO=1 uv run --with x python -X dev -m pytest -k 'a or b' 2>&1 | tail -n 5 >out; echo \"$(date)\" # raw",
    "cat <<'E' | sudo -u me bash -lc \"env A=1 timeout 5 rg -n x\"\nbody\nE\nsed -n '1,20p;40,60p' a.py < in",
    "for f in *.py; do nl -ba $f | sed -n 3,9p; done; find . -name x -exec grep -n y {} + | xargs -n 1 head -5",
    "if git -C x diff --stat; then `which a` \\\n b; fi & tail -n +3 .env.example && awk 'NR>=3 && NR<=9' b",
]
SOURCE = OUTPUTS["cat -n a.py"]


def output_samples():
    recorded = [f"make check\n{path.read_text(encoding='utf-8')}" for path in sorted(RECORDINGS.iterdir())]
    return [f"{command}\n{output}" for command, output in OUTPUTS.items()] + recorded


def shorten(output, command, chance, engine):
    exit_code, data = chance.choice([0, 1, None]), output.encode(errors="surrogatepass")
    view = engine.reduce(
        data,
        command=command,
        exit_code=exit_code,
        reader=chance.choice([None, Reader(str(chance.randrange(40)))]),
        profile=chance.choice(["auto"] * 40 + [profile.name for profile in engine.profiles]),
        host=chance.choice([HostLimits(), HostLimits(), HostLimits(max_chars=1500)]),
    )
    if view.shortened:
        assert engine.expand(view.capsule_id) == data
        assert engine.count_tokens(view.text) <= engine.count_tokens(data.decode(errors="replace"))
        assert not exit_code or f"[exit {exit_code}; " in view.text
        engine.store.delete(view.capsule_id)


def run_output(text, chance, engine):
    command, _, output = text.partition("\n")
    shorten(output, command, chance, engine)


def run_command(text, chance, engine):
    parse_command(text)
    shorten(SOURCE, text, chance, engine)


JUNK = [None, True, 0, -1, 1e99, "", "x", "\ud800", "\0", "../..", [], [None], ["x"], [{}], {}, {"type": "text"}]


def with_junk(value, chance):
    """Put a value of another shape somewhere inside *value*."""
    if not isinstance(value, (dict, list)) or not value or chance.random() < 0.15:
        return chance.choice(JUNK)
    value, key = copy.copy(value), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_junk(value[key], chance)
    return value


def tool_uses(text):
    patch = f"*** Begin Patch\n*** Update File: a.py\n@@\n+{text}\n*** End Patch"
    return [
        ("Bash", {"command": text}, {"stdout": SOURCE, "stderr": ""}),
        ("Bash", {"command": "make"}, text),
        (
            "Read",
            {"file_path": text, "offset": 3},
            {"type": "text", "file": {"content": text, "startLine": 3, "numLines": 9}},
        ),
        ("Grep", {"pattern": "x", "output_mode": "content"}, {"mode": "content", "content": text, "filenames": []}),
        ("Glob", {"pattern": "*"}, {"filenames": text.split(" ")}),
        ("Edit", {"file_path": "a.py", "old_string": "a", "new_string": text}, {}),
        ("MultiEdit", {"file_path": "a.py", "edits": [{"new_string": text}]}, {}),
        ("TodoWrite", {"todos": [{"content": text, "status": "completed"}]}, {}),
        ("update_plan", {"plan": [{"step": text, "status": "pending"}]}, "ok"),
        ("apply_patch", {"command": patch}, "Success"),
        ("mcp__other__get", {"q": text}, {"content": [{"type": "text", "text": text}]}),
        ("mcp__capsule__capsule", {"action": "file", "payload": {"path": text}}, [{"type": "text", "text": text}]),
    ]


def run_event(text, chance, engine):
    tool, arguments, response = chance.choice(tool_uses(text))
    names = "SessionStart UserPromptSubmit PreCompact Stop PostToolUseFailure ModuleReport ModuleResult".split()
    session = str(chance.randrange(20))
    event = {
        "hook_event_name": chance.choice([*names, *["PreToolUse", "PostToolUse"] * 4]),
        "session_id": session,
        "cwd": str(Path.cwd()),
        "tool_use_id": f"call_{chance.randrange(9)}",
        "tool_name": tool,
        "tool_input": arguments,
        "tool_response": response,
        "source": "compact",
        **dict.fromkeys(["prompt", "last_assistant_message", "text"], text),
        "error": f"Exit code 2\n{text}",
    }
    field = chance.choice([*event, *["tool_input", "tool_response"] * 6])
    if chance.random() < 0.6 and field != "cwd":
        event[field] = with_junk(event[field], chance)
    arguments = {"host": chance.choice(["claude", "codex"]), **event}
    afterwards = []
    answer = engine.plugins.hook.capsule_host_call(
        arguments=arguments, meta={"threadId": session}, engine=engine, afterwards=afterwards
    )
    for work in afterwards:
        work()
    said = json.loads(answer).get("hookSpecificOutput", {})
    assert said.get("permissionDecision") != "allow" and "updatedInput" not in said


PROMPTS = [
    "Fix the failing test in src/a.py, but do not touch `b/c.ts`. Then show the full output.\n1. Run pytest -k x"
]
FILTER = {
    "name": "a",
    "match_command": "^make\\b",
    "replace": [{"pattern": "(\\d+)%", "replacement": "<$1$&$2>", "flags": "gi"}],
    "match_output": [{"pattern": "up to date$", "message": "done", "unless": "error"}],
    "strip_lines_matching": ["^gcc"],
    "include": "[a-z]+|x*",
    "truncate_lines_at": 30,
    "tail_lines": 20,
    "on_empty": "nothing",
    "tests": [{"input": "gcc\nkept", "expected": ["kept"], "absent": ["gcc"]}],
}


def run_filters(text, chance, engine):
    if chance.random() < 0.5 and len(text) < 2000:
        text = json.dumps({"filters": [with_junk(FILTER, chance)]})
    (engine.state.folder("") / "filters.json").write_bytes(text.encode(errors="surrogatepass"))
    try:
        engine.call("filters", {"operation": "test"})
    except CapsuleError:
        return
    shorten(OUTPUTS["make"], "make", chance, engine)


CHECKS = [
    "abs(results.slope - 2) < 0.1 and not results['bad'] or len(results.rows[1:]) in [1, 2]",
    "0 < round(sum(results.rows) / max(results.rows), 2) ** 2 % 7 // 1 <= -min(1, results.deep.x)",
    "all(results.flags) != any(results.flags) and results.name == 'a' * 2 and results.none is None",
    "results.rows[-1] * 10 ** 300 > 1e308 if results.flags[0] else 'a' in results.name",
]
RESULTS = {
    "slope": 2.05,
    "bad": False,
    "rows": [1, 2.5, 3],
    "deep": {"x": 0},
    "flags": [True],
    "name": "a",
    "none": None,
}
PREREG = """hypothesis = "x is large."
predictions = ["x is above 0.5."]
analysis_plan = "Measure x."
[results_contract]
x = "The measurement."
[[checks]]
id = "main"
kind = "expr"
expr = "results.x > 0.5"
[[checks]]
id = "figure"
kind = "artifact"
path = "results/figures/*.svg"
"""
CELLS = [
    'const r = await tools.exec_command({cmd: "ls"}); text(r.output.trim());',
    "for (const r of await Promise.all(['a'].map(cmd => tools.exec_command({cmd})))) text(`${r.output}`)",
]


def run_check(text, chance, engine):
    results = dict(RESULTS)
    key = chance.choice(list(results))
    results[key] = with_junk(results[key], chance)
    with contextlib.suppress(CapsuleError):
        expression = Expression(text)
        expression.constant_part()
        assert isinstance(expression.holds(results), bool)


def run_prereg(text, chance, engine):
    with contextlib.suppress(CapsuleError):
        valid_prereg(Toml.parse(text, "prereg.toml"))


TARGETS = {
    "profiles": Target(output_samples, run_output),
    "commands": Target(lambda: COMMANDS, run_command),
    "events": Target(lambda: [*COMMANDS, *PROMPTS * 3, SOURCE, OUTPUTS["pytest -v"], "src/a.py"], run_event),
    "cells": Target(lambda: CELLS, lambda text, chance, engine: only_prints(text)),
    "filters": Target(lambda: [json.dumps({"filters": [FILTER]})], run_filters),
    "checks": Target(lambda: CHECKS, run_check),
    "plans": Target(lambda: [PREREG], run_prereg),
}
