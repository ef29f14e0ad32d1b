"""Find the outcome of a test run."""

import collections
import contextlib
import re

from capsule_core import CapsuleError, Capture, Engine, Invocation, parse_command, terminal_lines
from capsule_core.events import AfterTool
from capsule_plugins.advisor.calls import command_of
from capsule_plugins.advisor.ledger import NO_VERDICT

_TAIL_CHARS = 16_000
_BUILD_TOOLS = frozenset("npm pnpm yarn bun cargo go make mvn mvnw gradle gradlew dotnet".split())
_RUNNER = r"(?:py|run|unit|c)_?tests?(?:\.py|\.sh)?|jest|vitest|mocha|rspec|tox|nox|phpunit"


def verdict_of(event: AfterTool, capsule_id: str | None, engine: Engine) -> str | None:
    """Ask the profiles. Where a known runner gave no verdict, as when it crashed, its status is the outcome."""
    command, output = command_of(event.call), event.output
    is_runner = any(map(runs_tests, parse_command(command)))
    if capsule_id:
        # A view may refer back to an earlier run in place of its verdict.
        with contextlib.suppress(CapsuleError):
            output = b"".join(collections.deque(engine.chunks(capsule_id), maxlen=2)).decode(errors="replace")
    lines = terminal_lines(output[-_TAIL_CHARS:])
    capture = Capture(
        lines=lines, numbers=range(1, len(lines) + 1), command=command, exit_code=event.exit_code, cwd=event.cwd
    )
    verdict: str | None = engine.plugins.hook.capsule_test_outcome(capture=capture) if lines else None
    verdict = verdict or (NO_VERDICT if is_runner else None)
    return f"{verdict}, exit {event.exit_code}" if verdict and event.exit_code else verdict


def runs_tests(invocation: Invocation) -> bool:
    program, args = invocation.program, invocation.args
    if {"--version", "--help", "-h", "--collect-only"}.intersection(args):
        return False
    if program in _BUILD_TOOLS:
        return "test" in args[:2]
    if program.startswith("python") and args:
        program, args = args[0].rpartition("/")[2], args[1:]
    return bool(re.fullmatch(_RUNNER, program)) or (program == "manage.py" and args[:1] == ("test",))
