"""Package managers and git transfers: folds fetching and unpacking, and keeps what was installed or refused."""

import re

from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.wording import is_trouble

_STEP = re.compile(
    r"""\s*+(?:
        (?:Collecting|Using\ cached|Obtaining\ dependency\ information|Stored\ in\ directory:|Created\ wheel\ for)\ \S
      | Processing\ \S+\.(?:whl|tar\.gz)\b | Requirement\ already\ satisfied:\ .*\(from\ (?!-r)
      | Download(?:ing|ed)\ \S+(?:\ v\d\S*|\ \([\d.]+\ ?\w+\))?$ | [━╸╺]{10} | Installing\ collected\ packages:
      | (?:Installing\ (?:build|backend)\ dependencies|Getting\ requirements\ to|Preparing\ (?:editable\ )?metadata
          |Building\ (?:wheel|editable)\ for|Checking\ if\ build\ backend).*(?:started|done'?)$
      | Attempting\ uninstall:\ | Uninstalling\ \S+:$ | Found\ existing\ installation:
      | npm\ (?:http\ (?:fetch\ \w+\ [23]\d\d|cache)|timing|sill|silly|verb|verbose)\ | Progress:\ resolved\ \d
      | go:\ finding\ | Fetching\ \S+\ \d | -\ (?:Downloading|Locking)\ \S+/    # go, Bundler, Composer
      | (?:Get|Hit):\d+\ | Selecting\ previously\ unselected\ | Preparing\ to\ unpack\ | Unpacking\ \S+\ \(
      | Conf\ \S+\ \( | Processing\ triggers\ | \(?Reading\ (?:database|package\ lists|state\ information)
      | Building\ dependency\ tree
      | [0-9a-f]{12}:\ (?:Pulling\ fs|Waiting|Verifying|Download\ complete|Pull\ complete|Already\ exists)
      | (?:remote:\ )?(?:\w+ing\ objects|Resolving\ deltas|Updating\ files):\ +\d+%
      | (?P<result>(?:Setting\ up|Inst)\ \S+\ (?:\[\S+\]\ )?\(
          |(?:-\ )?(?:Installing|Using)\ \S+\ \(?v?\d|Requirement\ already\ satisfied:|go:\ downloading\ )
    )""",
    re.VERBOSE,
)
_NAME = re.compile(r"[\w.+-]+")
_FEWEST_STEPS = 4
_FEW_RESULTS = 25
_MOST_RESULTS = 200


def fold(draft: Draft) -> bool:
    lines = draft.lines
    matches = {index: step for index, line in draft.open_lines() if (step := _STEP.match(line))}
    if len(matches) < _FEWEST_STEPS and not draft.hidden:
        return False
    draft.keep(_wanted_results(draft, [index for index, step in matches.items() if step["result"]]))
    for index in matches:
        after = index + 1
        last = after == len(lines) or (after not in matches and is_trouble(lines[after]))
        if not (draft.capture.failed and last):
            draft.hide([index], "fetching and unpacking")
    return bool(matches)


def _wanted_results(draft: Draft, results: list[int]) -> list[int]:
    """Of many installed versions, those that the command names. If it names none, any of them may be the point."""
    if len(results) <= _FEW_RESULTS:
        return results
    asked = set(_NAME.findall(draft.capture.command.lower())) - {"install", "-", "in", "up", "go"}
    named = [index for index in results if asked & set(_NAME.findall(draft.lines[index].lower()))]
    return named or results[:_MOST_RESULTS]
