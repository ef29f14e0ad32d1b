"""The HTML report: its order, figures, tables and mathematics."""

import base64
import csv
import io
import re

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from capsule_plugins.research.reports.mathml import math_plugin
from capsule_plugins.research.reports.tables import preview
from tests.plugins.research.cli_driver import experiment, plan

MARKDOWN = MarkdownIt("commonmark", {"html": False}).use(math_plugin)


def writes(files):
    return experiment(before="\n".join(f"open('results/{name}', 'wb').write({data!r})" for name, data in files.items()))


def page_of(lab):
    return lxml.html.fromstring((lab.root / lab.data("export", lab.id, "--format", "html")["path"]).read_bytes())


def pdf(*colours):
    first, *others = (Image.new("RGB", (40, 20), colour) for colour in colours)
    first.save(file := io.BytesIO(), "PDF", save_all=True, append_images=others)
    return file.getvalue()


def test_the_page_leads_with_the_verdict_then_figures_then_tables(lab):
    outputs = {"figures/main.pdf": pdf("red", "blue"), "t.csv": b"a,<b>\n1,<script>\n", "model.bin": b"\0"}
    outputs |= {"figures/broken.pdf": b"%PDF-1.4\n%%EOF\n"}
    lab.decided(plan().replace("x is large.", "$x^2$ is large."), writes(outputs))
    lab.write("REPORT.md", "x was $0.9$.")
    page = page_of(lab)
    assert page.xpath("//h2/text()")[:5] == ["Checks", "Figures", "Tables", "Results", "Report"]
    assert page.xpath("//h2[1]/preceding::strong/text()") == ["verified; 0 revisions"]
    pages = [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in page.xpath("//img/@src")]
    assert [[round(part / 255) for part in each.getpixel((99, 99))[:3]] for each in pages] == [[1, 0, 0], [0, 0, 1]]
    assert page.xpath("//figure//tr/*/text()") == ["a", "<b>", "1", "<script>"]
    assert "broken.pdf (not shown: the PDF is damaged" in page.text_content()
    assert "results/model.bin" in page.xpath("//li/text()")
    assert [each.text_content() for each in page.xpath("//math")] == ["x2", "0.9"]
    markdown = (lab.root / lab.data("export", "1", "--format", "markdown")["path"]).read_text()
    assert "| 1 | \\<script\\> |" in markdown and "\n[results/figures/main.pdf](" in markdown


def test_the_write_up_shows_the_capsules_own_images_and_no_other_file(lab):
    lab.decided()
    for path in (lab.path / "drawn.png", lab.root / "outside.png"):
        Image.new("RGB", (2, 2)).save(path)
    lab.write("REPORT.md", "![own](./drawn.png) ![a](../../outside.png) ![b](https://example.org/b.png) ![c](run.py)")
    page = page_of(lab)
    assert (page.xpath("//img/@alt"), page.text_content().count("image not included")) == (["own"], 3)


@pytest.mark.parametrize(
    ("text", "display"),
    [
        (r"so $\frac{a_1}{b_1}$.", "inline"),
        (r"so \(\frac{a_1}{b_1}\).", "inline"),
        (r"so $$\frac{a_1}{b_1}$$.", "block"),
        ("$$\n\\frac{a_1}{b_1}\n$$", "block"),
        ("so\n\\[\n\\frac{a_1}{b_1}\n\\]", "block"),
        ("\\begin{align*}\nx &= \\frac{a_1}{b_1}\n\\end{align*}", "block"),
        ("\\begin{equation}\nx = \\frac{a_1}{b_1}\n\\end{equation}", "block"),
    ],
)
def test_each_way_to_write_a_formula_is_rendered(text, display):
    [math] = lxml.html.fromstring(MARKDOWN.render(text)).xpath("//math")
    assert (math.get("display"), math.xpath(".//mfrac")[0].text_content()) == (display, "a1b1")


@pytest.mark.parametrize("text", ["From $5 to $10.", "`$x$`", r"See \[1\].", r"$\frac{a}{b}^^$"])
def test_prices_code_and_broken_formulas_stay_text(text):
    page = lxml.html.fromstring(MARKDOWN.render(text))
    assert not page.xpath("//math")
    assert re.sub(r"[`$\\]", "", text) == re.sub(r"[`$\\]", "", page.text_content().strip())


PIECES = [r"\text{<script>alert(1)</script>}", r"\href{javascript:alert(1)}{a}", r"\style{position:fixed}{a}", "x"]
PIECES += [r'\color{" onclick="a}{b}', r"\text{&lt;img src=x&gt;}", "<", ">", "{", "}", r"\unicode{x3C}", "</math>"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=4))
def test_a_formula_brings_in_no_script_link_or_style(pieces):
    for element in lxml.html.fromstring(MARKDOWN.render(f"${''.join(pieces)}$")).iter():
        assert element.tag in ("p", "code") or element.tag.startswith("m")
        assert not [name for name in element.attrib if name.startswith(("on", "href", "src", "style"))]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("t.csv", 'a,b\n"1,5",é\n'),
        ("t.CSV", "\ufeffa;b\r\n1,5;é\r\n\r\n"),
        ("t.tsv", "a\tb\r1,5\té"),
    ],
)
def test_a_table_is_read_as_programs_save_it(tmp_path, name, data):
    (tmp_path / name).write_bytes(data.encode())
    assert preview(tmp_path / name) == ([("a", "b"), ("1,5", "é")], "")


def test_what_a_table_does_not_show_is_said(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text((",".join("1" * 50) + "\n") * 500)
    rows, note = preview(path)
    assert (len(rows), len(rows[0]), note) == (101, 40, "the first 100 rows and the first 40 of 50 columns")
    path.write_text("a,b\n", encoding="utf-16")
    assert preview(path) == ([], "not shown: it is not UTF-8")


@given(st.lists(st.tuples(*[st.text('ab,"\n é', max_size=5)] * 3), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_a_written_table_is_read_back(tmp_path_factory, rows, separator):
    rows = [("x", "y", "z"), *rows]
    with (path := tmp_path_factory.getbasetemp() / "t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    assert preview(path).rows == rows
