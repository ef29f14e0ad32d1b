"""Build tools: folds the steps that make, cmake, ninja, cargo, Maven, Gradle and others announce."""

import re
from collections.abc import Iterator
from itertools import pairwise

from capsule_core.rules import pattern
from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.wording import is_trouble

_STEP = pattern(
    r"""(?:\[\ *\d+%\]|\[\d+/\d+\])\ (?:Building|Built|Linking|Generating|Compiling|Automatic|Completed)\ # cmake, ninja
      | --\ (?:Detecting|Check\ for\ working|Up-to-date:|(?:Configuring|Generating)\ done)
      | --\ (?:Looking\ for|Performing\ Test|Check\ size\ of)\ (?!.*(?:not\ found|Failed)$)
      | (?:Scanning|Consolidate\ compiler\ generated)\ dependencies\ of\ target
      | g?make(?:\[\d+\])?:\ (?:Entering|Leaving)\ directory | g?make\[\d+\]:\ Nothing\ to\ be\ done
      | checking\ (?!.*\.\.\.\ no$).*\.\.\.\ | config\.status:\ (?:creating|executing)\ # autoconf
      | \ {2}(?:CC|CXX|AR|LD|CCLD|CXXLD|GEN|AS)\ {2,}\S
      | \ +(?:Compiling|Checking|Fresh|Documenting)\ \S+\ v\d                         # cargo
      | \[INFO\]\ *(?:$|-{3}|Scanning\ for|Download(?:ing|ed)\ from|Using\ |Copying\ \d|skip\ non|Changes\ detected
                    |Recompiling|Nothing\ to\ compile|No\ sources|Finished\ at|from\ \S*pom\.xml|Deleting
                    |Compiling\ \d|T\ E\ S\ T\ S|Results:$)
      | (?:Download(?:ing|ed)\ from\ \S+:|Progress\ \(\d+\):)\s
      | \[ERROR\]\ *(?:$|->\ \[Help|\[Help\ \d|To\ see\ the\ full\ stack|Re-run\ Maven|For\ more\ information\ about
                     |Please\ refer\ to\ dump)
      | >\ Task\ :\S+(?:\ (?:UP-TO-DATE|NO-SOURCE|FROM-CACHE|SKIPPED))?$
      | \s*(?:copying\ \S+\ ->\ |creating\ \S+/|adding\ '|byte-compiling\ |running\ (?:build|install|egg|bdist)\w*$)
      | [a-z]++(?<=ing)\ [a-z ]++\.\.\.\ \[\ *\d+%\]\ | \ .*\ \[built\]\ \[code\ generated\]$     # Sphinx, webpack
      | (?:writing|reading)\ .*\.egg-info/ | running\ (?:sdist|check)$
      | \#\d+\ (?:sha256:|DONE\ |CACHED$|extracting\ |transferring\ |resolve\ )         # BuildKit
    """,
    re.VERBOSE,
)
_COMPILER = pattern(
    r"(?:libtool: \w+: +)?\S*(?:\bcc|\bc\+\+|gcc|g\+\+|clang|clang\+\+|gfortran)(?:-\d+)? (?=.* -c\b|-c\b)"
)
# With these, the commands themselves are what the agent wants to see.
_SHOW_COMMANDS = frozenset({"-n", "--dry-run", "--just-print", "V=1", "VERBOSE=1", "-v", "--verbose"})
_FEWEST_STEPS = 4


def fold(draft: Draft) -> bool:
    words = {word for each in draft.capture.invocations for word in (*each.args, *each.variables)}
    commands_wanted = bool(words & _SHOW_COMMANDS)
    steps = [
        index
        for index, line in draft.open_lines()
        if _STEP.match(line) or (not commands_wanted and " -c" in line and _COMPILER.match(line))
    ]
    if len(steps) < _FEWEST_STEPS and not draft.hidden:
        return False
    draft.keep(_folders_of_problems(draft, steps))
    known = {*steps, *draft.hidden}
    for index in steps:
        after = index + 1
        # The step that went wrong or never ended is part of a failure. The last of a success names the product.
        last = after == len(draft.lines) or (after not in known and is_trouble(draft.lines[after]))
        telling = last if draft.capture.failed else index == steps[-1] and draft.lines[index].startswith(("[", " "))
        if not telling or draft.lines[index].startswith(("[INFO]", "[ERROR]")):
            draft.hide([index], "build steps")
    return bool(steps)


def _folders_of_problems(draft: Draft, steps: list[int]) -> Iterator[int]:
    """The paths in a message are relative to the folder that make last entered."""
    changes = [index for index in steps if " directory " in draft.lines[index]]
    entered: list[int] = []
    for start, end in pairwise([*changes, len(draft.lines)]):
        if ": Entering " in draft.lines[start]:
            entered.append(start)
        else:
            del entered[-1:]
        if not draft.essential.isdisjoint(range(start, end)):
            yield from entered[-1:]
