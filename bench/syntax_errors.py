"""Measure how well an edit's answer tells broken syntax, on the real commits of git repositories.

    python bench/syntax_errors.py REPOSITORY...

A real commit is taken to be sound, so a report on one is a false alarm.
Then one bracket is deleted from the code that the commit added, and silence on that is a miss.
"""

import argparse
import collections
import itertools
import random
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from capsule_core import Engine
from capsule_plugins.files.diff import Differences
from capsule_plugins.files.syntax import new_error
from capsule_plugins.project.index.registry import Languages
from capsule_plugins.project.language import Language
from capsule_plugins.project.languages.syntax import parse

_LARGEST = 200_000


def _git(repository: Path, *words: str) -> str:
    return subprocess.run(["git", "-C", repository, *words], capture_output=True, check=False).stdout.decode(
        errors="replace"
    )


def _changes(repository: Path, languages: Languages) -> Iterator[tuple[str, Language, str, str]]:
    """Give the changed source files of the latest commits, with both versions; at most three for each commit."""
    log = _git(repository, "log", "--no-merges", "-2000", "--raw", "--no-abbrev", "--no-renames", "--format=%x00")
    for commit in log.split("\0"):
        found = re.findall(r"(?m)^:\d+ \d+ (\w+) (\w+) M\t(.+)$", commit)
        code = [(*each, language) for each in found if (language := languages.of(each[2])) and language.grammar]
        for old, new, name, language in code[:3]:
            before, after = (_git(repository, "cat-file", "blob", each) for each in (old, new))
            if before and 0 < len(after) <= _LARGEST:
                yield name, language, before, after


def _damaged(before: str, after: str, language: Language, chance: random.Random) -> tuple[str, int] | None:
    """Delete a bracket that is in no string or comment from an added line, and give that line's number too."""
    assert language.grammar
    added = {at for _, new in Differences(before.split("\n"), after.split("\n")).changes for at in new}
    source, brackets = after.encode(), []
    pending = [parse(language.grammar, source)]
    while pending:
        node = pending.pop()
        pending += node.children
        is_bracket = node.type in tuple("()[]{}") and not node.is_missing and node.start_point[0] in added
        if is_bracket and node.parent and not re.search("interpolation|substitution|jsx_expression", node.parent.type):
            brackets.append(node)
    if not brackets:
        return None
    node = chance.choice(brackets)
    return (source[: node.start_byte] + source[node.end_byte :]).decode(), node.start_point[0] + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", type=Path)
    parser.add_argument("--changes", type=int, default=150, help="changed files to take from each repository")
    options, chance = parser.parse_args(), random.Random(0)
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as state:
        engine = Engine(state)
        for repository in options.repositories:
            for name, language, before, after in itertools.islice(
                _changes(repository, Languages(engine)), options.changes
            ):
                count = counts[language.name]
                count["real"] += 1
                if error := new_error(name, before, after, engine):
                    count["false alarms"] += 1
                    print(f"false alarm in {name}: {error!r}")
                if damaged := _damaged(before, after, language, chance):
                    error = new_error(name, before, damaged[0], engine)
                    line = re.search(r"line (\d+)", error or "")
                    count["broken"] += 1
                    count["missed"] += not error
                    count["within 3 lines"] += bool(line and abs(int(line[1]) - damaged[1]) <= 3)
    columns = ("real", "false alarms", "broken", "missed", "within 3 lines")
    print("language", *columns, sep=" | ")
    for name, count in [*sorted(counts.items()), ("all", sum(counts.values(), collections.Counter[str]()))]:
        print(name, *(count[each] for each in columns), sep=" | ")


if __name__ == "__main__":
    main()
