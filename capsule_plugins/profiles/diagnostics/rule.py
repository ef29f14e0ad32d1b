"""The rule for compilers and linters: every message stays, and equal ones are given once with their places."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from capsule_core.rules import Draft, Message, pattern
from capsule_plugins.profiles.diagnostics.parse import Diagnostic, quoted_source
from capsule_plugins.profiles.lines import is_library

# Up to this many messages all keep their own lines.
_FEW = 8
# With this many different names in one wording, the names are listed with their places.
_MANY_NAMES = 20
_FIRST_NOTES = 2
_NAME = pattern(r"""‘[^’\s]{1,60}’|`[^`'\s]{1,60}[`']|'[^'\s]{1,60}'|"[^"\s]{1,60}\"""")
_LINT_CODE = pattern(r"(?!TS|CS)[A-Z]+\d{3,}\b")
# Where rustc and Clippy say that a lint is described, and how it is switched off.
_ADVICE = pattern(
    r" *= (?:help: (?:to override `|for further information visit )|note: `.*` (?:implied by `|on by default$))"
)
_PLACE_AFTER_PATH = pattern(r":\d+(?::\d+)?|\(\d+(?:,\d+)?\)|:\[\d+,\d+\]|:\(\S+\)")
_ROW_PLACE = pattern(r"\d+:\d+")


def apply(draft: Draft, diagnostics: Sequence[Diagnostic]) -> None:
    """Omit quoted source and library headers where they add nothing to a message, and list equal messages."""
    lines, seen = draft.lines, set[str]()
    is_flood = sum(each.severity != "note" for each in diagnostics) > _FEW
    libraries = set(filter(is_library, {each.path for each in diagnostics}))
    is_quoted, library_notes, place = True, 0, ""
    for each in diagnostics:
        in_library = each.path in libraries
        if each.severity == "note":
            library_notes += in_library
        else:
            is_error = each.severity == "error" and not _LINT_CODE.match(each.message)
            is_quoted, library_notes = not is_flood or (is_error and each.message not in seen), 0
            seen.add(each.message)
            place = each.place
            draft.keep(each.head, essential=each.severity == "error")
        if each.prelude:
            draft.hide((index for index in each.prelude if is_library(lines[index][:200])), "library headers")
        if each.severity == "note" and in_library and library_notes > _FIRST_NOTES:
            draft.hide(range(each.head.start, each.body.stop), "library headers")
        elif each.body and (in_library or not is_quoted or (each.severity == "note" and each.place == place)):
            draft.hide(quoted_source(lines, each), "quoted source")
            advice = [index for index in each.body if _ADVICE.match(lines[index])]
            draft.hide(advice, "advice")
        if each.heading is not None:
            draft.keep([each.heading], essential=True)
    wordings = Counter(_NAME.sub("", message, 1) for message in {each.message for each in diagnostics})
    for block in _blocks(draft, diagnostics) if is_flood else ():
        _list_equal(draft, block, wordings)


def _blocks(draft: Draft, diagnostics: Sequence[Diagnostic]) -> Iterator[list[Diagnostic]]:
    """Split at every other line: a heading or a change of folder alters what the places below it mean."""
    block: list[Diagnostic] = []
    for each, following in zip(diagnostics, [*diagnostics[1:], None], strict=True):
        # A message with a note stays where it is, or the note would follow another.
        if each.severity != "note" and not (following and following.severity == "note") and not each.prelude:
            block.append(each)
        between = range(each.body.stop, following.head.start if following else 0)
        if not following or any(draft.lines[index].strip() and index not in draft.hidden for index in between):
            yield block
            block = []


def _list_equal(draft: Draft, block: Sequence[Diagnostic], wordings: Counter[str]) -> None:
    lines = draft.lines
    groups: dict[tuple[str, ...], list[Message]] = defaultdict(list)
    for each in block:
        own = [index for index in each.lines if index not in draft.hidden]
        head = "\n".join(draft.capture.lines[index] for index in each.head)
        if own and (place := _place(each, head)):
            text = "\n".join([head.replace(place, "", 1), *(lines[index] for index in own if index not in each.head)])
            quoted = _NAME.search(each.message)
            name = quoted[0] if quoted and wordings[_NAME.sub("", each.message, 1)] >= _MANY_NAMES else ""
            groups[tuple((text.replace(name, "\0") if name else text).split())].append(Message(own, place, name))
    for messages in groups.values():
        if len(messages) > 1:
            draft.list_places([messages[0], *(_with_blank_line(lines, each) for each in messages[1:])])


def _with_blank_line(lines: Sequence[str], message: Message) -> Message:
    after = message.lines[-1] + 1
    return message._replace(lines=[*message.lines, after]) if after < len(lines) and not lines[after] else message


def _place(diagnostic: Diagnostic, head: str) -> str:
    """Give the place as the message writes it, with its column."""
    if diagnostic.heading is not None:
        row = _ROW_PLACE.search(head)
        return row[0] if row else ""
    position = _PLACE_AFTER_PATH.match(head.partition(diagnostic.path)[2])
    return diagnostic.path + position[0] if position else ""
