"""Tests on single lines, which several rules share."""

from collections.abc import Iterable

from capsule_core.rules import Draft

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


def indent_of(line: str) -> int:
    """Count the white space with which a line starts."""
    return len(line) - len(line.lstrip())


def is_library(frame: str) -> bool:
    """Say whether a path, or a whole line of a stack trace, is outside the project."""
    return any(map(frame.__contains__, _LIBRARY_PATHS)) or (
        frame.lstrip().removeprefix("at ").startswith(_LIBRARY_NAMES)
    )
