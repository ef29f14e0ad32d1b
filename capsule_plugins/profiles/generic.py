"""The fold for programs that no other knows: it hides only lines that repeat one another."""

from capsule_plugins.profiles import echoes
from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.foldable import is_answer
from capsule_plugins.profiles.items import find_items
from capsule_plugins.profiles.series import find_series
from capsule_plugins.profiles.templates import fold_groups

# A short series may be the very result that a script was run for, unless the script failed.
_FEWEST_ALIKE = 40
_FEWEST_ALIKE_IN_FAILURE = 15


def fold(draft: Draft) -> bool:
    if is_answer(draft.capture):
        return False
    fewest = _FEWEST_ALIKE_IN_FAILURE if draft.capture.failed else _FEWEST_ALIKE
    series = find_series(draft, fewest)
    items = find_items(draft, fewest, without={index for group in series for index, _ in group})
    return fold_groups(draft, [*series, *items], fewest=fewest // 3, label="similar lines") | echoes.fold(draft)
