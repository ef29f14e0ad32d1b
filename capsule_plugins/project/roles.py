"""Tell from its path what part a file plays in a project."""

import enum
import re


class Role(enum.IntEnum):
    SOURCE = 0
    TEST = 1
    """A file that a test runner collects."""
    TEST_SUPPORT = 2
    ASIDE = 3
    """Examples, benchmarks, other people's code and declarations."""
    PROSE = 4
    DATA = 5


_TEST_NAME = re.compile(
    r"(^|/)(test[_-][^/]*|tests?|[^/]*([_.-](unit)?tests?|[_.]spec|\w(Tests?|[a-z]IT))|Test[A-Z][^/]*)\.\w+$"
    r"|(^|/)__tests__/|(^|/)tests/[^/]+\.rs$|(^|/)(tests?|spec)/[^/]+\.[cm]?[jt]s$"
)
_TEST_FOLDER = re.compile(r"(^|/)(\w+[_-])?(tests?|testing|testdata|fixtures?|__mocks__)/|(^|/)conftest\.py$", re.I)
_ASIDE = re.compile(
    r"(^|/)(docs?|examples?|samples?|bench(es|marks?)?|_?vendor(ed)?|third_?party|dist)/|\.d\.[cm]?ts$|\.pyi$", re.I
)
_PROSE = re.compile(r"\.(md|mdx|markdown|rst|txt|adoc|[1-8])$|(^|/)(changelog[^/]*/|[^./]+$)", re.I)
_DATA = re.compile(r"\.(json[cl5]?|lock|sum|map|svg|csv|tsv|xml|pot?|snap|log|ipynb)$|-lock\.yaml$", re.I)


def role_of(path: str, *, is_code: bool) -> Role:
    if is_code and _TEST_NAME.search(path):
        return Role.TEST
    if not is_code and _DATA.search(path):
        return Role.DATA
    if _TEST_FOLDER.search(path):
        return Role.TEST_SUPPORT
    if not is_code and _PROSE.search(path):
        return Role.PROSE
    return Role.ASIDE if _ASIDE.search(path) else Role.SOURCE
