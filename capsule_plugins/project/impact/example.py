"""Show how a test is written beside the ones that exist."""

from capsule_plugins.project.language import Symbol
from capsule_plugins.project.project import Project

_HEAD_LINES = 35
_SET_UP_LINES = 15
_TEST_LINES = 35


def example(project: Project, path: str, line: int) -> str:
    """Give the head of a test file, the openings of the suites around the test at *line*, and that test."""
    file = project.index.row_of[path]
    symbols = [project.index.symbol(row) for row in project.index.symbols_in(file)]
    *suites, test = [each for each in symbols if each.first <= line <= each.last]

    def opening(first: int, most: int, inner: Symbol) -> tuple[int, int]:
        """Give the lines from *first* up to the next test or suite."""
        tops = (each.top for each in symbols if each.top > first and (each is inner or _is_test(each)))
        return first, min(first + most, *tops) - 1

    inners = [*suites, test]
    spans = [opening(1, _HEAD_LINES, inners[0])] if inners[0].top > 1 else []
    spans += [
        opening(suite.top, _SET_UP_LINES, inner)
        for suite, inner in zip(suites, inners[1:], strict=True)
        if inner.top > suite.top
    ]
    spans.append((test.top, min(test.last, test.top + _TEST_LINES - 1)))
    parts = [
        f"@{first}-{last}\n{project.text(file, first, last)}\n"
        for first, last in spans
        if project.is_showable(file, first, last)
    ]
    return f"== {path} ({len(project.lines(file)):,} lines)\n{''.join(parts)}"


def _is_test(symbol: Symbol) -> bool:
    return symbol.kind in ("test", "suite") or symbol.name.rpartition(".")[2].lower().startswith("test")
