"""Tell what part a file plays in a project."""

import enum
import re

from capsule_plugins.kit.suites import TEST_FOLDER, TEST_NAME


class Role(enum.IntEnum):
    SOURCE = 0
    TEST = 1
    """A file that a test runner collects."""
    TEST_SUPPORT = 2
    ASIDE = 3
    """Examples, benchmarks, declarations, generated code and other people's."""
    PROSE = 4
    DATA = 5


_ASIDE = re.compile(
    r"(^|/)(docs?|examples?|samples?|locales?|(micro)?bench(es|marks?)?|_?vendor(ed)?|third[_-]?party|dist)/"
    r"|\.d\.[cm]?ts$|\.pyi$",
    re.I,
)
_JVM_PACKAGE = re.compile(r"(?<=src/main/).*/")
"""Its parts are names, as in `com/example`, and say nothing of a role."""
_GENERATED = re.compile(rb"@generated\b|generated\b.{0,200}do not (edit|modify)", re.DOTALL)
_HEADER_BYTES = 1500
_PROSE = re.compile(r"\.(md|mdx|markdown|rst|txt|adoc|[1-8])$|(^|/)(changelog[^/]*/|[^./]+$)", re.I)
_DATA = re.compile(r"\.(json[cl5]?|lock|sum|map|svg|csv|tsv|xml|pot?|snap|log|ipynb)$|-lock\.yaml$", re.I)


def role_of(path: str, text: bytes, *, is_code: bool) -> Role:
    """Tell from its path and text whether a file is source, a test, an example, prose or data."""
    path = _JVM_PACKAGE.sub("", path)
    if is_code and TEST_NAME.search(path):
        return Role.TEST
    if not is_code and _DATA.search(path):
        return Role.DATA
    if TEST_FOLDER.search(path):
        return Role.TEST_SUPPORT
    if not is_code and _PROSE.search(path):
        return Role.PROSE
    return Role.ASIDE if _ASIDE.search(path) or _GENERATED.search(text[:_HEADER_BYTES].lower()) else Role.SOURCE
