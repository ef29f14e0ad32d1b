"""Tell the files of a test suite by their paths, which are relative and have forward slashes."""

import re

TEST_NAME = re.compile(
    r"(^|/)(test[_-][^/]*|tests?|[^/]*([_.-](unit)?tests?|[_.]spec|\w(Tests?|[a-z]IT))|Test[A-Z][^/]*)\.\w+$"
    r"|(^|/)__tests__/|(^|/)tests/[^/]+\.rs$|(^|/)(tests?|spec)/[^/]+\.[cm]?[jt]s$"
)
"""A file that a test runner collects, if it is code."""
TEST_FOLDER = re.compile(
    r"(^|/)(\w+[_-])?(test(s|ing|data|suite|utils?)?|fixtures?|__mocks__|fuzz)/|(^|/)conftest\.py$", re.I
)
"""A file among tests, such as a fixture."""
