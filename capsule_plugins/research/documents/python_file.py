"""Look into Python source without running it."""

import ast
import warnings


def parse_python(source: str | bytes, mode: str = "exec") -> ast.AST:
    """Python's own warnings about someone else's source would only puzzle the user here."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source, mode=mode)


def python_nodes(source: bytes) -> list[ast.AST] | None:
    """Gives `None` if it does not parse: the capsule's own Python may be newer than this one."""
    try:
        return list(ast.walk(parse_python(source)))
    except (SyntaxError, ValueError, RecursionError):
        return None
