"""The documents, their code blocks, and a way to run those."""

import re
import subprocess
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def tokens_of(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page, language):
    return [token.content for token in tokens_of(page) if token.type == "fence" and token.info == language]


def shell(script, **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-ec", script], text=True, **streams, **options)


def exchanges(console_block):
    """Give each `$ command` with the output that the page shows for it."""
    return [part.partition("\n")[::2] for part in re.split(r"(?m)^\$ ", console_block)[1:]]
