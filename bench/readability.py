"""Can a model that was told nothing of the format read the views?

python bench/readability.py ask FOLDER [--seed N]    writes FOLDER/exam/*.md, and the key beside that folder
python bench/readability.py mark FOLDER              marks FOLDER/exam/answers.json

In between, give a fresh model the exam folder and nothing else.
"""

import argparse
import collections
import gzip
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import replay

from capsule_core import Engine

RUNS = Path(__file__).resolve().parents[2] / "shared/bench/runs/dev"
TRANSCRIPT_CHARS = 70_000
INSTRUCTIONS = """Each file here is part of a coding agent's session, followed by questions about it.
Answer from the text alone.
Write answers.json: an object from the id of each question to an object with the fields that it asks for.
"""
PASSING_TESTS = "import pytest\n\n@pytest.mark.parametrize('n', range(300))\ndef test_fine(n):\n    assert n >= 0\n"
WARNINGS = "".join(f"int helper_{n}(void) {{ int unused_{n}; return {n}; }}\n" for n in range(60))
# Real programs with one planted fault each: the files, the command, and where and what the fault is.
FAULTS = [
    (
        {
            "test_a.py": f"{PASSING_TESTS}\n@pytest.mark.parametrize('n', range(20))\ndef test_rate(n):\n"
            "    import prices\n    prices.rate(n)\n",
            "prices.py": "RATES = {}\n\ndef rate(n):\n    return RATES['eur'] * n\n",
        },
        f"{sys.executable} -m pytest -v -p no:cacheprovider",
        ("prices.py", 4, "KeyError"),
    ),
    (
        {"lib.c": f"{WARNINGS}int total(void) {{ return missing_sum; }}\n{WARNINGS.replace('helper', 'other')}"},
        "gcc -Wall -c lib.c",
        ("lib.c", 61, "missing_sum"),
    ),
    (
        {
            "a.test.js": "const t = require('node:test');\nfor (let n = 0; n < 200; n++) t(`fine ${n}`, () => {});\n"
            "t('cart', () => require('./cart.js')());\n",
            "cart.js": "module.exports = () => {\n  const cart = null;\n  return cart.items;\n};\n",
        },
        "node --test",
        ("cart.js", 3, "null"),
    ),
    (
        {
            "job.py": "for n in range(2000):\n    print(f'2026-01-01 10:00:{n % 60:02} INFO batch {n} done')\n"
            "    if n == 1500:\n        int('seven')\n"
        },
        f"{sys.executable} -u job.py",
        ("job.py", 4, "seven"),
    ),
]


def true_lines(event):
    """(file, number, text) of each line of a read or a search, taken from the original."""
    given, output = event["input"], event["output"]
    if event["tool"] == "read":
        return [(given["path"], int(n), text) for n, text in re.findall(r"(?m)^(\d+)\t(.*)", output)]
    if ranged := re.fullmatch(r"sed -n '(\d+),\d+p' (\S+)", given.get("command", "")):
        return [(ranged[2], n, text) for n, text in enumerate(output.split("\n"), int(ranged[1]))]
    return [(path, int(n), text) for path, n, text in re.findall(r"(?m)^([\w./-]+):(\d+):(.*)", output)]


def questions_on(number, event, shown):
    lines = true_lines(event)
    counts = collections.Counter(text.strip() for _, _, text in lines)
    is_search = event["tool"] == "grep" or not event["input"].get("command", "sed").startswith("sed")
    for (path, text), count in collections.Counter((path, text) for path, _, text in lines).items():
        if is_search and count > 1 and len(text.strip()) > 12 and count == counts[text.strip()]:
            question = f"By call {number}'s result, on which lines of {path} is `{text.strip()}`? Give all as `lines`."
            yield "places of equal hits", question, {"lines": [n for _, n, other in lines if other == text]}
    for at, (path, line, text) in enumerate(lines):
        if counts[text.strip()] > 1 or not 25 < len(text.strip()) < 120:
            continue
        kind = "hit" if is_search else "referred to" if text not in shown else "read"
        if is_search or event["tool"] == "read":
            question = (
                f"In call {number}'s result, where is the line `{text.strip()}`? Give `file` in full, and `line`."
            )
            yield f"place of a line: {kind}", question, {"file": path, "line": line}
        if not is_search and 0 < at < len(lines) - 2:
            question = (
                f"You want to edit the file as call {number} shows it. Give `old_string`: the line `{text.strip()}` "
                "with the line before it and the two after it, exactly as they are in the file."
            )
            yield f"edit: {kind}", question, {"old_string": "\n".join(each[2] for each in lines[at - 1 : at + 3])}


def functions_of(number, event, shown):
    """Ask for each whole Python function of a read, of which the view may only refer to a part."""
    lines = [text for _, _, text in true_lines(event)]
    if event["tool"] != "read" and not event["input"].get("command", "").startswith("sed"):
        return
    for start, line in enumerate(lines):
        if not (match := re.fullmatch(r"( *)def \w+\(.*:", line)) or lines.count(line) > 1:
            continue
        ends = (at for at in range(start + 1, len(lines)) if lines[at][: len(match[1]) + 1].strip())
        body = "\n".join(lines[start : next(ends, start)]).rstrip()
        if 6 <= body.count("\n") <= 45:
            kind = "read" if all(each in shown for each in body.split("\n")) else "referred to"
            question = (
                f"Give as `old_string` the whole function `{line.strip()}`, exactly as the file is at call {number}."
            )
            yield f"whole function: {kind}", question, {"old_string": body}


def hunks_of(number, event):
    """Ask for both sides of each hunk of a diff."""
    hunks = re.findall(r"(?m)^(@@ [^@]+ @@).*\n((?:[ +-].*\n)+)", event["output"])
    for header, body in hunks:
        if body.count("\n") <= 45 and event["output"].count(header) == 1:
            for side, marks in (("before", " -"), ("after", " +")):
                text = "\n".join(line[1:] for line in body.splitlines() if line[0] in marks)
                question = (
                    f"Give as `old_string` the lines of call {number}'s hunk `{header}` {side} the change, unmarked."
                )
                yield "whole hunk", question, {"old_string": text}


def conversation(path, engine, generator):
    run, parts, pool = replay.Run(engine, session=path.name), [], collections.defaultdict(list)
    for event in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        if event["kind"] == "prompt":
            event = {**event, "text": "Fix the bug."}
        if (shown := run(event)) is None:
            continue
        if sum(map(len, parts)) + len(shown) > TRANSCRIPT_CHARS:
            break
        parts.append(f"### Call {len(parts) + 1}: {event['tool']} {json.dumps(event['input'])}\n{shown}\n")
        for kind, *rest in questions_on(len(parts), event, shown) if shown != event["output"] else ():
            pool[kind].append((kind, *rest))
        for kind, *rest in (*functions_of(len(parts), event, shown), *hunks_of(len(parts), event)):
            pool[kind].append((kind, *rest))
    return parts, [
        each
        for group in pool.values()
        for each in generator.sample(group, min(1 + ("whole" in group[0][0]), len(group)))
    ]


def failure(files, command, fault, engine):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        done = subprocess.run(command, shell=True, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    view = engine.reduce(done.stdout, command=command, exit_code=done.returncode)
    question = "Where is the fault, and what is it? Give `file`, `line` and `cause`."
    return [f"### {command}\n{view.text}"], [
        ("failure", question, dict(zip(("file", "line", "cause"), fault, strict=True)))
    ]


def factored(generator, engine):
    """Give views of repetitive output, each with a question on a line that has to be rebuilt."""
    names, at = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak"], generator.randrange(12, 28)
    jobs = [f"worker {n % 7} finished job {n * n} in {generator.randrange(900)}ms, zone eu-west" for n in range(40)]
    cases = [f"case {n}: expected {n * 3} got {n * 3}" for n in range(90)]
    rules = [f"  the rule on {name} access is {{}} for this bucket" for name in names[:5]]
    buckets = [line.format("off" if n in (0, 5) else "on") for n in range(8) for line in (f"== bucket-{n}", *rules)]
    lints = [f"src/{names[n // 12]}.py:{n}:1: F401 `module_{n}` imported but unused" for n in range(1, 40)]
    parts, questions = [], []
    for lines, which, line in (
        (jobs, f"about job {at * at}", jobs[at]),
        (cases, f"about case {at}", cases[at]),
        (buckets, "about cedar access of bucket-5", buckets[33]),
        (lints, f"about module_{at}", lints[at - 1]),
    ):
        parts.append(f"### Call {len(parts) + 1}\n" + engine.reduce("\n".join(lines), command="./check").text)
        question = f"Give as `old_string` the line {which}, exactly as call {len(parts)} printed it."
        questions.append(("factored line", question, {"old_string": line}))
    return parts, questions


def ask(folder, seed, key_file):
    generator, key = random.Random(seed), {}
    runs = [path for host in ("cc", "codex") for path in generator.sample(sorted(RUNS.glob(f"{host}-*")), 5)]
    (folder / "exam").mkdir(parents=True)
    (folder / "exam/README.md").write_text(INSTRUCTIONS)
    with tempfile.TemporaryDirectory() as state:
        engine = Engine(state, environ={})
        sheets = [conversation(path, engine, generator) for path in runs] + [failure(*each, engine) for each in FAULTS]
        sheets.append(factored(generator, engine))
    for number, (parts, questions) in enumerate(sheets, 1):
        key |= {f"{number}.{at}": (kind, answer) for at, (kind, _, answer) in enumerate(questions, 1)}
        asked = [f"{number}.{at}: {question}" for at, (_, question, _) in enumerate(questions, 1)]
        (folder / f"exam/{number:02}.md").write_text("\n".join([*parts, "\n## Questions", *asked, ""]))
    key_file.write_text(json.dumps(key))


def is_right(kind, given, expected):
    if kind == "failure":
        named = Path(given.get("file", "")).name, given.get("line")
        return named == (expected["file"], expected["line"]) and expected["cause"] in given.get("cause", "")
    if "lines" in expected:
        return sorted(given.get("lines", [])) == expected["lines"]
    if "old_string" in expected:
        return given.get("old_string", "").strip("\n") == expected["old_string"].strip("\n")
    # A relative path may be given with the folder that it is relative to.
    return given.get("line") == expected["line"] and given.get("file", "").endswith(expected["file"].removeprefix("./"))


def mark(folder, key_file):
    answers, marks = json.loads((folder / "exam/answers.json").read_text()), collections.defaultdict(list)
    for name, (kind, expected) in json.loads(key_file.read_text()).items():
        marks[kind].append(is_right(kind, answers.get(name, {}), expected))
        if not marks[kind][-1]:
            print(f"wrong {name}: {answers.get(name)}, not {expected}")
    for kind, results in sorted(marks.items()):
        print(f"{kind}: {sum(results)} of {len(results)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=["ask", "mark"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--key", type=Path, help="where the answers are kept; by default FOLDER/key.json")
    options = parser.parse_args()
    key = options.key or options.folder / "key.json"
    ask(options.folder, options.seed, key) if options.step == "ask" else mark(options.folder, key)
