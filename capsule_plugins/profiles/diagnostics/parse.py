"""Read the messages of compilers and linters, in the handful of layouts that nearly all of them use."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from capsule_core.rules import Draft, pattern
from capsule_plugins.profiles.lines import may_hold

_CUES = (
    "error", "arning", "ERROR", "WARNING", ".py:", ".go:", ".rb:", ".kt:", " SC", "--> ", ",-[", "╭─[", "✖", "⚠", "━\n",
    "undefined r",
)  # fmt: skip
"""Without one of these, a place with a message is more likely a search hit or a log line."""
_PATH = r"(?P<path>(?:[A-Za-z]:)?(?:[^\s:(]|\((?!\d))++)"
_SEVERITY = r"(?P<severity>(?:fatal )?[Ee]rror|ERROR|\w*[Ww]arning|WARNING|[Nn]ote|info|information|style|[CRWEF](?=:))"
# gcc, clang, javac, mypy, go, tsc, pyright, pylint, flake8, rubocop, MSBuild, Maven, Kotlin
_LOCATED = pattern(
    rf" {{0,2}}(?:\[(?P<maven>ERROR|WARNING)\] |(?P<kotlin>[ew]): (?:file://)?)?{_PATH}"
    r"(?::\[?|\()(?P<line>\d++)(?P<column>[:,]\d++)?[\])]?(?::| -)? "
    rf"(?:{_SEVERITY}(?::| (?=[A-Z]+\d)) ?)?(?P<message>.+)"
)
# rustc, ruff and oxlint: the place follows on the next line.
_ANNOUNCED = pattern(r"(?:(?:error|(?P<warning>warning))(?:\[[\w-]+\])?:|[A-Z]+\d+|[a-z-]+:|  [x×]|  (?P<mark>[!⚠])) ")
_ARROW = pattern(r" *(?:--> |,-\[|╭─\[)(\S+?):(\d+):\d+\]?$")
_IN_ANNOTATION = ("  ", " -->", " :::", "help: ", "note: ", "info: ")
# eslint, stylelint and yamllint: a file's name stands above its rows.
_ROW = pattern(r" +(?P<line>\d+):\d+ +(?P<severity>error|warning|✖|⚠) +(?P<message>.+)")
_SHELLCHECK = pattern(r"In (\S+) line (\d+):$")
_SHELLCHECK_MESSAGE = pattern(r" *\^[-^]* (SC\d+ \((\w+)\): .*)")
# GNU ld gives an offset in a section, or a line if there is debugging information.
_LINKER = pattern(r"(?:\S*ld(?:\.\w+)?: )?([^\s:]++):(?:\(\S+\)|\d+): (undefined reference to .*)")
# The chain of includes, functions or instantiations that gcc and ld print above a message.
_PRELUDE = pattern(
    r"(?:In file included| {16}) from \S+:\d+|[^\s:]++: (?:In |At (?:top level|global scope))"
    r"|[^\s:]++:\d+:\d+:   (?:required|recursively|in )| {4}inlined from |\S*ld: \S+ in function "
)
# The margin of quoted source (`12 |`), of a suggested change (`12 +`), or lines left out (`...`).
_GUTTER = pattern(r"[ >]*+\d*+ *+\d*+ *+(?:[|│]|\+\+\+ \|)|\d++ [ +~-]| ++\d++ [+~-]|\.\.\.(?:$| )")
_EXCERPT = pattern(r"[ >]*+(?:\d++ *+\d*+ *+(?:[|│](?! \+ ).*|- .*)|[|│:`][ |^~_/-]*+|\.\.\.[ |]*+)")
_PYTHON_WARNING = pattern(r"\w+Warning: ")
_EXTENSION = pattern(r"\.[A-Za-z][\w+]*$")
_CARET = pattern(r"\s*+[~^][~^ -]*+$")


class Diagnostic(NamedTuple):
    """One message, and the lines that it takes up."""

    severity: str
    """`error`, `warning` or `note`."""
    path: str
    line: str
    message: str
    head: range
    """The lines that give the place and the message."""
    body: range
    prelude: range = range(0)
    """The lines before the head that say how the place was reached."""
    heading: int | None = None
    """The line that names the file, where the head does not."""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def lines(self) -> range:
        return range(self.prelude.start, self.body.stop)


def quoted_source(lines: Sequence[str], diagnostic: Diagnostic) -> Iterator[int]:
    """Give the lines of a body that only quote source or point into it, without a word of explanation."""
    body = diagnostic.body
    for index in body:
        # Python quotes one line under a warning, and javac one over a caret.
        is_bare = index == body.start and (_PYTHON_WARNING.match(diagnostic.message) or _is_over_caret(lines, index))
        if is_bare or _EXCERPT.fullmatch(lines[index]) or _CARET.match(lines[index]):
            yield index


def _is_over_caret(lines: Sequence[str], index: int) -> bool:
    return index + 1 < len(lines) and _CARET.match(lines[index + 1]) is not None


def read_diagnostics(draft: Draft) -> list[Diagnostic]:
    """Find all messages among the open lines."""
    if not may_hold(draft, _CUES):
        return []
    lines = draft.lines
    found: list[Diagnostic] = []
    end = 0
    for index, line in draft.open_lines():
        if index < end or (":" not in line and not _is_arrow(lines, index + 1)):
            continue
        if diagnostic := (
            _read_annotated(lines, index)
            or _read_linker(lines, index)
            or _read_located(lines, index)
            or _read_row(lines, index, found[-1] if found else None)
            or _read_shellcheck(lines, index)
        ):
            start = index
            while start > end and draft.is_open(start - 1) and _PRELUDE.match(lines[start - 1]):
                start -= 1
            found.append(diagnostic._replace(prelude=range(start, index)))
            end = diagnostic.body.stop
    return found


def _is_arrow(lines: Sequence[str], index: int) -> bool:
    return index < len(lines) and ("--> " in lines[index] or lines[index].endswith("]"))


def _read_annotated(lines: Sequence[str], index: int) -> Diagnostic | None:
    arrow = _is_arrow(lines, index + 1) and _ARROW.match(lines[index + 1])
    if not arrow or not (head := _ANNOUNCED.match(lines[index])):
        return None
    body = range(index + 2, _end_of_annotation(lines, index + 2))
    severity = "warning" if head["warning"] or head["mark"] else "error"
    return Diagnostic(severity, arrow[1], arrow[2], lines[index], range(index, body.start), body)


def _read_linker(lines: Sequence[str], index: int) -> Diagnostic | None:
    if "undefined reference" not in lines[index] or not (link := _LINKER.match(lines[index])):
        return None
    return Diagnostic("error", link[1], "", link[2], range(index, index + 1), range(index + 1, index + 1))


def _read_located(lines: Sequence[str], index: int) -> Diagnostic | None:
    if not (match := _LOCATED.match(lines[index])) or not (severity := _severity(match)):
        return None
    if lines[index].endswith("━"):
        return _read_ruled(lines, index, match)
    body = range(index + 1, _end_of_body(lines, index + 1, maven=bool(match["maven"])))
    # Python names the category where a compiler says `warning`.
    message = lines[index][match.start("severity") :] if "Warning" in (match["severity"] or "") else match["message"]
    return Diagnostic(severity, match["path"], match["line"], message, range(index, body.start), body)


def _read_ruled(lines: Sequence[str], index: int, match: re.Match[str]) -> Diagnostic:
    """Read Biome's layout: the place and the code, a marked message two lines down, and indented paragraphs."""
    end = next((at for at in range(index + 1, len(lines)) if lines[at][:1].strip()), len(lines))
    head = range(index, min(index + 3, end))
    said = lines[head[-1]].strip()
    severity = "warning" if said.startswith(("! ", "i ", "⚠ ", "ℹ ")) else "error"
    message = f"{match['message'].partition(' ')[0]}: {said}"
    return Diagnostic(severity, match["path"], match["line"], message, head, range(head.stop, end))


def _read_row(lines: Sequence[str], index: int, previous: Diagnostic | None) -> Diagnostic | None:
    if not index or not (row := _ROW.match(lines[index])):
        return None
    heading = previous.heading if previous and previous.body.stop == index else index - 1
    if heading is None or not lines[heading][:1].strip() or "." not in lines[heading]:
        return None
    severity = "error" if row["severity"] in ("error", "✖") else "warning"
    message = re.sub(" {2,}", "  ", row["message"])
    head, body = range(index, index + 1), range(index + 1, index + 1)
    return Diagnostic(severity, lines[heading], row["line"], message, head, body, heading=heading)


def _read_shellcheck(lines: Sequence[str], index: int) -> Diagnostic | None:
    """Read ShellCheck's layout: the place, the source, a finding under each caret, and perhaps a fix."""
    if not (place := _SHELLCHECK.match(lines[index])):
        return None
    end = index + 2
    findings = []
    while end < len(lines) and (finding := _SHELLCHECK_MESSAGE.match(lines[end])):
        findings.append(finding)
        end += 1
    if not findings:
        return None
    severity = "error" if any(each[2] == "error" for each in findings) else "warning"
    fix = [line.rstrip() for line in lines[end : end + 3]]
    has_fix = len(fix) == 3 and fix[:2] == ["", "Did you mean:"] and fix[2][:2] == lines[index + 1][:2]
    message = " ".join(dict.fromkeys(each[1] for each in findings))
    return Diagnostic(severity, place[1], place[2], message, range(index, end), range(end, end + 3 if has_fix else end))


def _severity(match: re.Match[str]) -> str | None:
    """Give the severity, or `None` where only a line number suggests a diagnostic, as in a search hit."""
    word = (match["severity"] or match["maven"] or match["kotlin"] or "").lower()
    if not (_EXTENSION.search(match["path"][-12:]) or (word and "/" in match["path"])):
        return None
    if word == "note":
        # A note that cites a rule is a finding of its own.
        return "warning" if re.search(r" \[[A-Za-z][\w-]+\]$", match["message"][-70:]) else "note"
    if word:
        return "error" if word in ("e", "f") or word.endswith("error") else "warning"
    message = match["message"]
    if message.startswith(" "):
        return None
    if re.match(r"[CRWI]\d{4}: ", message):
        return "warning"
    return "error" if match["column"] or re.match(r"[A-Z]+\d{3,4}\b", message) else None


def _end_of_annotation(lines: Sequence[str], index: int) -> int:
    while index < len(lines) and (_GUTTER.match(lines[index]) or lines[index].startswith(_IN_ANNOTATION)):
        index += 1
    return index


def _end_of_body(lines: Sequence[str], index: int, *, maven: bool) -> int:
    """Find the end of the quoted source, its carets, and indented explanations."""
    # `tsc --pretty` leaves a blank line above its excerpt.
    if index + 2 < len(lines) and not lines[index] and _CARET.match(lines[index + 2]):
        index += 1
    start = index
    while index < len(lines):
        line = lines[index]
        if not line.strip() or _PRELUDE.match(line) or (line[:3].strip() and _LOCATED.match(line)):
            break
        over_caret = index == start and _is_over_caret(lines, index)
        indented = line.startswith(("  ", "\t")) and not re.match(r" +[A-Z][a-z]+(?:ing|ed) \S+ v\d", line)
        if not (indented or over_caret or _CARET.match(line) or re.match(r" *\d* \|", line)) and not (
            maven and line.startswith(("[ERROR]   ", "[WARNING]   "))
        ):
            break
        index += 1
    return index
