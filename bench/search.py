"""Measure `search`: the right page on the Python documentation, and speed at 100,000 passages.

    python bench/search.py quality [--form html|rst] [--questions FILE]
    python bench/search.py speed

It needs Debian's python3-doc, and ripgrep for `speed`. It exits with 1 if a target is missed.
"""

import argparse
import contextlib
import re
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from capsule_core import Caller, Engine, project_of
from capsule_plugins.knowledge.index.database import CHUNK_BITS, Database

DOCS = Path("/usr/share/doc/python3/html").resolve()
QUESTIONS = {
    "tuning": Path(__file__).with_name("data").joinpath("search_questions.txt"),
    "held out": Path(__file__).with_name("data").joinpath("search_held_out_questions.txt"),
}


def questions(file):
    rows = [line.split("|") for line in file.read_text().splitlines() if not line.startswith("#")]
    return [(question.strip(), set(pages.split())) for question, pages in rows]


def page_of(path):
    name = Path(path).relative_to(DOCS).as_posix()
    return name.removeprefix("_sources/").removesuffix(".rst.txt").removesuffix(".html")


def plain_rankers(engine, caller):
    """FTS5 as it comes, with BM25 over the question's words, on the very text that Capsule indexed."""
    with Database.of(engine.within(project_of(caller.cwd))) as index:
        pages = {record.id: page_of(record.path) for record in index.records()}
        passages = [(pages[at >> CHUNK_BITS], text) for at, text in index.db.execute("SELECT id, text FROM chunk")]
    whole = {}
    for page, text in passages:
        whole.setdefault(page, []).append(text)
    units = {"passages": passages, "pages": [(page, "\n".join(texts)) for page, texts in whole.items()]}
    for unit, rows in units.items():
        for tokenizer in ("unicode61", "porter"):
            db = sqlite3.connect(":memory:")
            db.execute(f"CREATE VIRTUAL TABLE plain USING fts5(page UNINDEXED, text, tokenize={tokenizer})")
            db.executemany("INSERT INTO plain VALUES (?, ?)", rows)

            def first_three(question, db=db):
                words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
                found = db.execute("SELECT page FROM plain(?) ORDER BY rank LIMIT 200", (words,))
                return list(dict.fromkeys(page for (page,) in found))[:3]

            yield f"plain FTS5, {unit}, {tokenizer}", first_three


def quality(options, state):
    engine, caller = Engine(state), Caller(cwd=DOCS)
    chosen = {"extensions": ["html"]} if options.form == "html" else {"include": ["_sources/**"]}
    print(engine.call("index", {"path": ".", "max_files": 1000, **chosen}, caller=caller))

    def capsule(question):
        hits = engine.call("search", {"query": question, "limit": 3}, caller=caller).data["results"][0]["hits"]
        return [page_of(hit["path"]) for hit in hits]

    rankers, met = {"Capsule": capsule, **dict(plain_rankers(engine, caller))}, True
    for title, file in ({"yours": options.questions} if options.questions else QUESTIONS).items():
        asked, right = questions(file), {}
        for name, first_three in rankers.items():
            missed = [question for question, pages in asked if pages.isdisjoint(first_three(question))]
            right[name] = len(asked) - len(missed)
            print(f"{title:9} {name:32} {right[name]}/{len(asked)}")
            if options.misses and name == "Capsule":
                print(*(f"    {question}: {capsule(question)}" for question in missed), sep="\n")
        ours = right.pop("Capsule")
        met &= ours >= 0.85 * len(asked) and ours > max(right.values())
    return met


def speed(options, state):
    """Copies of the documentation, so that a word is as common as it is in real text."""
    folder = state / "text"
    folder.mkdir(exist_ok=True)
    engine, caller = Engine(state / "speed"), Caller(cwd=folder)
    copies, started = 0, time.process_time()
    with Database.of(engine.within(project_of(caller.cwd))) as index:
        while index.chunk_count < 100_000:
            copies += 1
            for source in (DOCS / "_sources").rglob("*.txt"):
                target = folder / str(copies) / source.relative_to(DOCS / "_sources")
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(source.read_bytes() + f"\ncopy {copies}\n".encode())
            payload = {"path": str(copies), "max_files": 1000, "chunk_chars": options.chunk_chars}
            engine.call("index", payload, caller=caller)
        size = sum(file.stat().st_size for file in folder.rglob("*.txt"))
        print(f"{index.chunk_count:,} passages, {size / 1e6:.0f} MB, indexed in {time.process_time() - started:.0f} s")

    def clocks():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime

    def seconds(work, *args, **keywords):
        before = clocks()
        work(*args, **keywords)
        return [end - start for start, end in zip(before, clocks(), strict=True)]

    asked = [question for question, _ in questions(options.questions or QUESTIONS["held out"])]
    asked += ["function", "the", "return value"]
    ours, theirs = [], []
    for question in asked:
        # ripgrep gets the easiest form of the job: one literal word, and only the names of files.
        word = max(re.findall(r"\w+", question), key=len)
        command = ["rg", "--no-config", "-l", "-F", word, folder]
        ours.append(seconds(engine.call, "search", {"query": question}, caller=caller))
        theirs.append(seconds(subprocess.run, command, stdout=subprocess.DEVNULL, check=False))
    medians = {}
    for name, times in (("Capsule", ours), ("rg", theirs)):
        medians[name], cpu = (statistics.median(column) * 1000 for column in zip(*times, strict=True))
        print(f"{name:8} median {medians[name]:.1f} ms on the clock, {cpu:.1f} ms of CPU")
    won = sum(a[0] <= b[0] for a, b in zip(ours, theirs, strict=True))
    print(f"Capsule is no slower on {won} of {len(asked)} queries")
    return medians["Capsule"] <= medians["rg"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["quality", "speed"])
    parser.add_argument("--form", choices=["html", "rst"], default="html")
    parser.add_argument("--questions", type=Path, help="your own lines of `question | pages`")
    parser.add_argument("--misses", action="store_true", help="list the questions that Capsule missed")
    parser.add_argument("--chunk-chars", type=int, default=1200)
    parser.add_argument("--state", type=Path, help="keep the index here between runs")
    options = parser.parse_args()
    with contextlib.nullcontext(options.state) if options.state else tempfile.TemporaryDirectory() as state:
        Path(state).mkdir(exist_ok=True)
        return not {"quality": quality, "speed": speed}[options.what](options, Path(state).absolute())


if __name__ == "__main__":
    sys.exit(main())
