"""Read the verdict of a test run."""

from collections import Counter
from collections.abc import Sequence

from capsule_core.rules import pattern

_LAST_LINES = 400
_LONGEST_LINE = 300
_COUNTS = r"\d+ (?:passed|failed|errors?|skipped|xfailed|xpassed|deselected|warnings?|rerun|subtests \w+|todo|total)"
_VERDICT = pattern(
    rf"=* ?(?P<pytest>{_COUNTS}(?:, {_COUNTS})*|no tests ran) in [\d.]+ ?s"
    rf"| *Tests:? +(?P<jest>{_COUNTS}(?:(?:,| \|) {_COUNTS})*)"
    r"|(?P<rspec>\d+ (?:examples?|runs?|tests?), (?:\d+ assertions?, )?\d+ failures?(?:, \d+ \w+)*)"
    r"|(?:\[\w+\] )?(?P<junit>Tests run: \d+, +Failures: \d+(?:, Errors: \d+, Skipped: \d+)?)$"
    r"|\d+% tests passed, (?P<ctest>\d+ tests failed out of \d+)"
    r"|Result: (?P<prove>PASS|FAIL)$"
)
_UNITTEST = pattern(r"Ran (\d+ tests?) in [\d.]+s\n\s*((?:OK|FAILED)(?: \(.*\))?)")
# Runners that print their counts on several lines, or once for each package.
_PARTS = pattern(
    r"test result: \w+\. (?P<passed>\d+) passed; (?P<failed>\d+) failed"
    r"|[#ℹ] (?:pass +(?P<passed_tap>\d+)|fail +(?P<failed_tap>\d+))$"
    r"| +(?:(?P<passed_mocha>\d+) passing|(?P<failed_mocha>\d+) failing)\b"
    r"|\[  (?:PASSED  \] (?P<passed_gtest>\d+)|FAILED  \] (?P<failed_gtest>\d+)) test"
)
_SENTENCE = pattern(r"(?:^|[:,;=] )\s*\d+ (?:tests? |checks? )?(?:passed|failed|passing|failing)\b")
_COUNT = pattern(r"(?<![\w.])\d+ (?!(?:m?s|seconds?|minutes?)\b)[a-z]+(?: (?:passed|failed|to fail))?")
_GO_PACKAGE = pattern(r"(ok|FAIL) *\t\S+\s+(?:[\d.]+s|\(cached\)|\[(?:build|setup) failed\])")


def verdict(lines: Sequence[str]) -> str | None:
    """Give a run's totals, or `None`. They hold no times, so that two runs with one result compare equal."""
    short = [line for line in lines if len(line) <= _LONGEST_LINE]
    for line in reversed(short[-_LAST_LINES:]):
        if (match := _VERDICT.match(line)) and match.lastgroup:
            return match[match.lastgroup].replace(" | ", ", ")
    if runs := _UNITTEST.findall("\n".join(short[-_LAST_LINES:])):
        return ", ".join(runs[-1])
    counts: Counter[str] = Counter()
    for line in short:
        if match := _PARTS.match(line):
            for name, count in match.groupdict().items():
                counts[name.partition("_")[0]] += int(count or 0)
        elif match := _GO_PACKAGE.match(line):
            counts["packages passed" if match[1] == "ok" else "packages failed"] += 1
    if total := ", ".join(f"{count} {name}" for name, count in sorted(counts.items()) if count):
        return total
    # Any other runner: the counts in its last sentence about passes or failures.
    sentence = next((line for line in reversed(short[-_LAST_LINES:]) if _SENTENCE.search(line)), "")
    return ", ".join(_COUNT.findall(sentence)) or None
