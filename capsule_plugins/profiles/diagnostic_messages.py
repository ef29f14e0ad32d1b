"""Tells which messages of a compiler or a linter are of one kind, and how they differ."""

import re

from capsule_core.rules import pattern

# A rule's name before the message (`E501`, `Style/Alias:`, `[rawtypes]`), and below, after it.
_CODE = pattern(r"(?:\[Correctable\] )?([A-Z]+\d{2,}|\w+/[\w/]+(?=:))|\[([a-z-]+)\] |  . (\w+\([\w-]+\)):")
_LINT_CODE = pattern(r"(?!TS|CS)[A-Z]+\d{3,}\b")
_TRAILING_CODE = pattern(r"(?:\[([\w=+,./-]+)\]|\(([\w-]+)\)| {2}([\w@/-]+))$")
_QUOTED = r"""‘[^’]{0,200}’|`[^`']{0,200}[`']|'[^']{0,200}'|"[^"]{0,200}\""""
_PARTICULARS = pattern(rf"{_QUOTED}|\d+")
_NAMES = pattern(rf"{_QUOTED}|\b[^\W\d_][^\W_]*+(?:[._]\w++)++")


def kind_of(message: str) -> str:
    """The rule behind a message: its code, or else its wording without names and numbers."""
    if message.startswith("SC"):  # ShellCheck gives all its findings on a line at once.
        return " ".join(re.findall(r"SC\d+", message))
    code = _CODE.match(message) or _TRAILING_CODE.search(message[-70:])
    return code[code.lastindex or 0] if code else wording_of(message)


def wording_of(message: str) -> str:
    return _PARTICULARS.sub("…", message[:300])


def is_lint(message: str) -> bool:
    """Whether a message starts with a linter's code. Such a message says all that its body would."""
    return _LINT_CODE.match(message) is not None


def names_in(message: str) -> list[str]:
    return _NAMES.findall(_TRAILING_CODE.sub("", message[:600]))
