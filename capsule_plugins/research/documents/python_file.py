"""Look into Python source without running it."""

import ast
import warnings


def parse_python(source: str | bytes, mode: str = "exec") -> ast.AST:
    """Parse source, without Python's warnings about it, which would only puzzle the user here."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source, mode=mode)


def python_nodes(source: bytes) -> list[ast.AST] | None:
    """List every node of the source, or give `None` if it does not parse, as a newer Python's may not."""
    try:
        return list(ast.walk(parse_python(source)))
    except (SyntaxError, ValueError, RecursionError):
        return None
