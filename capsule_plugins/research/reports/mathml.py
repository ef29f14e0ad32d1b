"""Render the LaTeX formulas in Markdown as MathML, which browsers draw without a script."""

import re
from collections.abc import Sequence
from html import escape, unescape
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

_LONGEST_FORMULA = 5000
_BRACKETED = re.compile(r"\\\((?P<inline>.{1,1000}?)\\\)|\\\[(?![\d, –-]+\\\])(?P<block>.{1,2000}?)\\\]", re.DOTALL)
# Only what lays a formula out. \href, \style and \class would let its author add links and CSS.
_ATTRIBUTES = re.compile(
    r"display(style)?|math(variant|color|size)|scriptlevel|stretchy|fence|form|separator|accent(under)?|largeop"
    r"|movablelimits|[lr]space|(min|max)size|linethickness|width|height|depth|(column|row)(align|spacing|lines)|notation"
)


def math_plugin(parser: MarkdownIt) -> None:
    r"""Make *parser* render `$…$`, `$$…$$`, `\(…\)`, `\[…\]` and amsmath environments. Prices stay text."""
    dollarmath_plugin(parser, allow_labels=False, allow_space=False, allow_digits=False, double_inline=True)
    amsmath_plugin(parser)
    parser.inline.ruler.before("escape", "math_brackets", _parse_brackets)
    for kind in ("math_inline", "math_inline_double", "math_block", "amsmath"):
        parser.add_render_rule(kind, _render)


def _parse_brackets(state: StateInline, silent: bool) -> bool:
    if not (found := _BRACKETED.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        token = state.push("math_inline" if found["inline"] else "math_inline_double", "math", 0)
        token.content = found["inline"] or found["block"]
    state.pos = found.end()
    return True


def _render(_renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    return as_mathml(tokens[at].content.strip(), block=tokens[at].type != "math_inline")


def as_mathml(latex: str, *, block: bool) -> str:
    """Give a formula as MathML, or its source if it cannot be converted."""
    source = f"<code>{escape(latex)}</code>"
    if len(latex) > _LONGEST_FORMULA:
        return source
    try:
        return _serialize(convert_to_element(latex, display="block" if block else "inline"))
    except Exception:  # The converter's errors have no common base.
        return source


def _serialize(element: Element) -> str:
    r"""Write an element with all its text escaped. The converter's own writer lets `\text{<script>}` through."""
    attributes = "".join(f' {key}="{escape(value)}"' for key, value in element.items() if _ATTRIBUTES.fullmatch(key))
    text = escape(unescape(element.text or ""))
    return f"<{element.tag}{attributes}>{text}{''.join(map(_serialize, element))}</{element.tag}>"
