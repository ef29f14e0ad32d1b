"""List the words and runs of signs that many projects use and that o200k takes as one token.

    python bench/common_pieces.py FOLDER...

Each FOLDER is one project; give a few dozen, in many languages. The list goes to the `project` plugin's budget.
"""

import itertools
import random
import sys
import textwrap
from collections import Counter
from pathlib import Path

import bpe_openai

from capsule_plugins.project.query.budget import COMMON_TOKENS, PIECE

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


def wrapped(pieces):
    return textwrap.fill(" ".join(sorted(pieces)), 120, break_on_hyphens=False)


def main():
    spread = Counter()
    for folder in map(Path, sys.argv[1:]):
        # Use by many projects counts for more than heavy use by one.
        spread.update({piece: min(count, 30) ** 0.5 for piece, count in pieces_in(folder).items()})
    listed = [piece for piece, _ in spread.most_common() if is_token(piece) or is_token(f" {piece}")][:LISTED]
    heading = COMMON_TOKENS.read_text().partition("\n")[0]
    anywhere, after_a_space = filter(is_token, listed), itertools.filterfalse(is_token, listed)
    COMMON_TOKENS.write_text(f"{heading}\n\n{wrapped(anywhere)}\n\n{wrapped(after_a_space)}\n")


if __name__ == "__main__":
    main()
