"""Build a retrieval task set from the histories of local git repositories.

    python bench/retrieval_tasks.py PROJECTS SET.json NAME=REPOSITORY@PIN... [--most 100] [--reworded FILE]

The files of each PIN are written to PROJECTS/NAME. A task is the message of a later commit, and its right answer is
the lines that the commit edited, traced back to the pin. The first commits that pass the filters below are taken.
Symbol bounds never come from Capsule: C's are Universal Ctags', and the others' are the prototype's, as in dev.json.

--reworded takes {commit: text} as JSON, and keeps only those commits, with that text as the query.
"""

import argparse
import functools
import io
import json
import re
import runpy
import subprocess
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared/bench/retrieval"
MOST_DAYS, MOST_FILES, MOST_LINES, MOST_SYMBOLS = 730, 3, 80, 6
SHORTEST_TITLE, LONGEST_QUERY = 29, 1000
CODE = [f"*.{suffix}" for suffix in ("c", "h", "go", "rs", "py", "js", "jsx", "cjs", "mjs", "ts", "tsx")]
NOT_GOLD = re.compile(
    r"(^|/)([\w-]*tests?|testing|testdata|test[-_]?utils?|__\w+__|fixtures?|fuzz|docs?|examples?|playground|bench\w*"
    r"|scripts?|vendor|deps|third_party)/|(^|/)(test_[^/]*|tests?\.\w+)$|[._-](tests?|spec|test-d|pb|d)\.\w+$"
)
CHORE = re.compile(
    r"\b(chore|refactor\w*|typos?|spelling|lint\w*|clippy|style|docs?|documentation|comments?|bump|release|revert"
    r"|renam\w+|clean ?up|tidy\w*|simplif\w+|unused|whitespace|reformat|tests?|ci|deps|upgrade|merge|prepare)\b",
    re.I,
)
NOISE = re.compile(r"(?im)^[\w-]+-(by|id|to):.*|https?://\S+|\(?(\b(fix\w*|clos\w+|resolv\w+|refs?):? )?#\d+\)?")
COMMENT = re.compile(r"\s*(//|/\*|\*( |/|$)|# |$)")
HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n((?:[-+\\].*\n)*)")


class Hunk(NamedTuple):
    """Lines `first` to `first + removed - 1` are replaced. An insertion comes after line `first`."""

    first: int
    removed: int
    added: int
    lines: list[str]


def git(repository, *arguments, stdin=None):
    return subprocess.run(["git", "-C", repository, *arguments], input=stdin, stdout=subprocess.PIPE, check=True).stdout


def write_tree(repository, pin, root):
    """Write the regular files of *pin*. Unlike `git archive`, this takes a partial clone, which lacks large files."""
    files = re.findall(rb"100\d+ blob (\w+)\t([^\0]+)", git(repository, "ls-tree", "-rz", pin))
    blobs = io.BytesIO(git(repository, "cat-file", "--batch", stdin=b"".join(blob + b"\n" for blob, _ in files)))
    for _, path in files:
        if (size := blobs.readline().split()[-1]) != b"missing":
            (file := root / path.decode()).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(blobs.read(int(size) + 1)[:-1])


def hunks(repository, before, after, path):
    diff = git(repository, "diff", "-U0", "--no-ext-diff", before, after, "--", path).decode(errors="replace")
    return [
        Hunk(int(first), int(removed or 1), int(added or 1), [line[1:] for line in body.splitlines()])
        for first, removed, _, added, body in HUNK.findall(diff)
    ]


def traced(line, changes):
    """Give the number that *line* has after *changes*, or `None` if they replace it."""
    if any(each.first <= line < each.first + each.removed for each in changes):
        return None
    return line + sum(each.added - each.removed for each in changes if each.first < line)


@functools.cache
def prototype():
    return runpy.run_path(str(SHARED / "proto.py"))


@functools.cache
def symbols(file):
    """List (name, kind, first, last), with each class before its members."""
    if file.suffix not in (".c", ".h"):
        return [
            (name, kind, *bounds) for name, kind, _, *bounds in prototype()["symbols"](file.suffix, file.read_bytes())
        ]
    command = ["ctags", "--language-force=C", "--kinds-C=fsgudv", "--fields=+ne", "--output-format=json", file]
    tags = map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    kinds = {"function": "function", "macro": "value", "variable": "value"}
    found = [
        (tag["name"], kinds.get(tag["kind"], "type"), tag["line"], tag["end"])
        for tag in tags
        if tag.get("end", 0) > tag.get("line", 0) and "scope" not in tag
    ]
    return sorted(found, key=lambda symbol: symbol[2])


def edits(repository, pin, commit, root, path):
    """Give the edited lines by symbol, in the pin's numbers; `None` if one of them came after the pin."""
    back, by_symbol = hunks(repository, f"{commit}^", pin, path), {}
    for hunk in hunks(repository, f"{commit}^", commit, path):
        if all(map(COMMENT.match, hunk.lines)):
            continue
        for line in [traced(each, back) for each in range(hunk.first, hunk.first + max(hunk.removed, 1))]:
            if line is None:
                return None
            # What is inserted after a closing brace is outside the symbol.
            outside = not hunk.removed and not path.endswith(".py")
            around = [each for each in symbols(root / path) if each[2] <= line <= each[3] - outside]
            if not any(re.match(r"tests?(\.|$)", name) for name, *_ in around):
                by_symbol.setdefault(around[-1] if around else None, []).append(line)
    return by_symbol


def gold(repository, pin, commit, root, paths):
    files, found = [], []
    for path in paths:
        if not (root / path).is_file() or (by_symbol := edits(repository, pin, commit, root, path)) is None:
            return None
        files += [path] * bool(by_symbol)
        found += [
            dict(zip(("file", "name", "kind", "start", "end", "edited_lines"), (path, *symbol, lines), strict=True))
            for symbol, lines in by_symbol.items()
            if symbol
        ]
    return {"gold_files": files, "gold_symbols": found} if 0 < len(found) <= MOST_SYMBOLS else None


def small_commits(repository, pin):
    """Give (commit, message, source files) for the commits after *pin* that are small and no chores, oldest first."""
    until = int(git(repository, "log", "-1", "--format=%ct", pin)) + MOST_DAYS * 86400
    options = ["--reverse", "--no-merges", "--no-renames", "--numstat", "--full-history", "--format=%x00%H%x01%B%x01"]
    log = git(repository, "log", *options, f"--until={until}", f"{pin}..HEAD", "--", *CODE)
    for entry in log.decode(errors="replace").split("\0")[1:]:
        commit, message, counts = entry.split("\x01")
        changed = [row.split("\t") for row in counts.strip().splitlines()]
        source = {path: (a, b) for a, b, path in changed if not NOT_GOLD.search(path)}
        size = sum(int(count) for pair in source.values() for count in pair if count != "-")
        title = (message := NOISE.sub("", message).strip()).partition("\n")[0]
        is_task = len(title) >= SHORTEST_TITLE and not CHORE.search(title)
        if is_task and 0 < len(source) <= MOST_FILES and size <= MOST_LINES:
            yield commit, message[:LONGEST_QUERY], list(source)


def names_gold(query, answer):
    words = set(re.findall(r"\w+", query))
    names = [symbol["name"].rpartition(".")[2] for symbol in answer["gold_symbols"]]
    return any(name in words for name in [*names, *(Path(path).stem for path in answer["gold_files"])])


def tasks_of(name, repository, pin, root, reworded):
    titles = set()
    for commit, message, paths in small_commits(repository, pin):
        title = message.partition("\n")[0]
        if title in titles or (reworded is not None and commit not in reworded):
            continue
        if answer := gold(repository, pin, commit, root, paths):
            titles.add(title)
            query, kind = (message, "commit") if reworded is None else (reworded[commit], "report")
            task = {"id": f"{name}-{commit[:8]}", "project": name, "kind": kind, "query": query}
            yield task | {"source_commit": commit, "names_gold": names_gold(query, answer), **answer}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("projects", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("pins", nargs="+", metavar="NAME=REPOSITORY@PIN")
    parser.add_argument("--most", type=int, default=100, help="tasks from each repository")
    parser.add_argument("--reworded", type=Path)
    args = parser.parse_args()
    reworded = json.loads(args.reworded.read_text(encoding="utf-8")) if args.reworded else None
    projects, queries = {}, []
    for each in args.pins:
        if not (parts := re.fullmatch(r"([\w.-]+)=(.+)@(\w+)", each)):
            parser.error(f"{each} is not NAME=REPOSITORY@PIN")
        name, repository, pin = parts.groups()
        if not (root := args.projects / name).exists():
            write_tree(repository, pin, root)
        found = [
            task for _, task in zip(range(args.most), tasks_of(name, repository, pin, root, reworded), strict=False)
        ]
        print(name, len(found), flush=True)
        projects[name] = {"commit": git(repository, "rev-parse", pin).decode().strip()}
        queries += found
    args.out.write_text(json.dumps({"format": 1, "projects": projects, "queries": queries}), encoding="utf-8")


if __name__ == "__main__":
    main()
