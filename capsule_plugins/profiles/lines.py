"""Tests on single lines, and the lists of names and places in notes, which several rules share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from capsule_core.rules import Draft, pattern

_TIME_OR_ADDRESS = pattern(r"0x[0-9a-fA-F]{6,}|\d\d:\d\d:\d\d(?:[.,]\d+)?|duration_ms: [\d.]+")
_PLACE = pattern(r"[^\s:(]*\.[A-Za-z]\w*[:(]\d")
PLACES_IN_FULL = 12
MOST_NAMES = 40
_LIBRARY_PATHS = (
    "site-packages", "dist-packages", "/lib/python", "\\Lib\\", "<frozen ",
    "node_modules", "node:", "(<anonymous>)",
    "/gems/", "/lib/ruby/", "<internal:", "/vendor/",
    "/rustc/", "/.cargo/registry/",
    "/go/src/runtime/", "/src/runtime/panic", "/src/testing/", "/go/src/net/", "/go/src/reflect/", "/pkg/mod/",
    "/usr/include/", "/usr/lib/", "/lib/x86_64-", "/lib/aarch64-", "/include/c++/", "/sysdeps/", "/csu/", ".sdk/",
)  # fmt: skip
_LIBRARY_NAMES = (
    "java.", "javax.", "jakarta.", "jdk.", "sun.", "com.sun.", "kotlin.", "kotlinx.", "scala.", "junit.",
    "org.junit.", "org.testng.", "org.gradle.", "worker.org.gradle.", "org.mockito.", "org.springframework.",
    "org.hibernate.", "org.apache.maven.", "org.apache.catalina.", "org.apache.tomcat.", "org.apache.coyote.",
    "org.codehaus.", "org.eclipse.jetty.", "System.", "Microsoft.",
)  # fmt: skip


def may_hold(draft: Draft, cues: Iterable[str]) -> bool:
    """Say whether a rule is worth running: the open lines hold one of its *cues*, or the caller asked for it.

    This spares a cold hook from compiling the rule's patterns.
    """
    text = draft.open_text() if draft.hidden or draft.kept else draft.text
    return draft.requested or any(cue in text for cue in cues)


def without_times(line: str) -> str:
    """Remove the times and addresses, which differ between two failures with one cause."""
    return _TIME_OR_ADDRESS.sub("", line)


def starts_with_place(line: str) -> bool:
    """Say whether a line starts with a file and a line number."""
    return _PLACE.match(line) is not None


def indent_of(line: str) -> int:
    """Count the white space with which a line starts."""
    return len(line) - len(line.lstrip())


def listed(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """Join at most *most* items, and say how many others there are."""
    rest = f"{separator}and {len(items) - most} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest


def places(found: Iterable[tuple[str, str]], most: int = MOST_NAMES) -> str:
    """Join paths with their lines. Of many, a path is given once, and past *most* only the files are named."""
    distinct = list(dict.fromkeys(found))
    if len(distinct) <= PLACES_IN_FULL:
        return ", ".join(f"{path}:{line}".rstrip(":") for path, line in distinct)
    files: dict[str, list[str]] = defaultdict(list)
    for path, line in distinct[:most]:
        files[path].append(line)
    rest = f", and {len(distinct) - most} more" if len(distinct) > most else ""
    if other_files := list(dict.fromkeys(path for path, _ in distinct if path not in files)):
        rest += f", also in {listed(other_files, MOST_NAMES)}"
    return ", ".join(f"{path}:{','.join(numbers)}" for path, numbers in files.items()) + rest


def is_library(frame: str) -> bool:
    """Say whether a path, or a whole line of a stack trace, is outside the project."""
    return any(path in frame for path in _LIBRARY_PATHS) or (
        frame.lstrip().removeprefix("at ").startswith(_LIBRARY_NAMES)
    )
