"""Find the syntax error that an edit brings into a file."""

import ast
import json
import posixpath
import re
import tomllib
import warnings
from collections.abc import Callable

from capsule_core import Engine
from capsule_plugins.files.diff import Differences
from capsule_plugins.files.operations import with_line_feeds
from capsule_plugins.kit.document import printable, separator_of
from capsule_plugins.kit.formatting import truncated

_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys((".py", ".pyi", ".pyw"), ast.parse),
    ".json": json.loads,
    ".toml": tomllib.loads,
}
_LARGEST_PARSED = 2**20
_QUOTED_CHARS = 160


def new_error(name: str, before: str, after: str, engine: Engine, *, quoting: bool = True) -> str | None:
    """Describe the error that *after* has and *before* had not. With *quoting*, its line follows."""
    if max(len(before), len(after)) > _LARGEST_PARSED:
        return None
    before, after = (printable(with_line_feeds(text, separator_of(text))) for text in (before, after))
    parse = _PARSERS.get(posixpath.splitext(name)[1].lower())
    error = _error_of(parse, after) if parse else None
    if parse and not error:
        return None
    if not before:
        # Nothing shows that a grammar can read the new file, nor that its JSON may have no comments.
        error = None if parse is json.loads else error
    elif not parse or _error_of(parse, before):
        error = _error_by_grammar(name, before, after, engine)
    if not error:
        return None
    message, number = error
    line = "".join(after.split("\n")[number - 1 : number]) if number and quoting else ""
    return f"{message}\n{number}:{truncated(line, _QUOTED_CHARS)}" if line.strip() else message


def _error_of(parse: Callable[[str], object], text: str) -> tuple[str, int] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            parse(text)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})", error.lineno or 0
    except (ValueError, RecursionError, MemoryError) as error:
        place = re.search(r"\bline (\d+)", str(error))
        return str(error) or "it is nested too deeply", int(place[1]) if place else 0
    return None


def _error_by_grammar(name: str, before: str, after: str, engine: Engine) -> tuple[str, int] | None:
    """A grammar has gaps, so only a rise in the number of its errors counts."""

    def errors(text: str) -> list[int]:
        answers = engine.plugins.each("capsule_syntax_errors", path=name, source=text.encode(), engine=engine)
        return list(answers[0]) if answers else []

    if not (now := errors(after)) or len(now) <= len(earlier := errors(before)):
        return None
    # Where the grammar already fails, one more use of the same macro is one more error. Brackets are a second witness.
    if earlier and _open_brackets(before) == _open_brackets(after):
        return None
    kept = Differences(before.split("\n"), after.split("\n")).get_matching_blocks()
    old = {line - run.a + run.b for line in earlier for run in kept if run.a < line <= run.a + run.size}
    line = next((each for each in now if each not in old), now[0])
    return f"syntax error near line {line}", line


def _open_brackets(text: str) -> list[int]:
    return [text.count(opening) - text.count(closing) for opening, closing in ("()", "[]", "{}")]
