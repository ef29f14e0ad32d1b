"""The documents' examples run, their links resolve, and the generated pages are current."""

import re
import runpy
import shlex
from urllib.parse import unquote

import pytest

from capsule_core import Engine
from tests.cli.support import PAD, at_terminal
from tests.release.pages import PAGES, ROOT, blocks, exchanges, shell, tokens_of

SAMPLE_ID = "cap_3f9a1c0b7d2e4a65"


def anchors_of(page):
    tokens = tokens_of(page)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    inline = (child for token in tokens_of(page) for child in token.children or ())
    for link in filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline)):
        if not re.match(r"https?:", link):
            name, _, anchor = unquote(link).partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (page := tmp_path / "a.md").write_text("# The `top`\n[a](#the-top) [b](a.md#end)\n\n|x|\n|-|\n|[c](c.md)|\n")
    assert list(broken_links(page)) == ["a.md#end", "c.md"]


def test_the_generated_pages_are_current():
    pages = runpy.run_path(ROOT / "docs/generate.py")["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run python docs/generate.py"


def test_the_manuals_index_reaches_every_page():
    index = (ROOT / "docs/README.md").read_text(encoding="utf-8")
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in PAGES if page.parent.name in ("docs", "extending")]
    assert [page for page in pages if f"({page})" not in index] == ["README.md"]


def test_the_quick_start_shows_a_view(workspace):
    [(command, _)] = exchanges(*blocks("docs/quickstart.md", "console"))
    done = shell(command)
    assert done.returncode == 1 and "error: disk full" in done.stdout and done.stdout.count("\n") < 15
    expansion = blocks("docs/quickstart.md", "sh")[1].replace("ID", re.search(r"cap_\w+", done.stdout)[0])
    assert "step 250 ok" in shell(expansion).stdout


def test_the_library_guide_is_one_program_that_runs(workspace, engine):
    (workspace / "guide.py").write_text("\n".join(blocks("docs/library.md", "python")))
    done = shell("python guide.py")
    assert (done.returncode, done.stdout) == (0, "")
    assert engine.store.usage().entries == 2
    assert not (engine.state.path / "errors.log").exists()


def test_the_examples_of_expanding(workspace, engine):
    original = f"{PAD}connection refused\n"
    (script,) = blocks("docs/views.md", "sh")
    done = shell(script.replace(SAMPLE_ID, engine.store.put(original.encode())))
    assert done.returncode == 0
    assert "step 120 ok" in done.stdout and "step 121 ok" not in done.stdout and "refused" in done.stdout
    assert (workspace / "original.log").read_text() == original


def test_the_example_filter_applies_once_it_is_trusted(workspace, engine):
    (workspace / ".capsule-filters.json").write_text(*blocks("docs/filters.md", "json"))
    assert at_terminal("filters", "trust", answers=[("?", "y\n")])[0] == 0
    output = "".join(f"unchanged: {number}.png\n" for number in range(50))
    assert "nothing changed" in engine.reduce(output, command="sync-assets --all", cwd=workspace).text


def test_the_examples_of_privacy(workspace, engine):
    engine.state.write("settings.toml", blocks("docs/privacy.md", "toml")[0].encode())
    assert not Engine().reduce(PAD, command="vault read app").shortened
    assert engine.never_stores(path="a.secrets") and engine.never_stores(path="deploy/prod/db.yaml")
    one, _ = (engine.reduce(PAD + name, command="job").capsule_id for name in "ab")
    first, second = blocks("docs/privacy.md", "sh")[0].replace(SAMPLE_ID, one).splitlines()
    assert [(shell(line).returncode, engine.store.usage().entries) for line in (first, second)] == [(0, 1), (0, 0)]


def test_the_readmes_commands_work(workspace, capsule):
    """CI and a fresh install run the lines that need a network. Of those, only Capsule's part runs here."""
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    commands = [
        re.sub(r"-- pip .*", "-- pip --version", found[0])
        for line in lines
        if (found := re.search(r"\bcapsule .*", line))
    ]
    assert len(commands) >= 4
    for command in commands:
        words = shlex.split(command, comments=True)[1:]
        done = capsule(*words, *["--dry-run"] * (words[0] == "install"))
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


def test_the_readmes_view_is_what_such_a_run_gives(workspace, capsule, monkeypatch):
    (workspace / "test_prices.py").write_text(
        "import pytest\nRATES = {}\n\n@pytest.mark.parametrize('cents', range(500))\ndef test_price(cents):\n"
        '    pass\n\n\ndef test_eur():\n    assert RATES["eur"] > 0\n'
    )
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("CI", raising=False)

    def shape(view):
        return re.sub(r"(?m)^platform .*|cap_\w+|=+|\d+", "", view)

    assert shape(capsule("run", "--", "pytest", "-v").stdout) == shape(*blocks("README.md", "text"))
