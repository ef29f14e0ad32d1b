"""Measure `fetch` on real documentation, served from this machine: tokens saved, and what is kept.

    python bench/fetch.py [--seed N] [--pages N] [FOLDER...]

By default it draws ten pages each from Debian's python3-doc (Sphinx), postgresql-doc-15 (DocBook) and
git-doc (AsciiDoc). Tokens are o200k. It exits with 1 if the target is missed.
"""

import argparse
import functools
import html.parser
import http.server
import random
import re
import sys
import tempfile
import threading
from pathlib import Path

import bpe_openai

from capsule_core import Caller, Engine

FOLDERS = ["/usr/share/doc/python3/html", "/usr/share/doc/postgresql-doc-15/html", "/usr/share/doc/git-doc"]


class Contents(html.parser.HTMLParser):
    """Every code block and table cell of a whole page, found with another parser than Capsule's."""

    def __init__(self, page):
        super().__init__()
        self.open, self.blocks, self.cells, self.words = [], [], [], []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        if tag in ("pre", "td", "th"):
            self.open.append((tag, []))
        elif tag == "br":
            self.handle_data("\n")

    def handle_data(self, data):
        self.words += [] if self.cdata_elem else [data]
        for _, pieces in self.open:
            pieces.append(data)

    def handle_endtag(self, tag):
        if self.open and self.open[-1][0] == tag and (text := "".join(self.open.pop()[1])).strip():
            (self.blocks if tag == "pre" else self.cells).append(text)


def bare(text):
    """Leave out white space, and the characters that Markdown adds around and within a cell's text."""
    return re.sub(r"[\s\\\[\]^_\"#>~-]|(?<!\S)\d+\.\s", "", text.replace("`", ""))


def lost(page, markdown):
    """A block must stand in a fence character for character, and a cell's text in one piece, each in order."""
    contents = Contents(page.replace("\r\n", "\n"))
    fenced = iter(match[2] for match in re.finditer(r"(?ms)^(`{3,})[^\n`]*\n(.*?)\n\1$", markdown))
    blocks = [block for block in contents.blocks if block.strip("\n").rstrip() not in fenced]
    text = bare(re.sub(r"!\[[^]]*\]\([^)]*\)|(?<=\])\((?:[^()\s]|\([^()\s]*\))*\)|(?m:^`{3,}\w+$)", "", markdown))
    cells, at = [], 0
    for cell in contents.cells:
        if (found := text.find(bare(re.sub(r"(?<=\])\((?:[^()\s]|\([^()\s]*\))*\)", "", cell)), at)) < 0:
            cells.append(cell)
        at = max(at, found)
    return contents, blocks, cells


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


def measure(folder, names, state, count):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    place = f"127.0.0.1:{server.server_port}"
    engine = Engine(state, environ={"CAPSULE_FETCH_ALLOW_HOSTS": place, "CAPSULE_UNIVERSAL_HARD_CAP": "0"})
    for name in names:
        result = engine.call(
            "fetch", {"url": f"http://{place}/{name}", "max_chars": 16_000_000}, caller=Caller(cwd=state)
        )
        raw = (folder / name).read_bytes()
        assert engine.expand(result.capsule_id) == raw and not result.data["pages"][0]["truncated"], name
        contents, blocks, cells = lost(page := raw.decode(errors="replace"), result.text)
        for missing in (*blocks[:1], *cells[:3]):
            print(f"  lost from {name}: {missing[:100]!r}")
        tokens = count(page), count(result.text), count(" ".join("".join(contents.words).split()))
        yield *tokens, len(contents.blocks), len(blocks), len(contents.cells), len(cells)
    server.shutdown()


def report(name, rows):
    before, after, words, blocks, blocks_lost, cells, cells_lost = map(sum, zip(*rows, strict=True))
    savings = sorted(1 - row[1] / row[0] for row in rows)
    print(
        f"{name}: {len(rows)} pages, {before:,} -> {after:,} tokens, {1 - after / before:.1%} fewer "
        f"(median page {savings[len(rows) // 2]:.0%}, worst {savings[0]:.0%}, "
        f"its words alone {1 - words / before:.1%}); "
        f"code blocks {blocks - blocks_lost}/{blocks}, cells {cells - cells_lost}/{cells}"
    )
    return after <= 0.3 * before and not blocks_lost and not cells_lost


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, default=[Path(each) for each in FOLDERS])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pages", type=int, default=10, help="pages from each folder")
    options = parser.parse_args()
    encoding, every = bpe_openai.get_encoding("o200k_base"), []

    def count(text):
        # The tokenizer refuses very long texts.
        return sum(len(encoding.encode(text[at : at + 100_000])) for at in range(0, len(text), 100_000))

    for folder in options.folders:
        names = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*.html"))
        if not names:
            parser.error(f"{folder} has no .html files")
        drawn = random.Random(options.seed).sample(names, min(options.pages, len(names)))
        with tempfile.TemporaryDirectory() as state:
            rows = list(measure(folder, drawn, Path(state), count))
        report(folder, rows)
        every += rows
    return not report("all", every)


if __name__ == "__main__":
    sys.exit(main())
