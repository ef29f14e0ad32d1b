"""Regular expressions: our own are compiled on first use, and users' run in linear time, so that none hangs a hook."""

import functools
import re
from collections.abc import Iterable
from typing import Any, cast

from capsule_core._internal.errors import PayloadError, SettingsError
from capsule_core._internal.shell import parse_command

_LONGEST = 2_000


@functools.lru_cache(maxsize=256)
def compile_pattern(pattern: str, *, ignore_case: bool = True) -> Any:
    """Compile a user's pattern with RE2, or raise `PayloadError`. The result has the methods of `re.Pattern`."""
    import re2

    if len(pattern) > _LONGEST:
        raise PayloadError(f"a pattern has {len(pattern):,} characters, and the limit is {_LONGEST:,}")
    options = re2.Options()
    options.case_sensitive = not ignore_case
    options.log_errors = False
    # JavaScript and Python write a character as `\u001b`, which RE2 does not know.
    translated = re.sub(r"\\u([0-9A-Fa-f]{4})|\\.", lambda each: rf"\x{{{each[1]}}}" if each[1] else each[0], pattern)
    try:
        return re2.compile(translated, options)
    except (re2.error, UnicodeEncodeError) as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise PayloadError(
            f"the pattern {pattern[:80]!r} is invalid ({reason}). Patterns are RE2: "
            "escape ( [ * + ? with a backslash, and use no look-around or back-reference"
        ) from None


@functools.lru_cache(maxsize=16)
def literal_finder(literals: tuple[bytes, ...]) -> Any:
    """Build an RE2 set whose `Match` gives, in one pass, the indexes of the literals that some bytes hold."""
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    finder = re2.Set.SearchSet(options)
    for literal in literals:
        finder.Add(b"".join(b"\\x%02x" % byte for byte in literal))
    finder.Compile()
    return finder


def matches_command(patterns: Iterable[str], command: str) -> bool:
    """Try each pattern on the whole line and on each program in it, so that `^make` sees through `cd x &&`."""
    try:
        compiled = [compile_pattern(pattern) for pattern in patterns]
    except PayloadError as error:
        raise SettingsError(f"In settings.toml, {error}.") from None
    if not compiled or not command:
        return False
    forms = [command, *(" ".join([each.program, *each.args]) for each in parse_command(command))]
    return any(pattern.search(form.encode(errors="replace").decode()) for pattern in compiled for form in forms)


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
