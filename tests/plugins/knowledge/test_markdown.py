import html
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.knowledge.web.fetch import excerpt
from capsule_plugins.knowledge.web.markdown import to_markdown
from capsule_plugins.knowledge.web.text import lay_out


@pytest.mark.parametrize(
    "page, markdown",
    [
        ("<H2>A <a href='#a'>¶</a></H2><P>one\r\n two<p>three<br>four", "## A\none two\n\nthree\nfour"),
        ("<title>T</title><script>x()</script><style>p{}</style>text<!-- no -->", "# T\n\ntext"),
        ("<a href='b.html' title=t>B</a> <a href='b.html'>B</a> <a href='#c'>C</a>", "[B](b.html) B C"),
        ("<base href='https://a.test/d/'><a href='x (1'>X</a>", "[X](https://a.test/d/x%20%281)"),
        ("<a href='javascript:go()'>go</a> <img alt=Map src=m.png><img alt=dot src='data:x'>", "go ![Map](m.png)dot"),
        ("<ol start=3><li><p>a<ul><li>b<li>c</ul><li>d</ol>e", "3. a\n   - b\n   - c\n4. d\n\ne"),
        ("<blockquote>a<br>b</blockquote>", "> a\n> b"),
        ("<p>2<sup>8</sup> <del>old</del> <code>a`b</code>", "2^8 ~~old~~ `` a`b ``"),
        ("<p># no heading<p>``` no fence", "\\# no heading\n\n\\``` no fence"),
        ("<h2>M</h2><dl><dt id=f>f(x)<dd>Does.</dl>", "## M\n### f(x)\nDoes."),
        (
            "<pre><code class=language-go>a &lt; b\n\n\n\tc<button>Copy</button></code></pre>",
            "```go\na < b\n\n\n\tc\n```",
        ),
        ("<pre><div>a</div><div>  b</div>c<br>d</pre>", "```\na\n  b\nc\nd\n```"),
        ("<div class=fragment><div class=line>a</div>\n<div class=line> b</div></div>", "```\na\n b\n```"),
        ("<table><tr><td class=linenos><pre>1\n2</pre><td><pre>a\nb</pre></table>", "```\na\nb\n```"),
        ("<table><tr><th>k<th>v<tr><td>a|b<td></table>", "|k|v|\n|-|-|\n|a\\|b||"),
        ("<table><tr><td rowspan=2>a<td colspan=2>b<tr><td>c<td>d</table>", "|a|b||\n|-|-|-|\n||c|d|"),
        ("<table><tr><th>k<th>v<tr><td>a<td><pre>x |\n y</pre></table>", "|k|v|\n|-|-|\n|a|\n```\nx |\n y\n```\n|"),
        ("<table><tr><td>a<td><table><tr><td>b<td>c</table></table>", "a\n\n|b|c|\n|-|-|"),
        ("<nav><a href=x>Menu</a></nav><div>ad</div><main>body<aside>tip</aside></main>", "body\n\ntip"),
        ("<footer>legal<pre>kept</pre></footer><main>body</main>", "legal\n```\nkept\n```\n\nbody"),
        ("<p>intro text</p><div id=navigation>How to navigate</div>", "intro text\n\nHow to navigate"),
        ("<body>a</body></html><p>late", "a\n\nlate"),
        ("<div>" * 1500 + "<pre>deep</pre>", "```\ndeep\n```"),
    ],
    ids=lambda value: value[:30],
)
def test_html_becomes_tight_markdown(page, markdown):
    assert to_markdown(page) == markdown


def test_a_page_too_deep_to_parse_is_given_as_it_came():
    page = "<div>" * 5000 + "needle"
    assert lay_out(page.encode(), "text/html", "").tight == page


@given(
    st.text("ab `<&>|#\n\t*", min_size=1).map(lambda code: f"x{code}x"),
    st.lists(
        st.sampled_from(["li", "blockquote", "nav", "a href=x", "table><tr><td>c<td", "details", "h2", "dd"]),
        max_size=4,
    ),
)
def test_a_code_block_survives_wherever_it_stands(code, around):
    page = "".join(f"<{tag}>" for tag in around) + f"<pre>{html.escape(code)}</pre>"
    assert f"```\n{code}\n```" in to_markdown(page)


@given(
    st.lists(
        st.recursive(
            st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)
        )
    )
)
def test_tight_json_means_the_same(value):
    layout = lay_out(json.dumps(value, indent=2).encode(), "application/json", "")
    assert (layout.form, json.loads(layout.tight)) == ("json", value)


def test_tight_json_keeps_numbers_and_repeated_keys_as_written():
    body = b'\xef\xbb\xbf{ "a": 1.10, "a": 1e400,\r\n "b": "\\u00e9 \\ud800", "c": "\\u00e9 x" }'
    assert lay_out(body, "application/json", "").tight == '{"a":1.10,"a":1e400,"b":"\\u00e9 \\ud800","c":"é x"}'


def test_plain_text_is_tightened_but_source_and_patches_are_not():
    assert lay_out(b"a  \r\n\r\n\r\n\r\nb", "text/plain", "http://a.test/rfc.txt").tight == "a\n\nb"
    for body, name in [("a  \n\n\n\nb", "x.py"), ("@@ -1 +1 @@\n \n \n \n", "patch")]:
        assert lay_out(body.encode(), "text/plain", f"http://a.test/{name}").tight == body


@pytest.mark.parametrize(
    "body, content_type",
    [
        ("<p>“é”".encode("cp1252"), "TEXT/HTML; Charset=ISO-8859-1"),
        ("<meta charset='windows-1252'><p>“é”".encode("cp1252"), "text/html"),
        ("<p>“é”".encode("utf-8-sig"), "text/html; charset=iso-8859-1"),
        ("<p>“é”".encode("utf-16"), "text/html"),
        ("<p>“é”".encode(), "text/html; charset=None"),
    ],
)
def test_a_page_is_decoded_as_a_browser_would(body, content_type):
    assert lay_out(body, content_type, "").tight == "“é”"


@given(
    st.lists(st.sampled_from(["", "# Title", "```", "text " * 8]), min_size=60),
    st.integers(400, 900),
    st.lists(st.integers(1, 55), max_size=4),
)
def test_an_excerpt_accounts_for_every_line(lines, size, starts):
    lines = [*lines, "end"]
    shown = excerpt("\n".join(lines), size, "cap_x", prose=True, wanted=[(at, at + 3) for at in starts])
    rebuilt = []
    for line in shown.split("\n")[:-1]:
        if line.startswith("[lines "):
            first, last = map(int, line.split()[1].split("-"))
            assert first == len(rebuilt) + 1
            rebuilt += lines[first - 1 : last]
        else:
            rebuilt.append(line)
    assert rebuilt == lines and len(shown) <= size
