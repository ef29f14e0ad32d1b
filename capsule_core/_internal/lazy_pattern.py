"""Regular expressions that are compiled on first use."""

import re
from typing import cast


class _LazyPattern:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        attribute = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, attribute)
        return attribute


def pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, but put off until the first match. Compiling is most of what a rule costs a cold hook."""
    return cast("re.Pattern[str]", _LazyPattern(source, flags))
