"""Find the lines of a file that its language's grammar cannot read."""

from collections.abc import Callable

from capsule_core import Engine
from capsule_plugins.project.index.registry import Languages
from capsule_plugins.project.languages.preprocessor import without_export_macros, without_macros
from capsule_plugins.project.languages.syntax import parse


def error_lines(path: str, source: bytes, engine: Engine) -> list[int] | None:
    """Give the line of each error, or `None` for a file whose language has no grammar."""
    language = Languages(engine).of(path)
    if not (language and language.grammar):
        return None
    errors = _errors(language.grammar, source)
    if errors and language.has_headers:
        return min(errors, _errors(language.grammar, without_macros(without_export_macros(source))), key=len)
    return errors


def _errors(grammar: Callable[[], object], source: bytes) -> list[int]:
    """List the innermost errors, since the parser can wrap a whole file in the outermost."""
    lines, pending = [], [parse(grammar, source)]
    while pending:
        node = pending.pop()
        if inner := [child for child in node.children if child.has_error]:
            pending += inner
        elif node.has_error:
            lines.append(node.start_point[0] + 1)
    return sorted(lines)
