"""Blank out the macros and conditionals that a C or C++ grammar cannot read. Every line keeps its number."""

import re

_MACRO = rb"(?:[A-Z][A-Z0-9]*+_\w*+|_++[A-Za-z]\w*+|[A-Z]{3}[A-Z0-9]*+)\b"
_ARGUMENTS = rb"[ \t]*+\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)"
_USE = rb"%b(?:%b)?+" % (_MACRO, _ARGUMENTS)
_IN_CLASS_HEAD = re.compile(
    rb"(\b(?:class|struct)\s++)((?:%b\s++){1,3})(?=(?!final\b)[\w:]+\s*(?:final\s*)?[{:])" % _USE
)
_ATTRIBUTES = [
    re.compile(pattern)
    for pattern in (
        # Alone on its lines, with no semicolon and no body.
        rb"(\n[ \t]*+)(%b)(?=[ \t]*+(?://.*)?\r?\n\s*+(?:[^{:.\s]|\Z))(?!\s*+[a-z_]\w*+\()" % _USE,
        # Between the parameters and the body.
        rb"(\)(?:\s++(?:const|override|noexcept)\b)*+)((?:\s++%b){1,4})(?=\s*+[{;=:])" % _USE,
        # After a field's name.
        rb"(\n[ \t]*+(?!return|else)[\w:<>]++[ \t*&]++\w++\s++)(%b%b)(?=\s*+[;=])" % (_MACRO, _ARGUMENTS),
        # Before a return type.
        rb"(\n[ \t]*+(?:static |inline )*+)(%b)(?=[ \t]++[\w:<>]++[\s*&]++[\w:]++[\s*&(])" % _USE,
        # With numbers for arguments, before a function's name, as in `printflike(1, 2)`.
        rb"([ *])(\w++\([\d, ]++\))(?=\s++\w++\()",
    )
]
_CONDITIONAL = re.compile(rb"[ \t]*#[ \t]*(if|el|endif)")
_ALL_BUT_LINE_FEEDS = bytes(code if code == ord("\n") else ord(" ") for code in range(256))


def _blank_second_group(match: re.Match[bytes]) -> bytes:
    return match[1] + match[2].translate(_ALL_BUT_LINE_FEEDS)


def without_export_macros(source: bytes) -> bytes:
    """Blank the macro in `class API Name {`, which would otherwise parse as a function."""
    return _IN_CLASS_HEAD.sub(_blank_second_group, source)


def without_macros(source: bytes) -> bytes:
    """Blank what looks like a macro. It guesses by shape, so use it only on a file that does not parse."""
    source = _without_conditionals(source)
    for pattern in _ATTRIBUTES:
        source = pattern.sub(_blank_second_group, source)
    return source


def _without_conditionals(source: bytes) -> bytes:
    """Keep every branch of a conditional, unless the first leaves a bracket open: the others would open it again."""
    lines, depth, is_continued = source.split(b"\n"), 0, False
    depths_at_if: list[int] = []
    dropping_from = 0
    for number, line in enumerate(lines):
        directive = match[1] if (match := _CONDITIONAL.match(line)) else b""
        if directive == b"if":
            depths_at_if.append(depth)
        elif directive == b"el" and depths_at_if and depth != depths_at_if[-1]:
            dropping_from = dropping_from or len(depths_at_if)
        elif directive == b"endif" and depths_at_if:
            dropping_from *= dropping_from != len(depths_at_if)
            depths_at_if.pop()
        if directive or is_continued or dropping_from:
            lines[number], is_continued = b"", line.rstrip().endswith(b"\\")
        else:
            depth += line.count(b"{") + line.count(b"(") - line.count(b"}") - line.count(b")")
    return b"\n".join(lines)
