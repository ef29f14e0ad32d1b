"""Collapse lines that differ only in their variable parts, and keep those among them that stand out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set

from capsule_core.rules import Draft, has_test_count, pattern, reports_problem
from capsule_plugins.profiles.lines import indent_of
from capsule_plugins.profiles.logs.outliers import NO_DIGITS, outlying_rows, unseen_names

# A few lines that report a problem are each worth reading; a flood of them is not.
_FEW_PROBLEMS = 20
_FIRST_PROBLEMS = 5
_SHORTEST_GAP = 3
_LONG_LINE = 200
# A word that takes this many values at one place is a name, not part of the template.
_MANY_WORDS = 5
_ID = pattern(r"(?<![\w:.-])(?=[\w-]*?\d)(?=[\w-]*?[A-Za-z])[\w-]{5,40}+(?![\w-]|:\d)")
_IN_NAMES = frozenset("/@_")

Template = tuple[str, ...]
Group = list[tuple[int, Sequence[str]]]
"""The index of each line, and its fields."""


def by_template(entries: Iterable[tuple[int, Sequence[str]]]) -> list[Group]:
    """Group lines, each given as its index and its words, by the words that do not vary."""
    groups: dict[Template, Group] = defaultdict(list)
    masks: dict[str, str] = {}
    for entry in entries:
        groups[tuple([masks.get(word) or masks.setdefault(word, _mask(word)) for word in entry[1]])].append(entry)
    return _merge(groups)


def _mask(word: str) -> str:
    """Blank out a number, an id, a path or a name from code. A word that reports a problem stays."""
    if word.isalpha():
        return word
    bare = word.translate(NO_DIGITS)
    if (bare == word and _IN_NAMES.isdisjoint(word)) or reports_problem(word):
        return bare
    name, equals, _ = bare.partition("=")
    return f"{name}=*" if equals else "*"


def _merge(groups: dict[Template, Group]) -> list[Group]:
    """Join the templates that differ in one word only, where that word takes many values."""
    for place in range(min(40, max(map(len, groups), default=0))):
        alike: dict[Template, list[Template]] = defaultdict(list)
        for template in groups:
            if place < len(template) and len(template) > 4 and _may_be_name(template[place]):
                alike[(*template[:place], "*", *template[place + 1 :])].append(template)
        for general, templates in alike.items():
            if len(templates) >= _MANY_WORDS:
                members = [member for template in templates for member in groups.pop(template)]
                groups[general] = sorted([*groups.get(general, ()), *members])
    return list(groups.values())


def _may_be_name(word: str) -> bool:
    return word != "*" and not word.isupper() and not reports_problem(word)


def collapse_groups(draft: Draft, groups: Iterable[Group], *, fewest: int, label: str) -> bool:
    """Hide the routine lines of each group of *fewest* or more, and say whether there were any."""
    lines = draft.lines
    collapsed = [group for group in groups if len(group) >= fewest and _may_collapse(draft, group)]
    routine = {index: fields for group in collapsed for index, fields in group}
    shown = {index for group in collapsed for index in _samples(draft, group)}
    shown |= _context(draft, routine.keys(), shown)
    runs = _runs(draft, routine.keys() - shown - draft.kept)
    worth_a_gap = (run for run in runs if len(run) >= _SHORTEST_GAP or len(lines[run[0]]) >= _LONG_LINE)
    hidden = [index for run in worth_a_gap for index in run]
    if not hidden:
        return False
    draft.hide(hidden, label)
    for group in collapsed:
        if reports_problem(lines[first := group[0][0]]) and any(index in draft.hidden for index, _ in group):
            draft.note(first + 1, f"{len(group)} such lines in all")
    in_view = (routine.get(index) or line.split() for index, line in draft.open_lines())
    if names := unseen_names((routine[index] for index in hidden), in_view):
        draft.note(hidden[-1] + 1, f"the omitted lines also name: {' '.join(names)}")
    return True


def _may_collapse(draft: Draft, group: Group) -> bool:
    first = draft.lines[group[0][0]]
    return not has_test_count(first) and not (len(group) <= _FEW_PROBLEMS and _are_problems(draft, group))


def _are_problems(draft: Draft, group: Group) -> bool:
    """Say whether the lines report problems, and not all the very same one."""
    first = draft.lines[group[0][0]]
    return reports_problem(first) and any(draft.lines[index] != first for index, _ in group)


def _samples(draft: Draft, group: Group) -> set[int]:
    """Pick the lines that stand for a group."""
    indexes = [index for index, _ in group]
    odd = (indexes[row] for row in outlying_rows([fields for _, fields in group]))
    return {*indexes[: _FIRST_PROBLEMS if _are_problems(draft, group) else 1], indexes[-1], *odd}


def _context(draft: Draft, routine: Set[int], samples: set[int]) -> set[int]:
    """Pick the lines without which those in view would mislead. A surprise need not call itself a problem."""
    lines = draft.lines
    odd = [i for i, _ in draft.open_lines() if i not in routine and (i - 1 in routine or i + 1 in routine)]
    context = {index - 1 for index in odd} if len(odd) <= _FEW_PROBLEMS else set()
    context.update(index + step for index in odd if reports_problem(lines[index]) for step in (-1, 1))
    # A heading and the line indented under it belong together.
    headings = [index for index in (*odd, *samples) if index + 1 in routine]
    context.update(index + 1 for index in headings if indent_of(lines[index + 1]) > indent_of(lines[index]))
    context.update(index - 1 for index in (*odd, *samples) if indent_of(lines[index - 1]) < indent_of(lines[index]))
    return context | _trails([lines[index] for index in odd[:_FEW_PROBLEMS]], lines, routine)


def _trails(surprises: Sequence[str], lines: Sequence[str], routine: Set[int]) -> set[int]:
    """Find the few other lines about a request or a job that a surprise names, however far away they are."""
    ids = list(dict.fromkeys(name for line in surprises for name in _ID.findall(line[:_LONG_LINE])))
    trails = ([index for index in routine if name in lines[index]] for name in ids[:_FIRST_PROBLEMS])
    return {index for trail in trails if len(trail) <= _FIRST_PROBLEMS for index in trail}


def _runs(draft: Draft, indexes: set[int]) -> list[list[int]]:
    """Split into runs that only blank and hidden lines interrupt."""
    runs: list[list[int]] = []
    for index in sorted(indexes):
        if runs and all(
            between in draft.hidden or not draft.lines[between] for between in range(runs[-1][-1] + 1, index)
        ):
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs
