"""List the runs of characters that many projects' code holds and that o200k takes as one token.

    python bench/common_pieces.py FOLDER...

Each FOLDER is one project; give a dozen or more, in many languages. The list goes to the `project` plugin's budget.
"""

import random
import sys
import textwrap
from collections import Counter
from pathlib import Path

import bpe_openai

from capsule_plugins.project.query.tokens import COMMON_TOKENS

SUFFIXES = {".py", ".c", ".h", ".go", ".java", ".ts", ".js", ".rs", ".md"}
CHARS_OF_A_FILE, CHARS_OF_A_PROJECT = 30_000, 3_000_000
LISTED = 20_000
O200K = bpe_openai.get_encoding("o200k_base")


def tokens_in(folder):
    files = sorted(file for file in folder.rglob("*") if file.suffix in SUFFIXES and file.is_file())
    random.Random(0).shuffle(files)
    counts, size = Counter(), 0
    while files and size < CHARS_OF_A_PROJECT:
        text = files.pop().read_text(errors="replace")[:CHARS_OF_A_FILE]
        counts.update(O200K.encode(text, disallowed_special=()))
        size += len(text)
    return counts


def main():
    spread = Counter()
    for folder in map(Path, sys.argv[1:]):
        # Use by many projects counts for more than heavy use by one.
        spread.update({token: min(count, 30) ** 0.5 for token, count in tokens_in(folder).items()})
    texts = (O200K.decode_single_token_bytes(token) for token, _ in spread.most_common())
    listed = sorted([text for text in texts if text.isascii() and len(text) > 1 and not text.isdigit()][:LISTED])
    escaped = " ".join(text.decode().encode("unicode_escape").decode().replace(" ", r"\040") for text in listed)
    COMMON_TOKENS.write_text(textwrap.fill(escaped, 120, break_on_hyphens=False, break_long_words=False) + "\n")


if __name__ == "__main__":
    main()
