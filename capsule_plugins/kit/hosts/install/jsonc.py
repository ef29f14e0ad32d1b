"""Read and edit JSON that has comments and trailing commas."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = r"//[^\n]*|/\*(?s:.*?)\*/"


class _Member(NamedTuple):
    name: str
    start: int
    value_start: int
    end: int


def plain(text: str) -> str:
    """Give *text* with blanks in place of its comments and trailing commas, so that all else keeps its place."""
    return _blanked(_blanked(text, _COMMENT), r",(?=\s*[]}])")


def rewritten(text: str, wanted: dict[str, Any]) -> str:
    """Give *text* with the content *wanted*. Only the members that differ are touched."""
    while (changed := _with_one_change(text, plain(text).index("{"), wanted)) is not None:
        text = changed
    return text


def _blanked(text: str, pattern: str) -> str:
    return re.sub(f"({_STRING})|{pattern}", lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _with_one_change(text: str, start: int, wanted: dict[str, Any]) -> str | None:
    """Mend the first difference in the object that opens at *start*."""
    bare = plain(text)
    members = list(_members(bare, start))
    for member in members:
        value = json.loads(bare[member.value_start : member.end])
        if member.name not in wanted:
            return _without(text, member)
        if value == wanted[member.name]:
            continue
        if isinstance(value, dict) and isinstance(wanted[member.name], dict):
            return _with_one_change(text, member.value_start, wanted[member.name])
        return text[: member.value_start] + json.dumps(wanted[member.name], ensure_ascii=False) + text[member.end :]
    if (name := next((name for name in wanted if name not in {each.name for each in members}), None)) is None:
        return None
    line = text[text.rfind("\n", 0, start) + 1 :]
    indent = line[: len(line) - len(line.lstrip(" \t"))]
    entry = json.dumps({name: wanted[name]}, ensure_ascii=False)[1:-1]
    return f"{text[: start + 1]}\n{indent}  {entry}{',' * bool(members)}{text[start + 1 :]}"


def _members(bare: str, start: int) -> Iterator[_Member]:
    opening, at = re.compile(rf"[\s,]*({_STRING})\s*:\s*"), start + 1
    while found := opening.match(bare, at):
        at = json.JSONDecoder().raw_decode(bare, found.end())[1]
        yield _Member(json.loads(found[1]), found.start(1), found.end(), at)


def _without(text: str, member: _Member) -> str:
    """Take a member out, with the comma after it or else the one before it."""
    uncommented = _blanked(text, _COMMENT)
    head, tail = re.sub(r"\n[ \t]*\Z", "", text[: member.start]), text[member.end :]
    if head != text[: member.start] and not re.match(r",?[ \t]*\n", tail) and "//" in head.rpartition("\n")[2]:
        head += "\n"  # What follows on the member's line must not become part of a comment.
    if comma := re.compile(r"\s*,").match(uncommented, member.end):
        return head + text[member.end : comma.end() - 1] + text[comma.end() :]
    last = len(uncommented[: member.start].rstrip()) - 1
    return head[:last] + head[last + 1 :] + tail if text[last] == "," else head + tail
