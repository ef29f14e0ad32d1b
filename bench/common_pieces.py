"""List the words and runs of signs that many projects use and that o200k takes as one token.

    python bench/common_pieces.py FOLDER...

Each FOLDER is one project; give a few dozen, in many languages. The list goes to the `project` plugin's budget.
"""

import itertools
import random
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import bpe_openai

from capsule_plugins.project.query.budget import PIECE

MODULE = Path(__file__).resolve().parents[1] / "capsule_plugins/project/query/common_pieces.py"
SUFFIXES = {".py", ".c", ".h", ".go", ".java", ".ts", ".js", ".rs", ".md", ".txt", ".pm"}
CHARS_OF_A_FILE, CHARS_OF_A_PROJECT = 30_000, 1_500_000
LISTED = 7000
O200K = bpe_openai.get_encoding("o200k_base")


def is_token(text):
    return len(O200K.encode(text)) == 1


def pieces_in(folder):
    files = sorted(file for file in folder.rglob("*") if file.suffix in SUFFIXES and file.is_file())
    random.Random(0).shuffle(files)
    counts, size = Counter(), 0
    while files and size < CHARS_OF_A_PROJECT:
        text = files.pop().read_text(errors="replace")[:CHARS_OF_A_FILE]
        counts.update(piece.strip().lower() for piece in PIECE.findall(text))
        size += len(text)
    return counts


def literal(pieces):
    lines = textwrap.wrap(" ".join(sorted(pieces)), 88, break_on_hyphens=False)
    return "frozenset(\n{}.split()\n)".format("\n".join(repr(f"{line} ") for line in lines))


def main():
    spread = Counter()
    for folder in map(Path, sys.argv[1:]):
        # Use by many projects counts for more than heavy use by one.
        spread.update({piece: min(count, 30) ** 0.5 for piece, count in pieces_in(folder).items()})
    listed = [piece for piece, _ in spread.most_common() if is_token(piece) or is_token(f" {piece}")][:LISTED]
    MODULE.write_text(
        f'"""Common words and runs of signs that take one token. Written by bench/{Path(__file__).name}."""\n'
        f"ANYWHERE = {literal(filter(is_token, listed))}\n"
        f"AFTER_A_SPACE = {literal(itertools.filterfalse(is_token, listed))}\n"
    )
    subprocess.run([sys.executable, "-m", "ruff", "format", MODULE], check=True)


if __name__ == "__main__":
    main()
