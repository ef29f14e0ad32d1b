"""The ledger: a short record of the task that outlives a compaction, and its text."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Literal

import attrs

from capsule_core import Reader
from capsule_core.events import PlanItem
from capsule_plugins.advisor.task import Conversation

NO_VERDICT = "no verdict"

_MOST_FILES = 400
_MOST_PLAN_ITEMS = 30
_MOST_DECISIONS = 6
_MOST_TESTS = 3
_MOST_CAPSULES = 5
_HEADING = "Capsule ledger of this task so far:"


@attrs.define(kw_only=True, eq=False, repr=False, slots=False)
class Ledger:
    """One reader's record of one task. All text in it has been redacted, and cleared of quotations from prompts."""

    stored_as: ClassVar[str] = "Ledger"
    task: str = ""
    project: str = ""
    """A fingerprint, like `task`."""
    epoch: int = 0
    files: list[str] = attrs.Factory(list)
    """Absolute paths, the latest last, as in every list here."""
    tests: dict[str, str] = attrs.Factory(dict)
    """The verdict of each test command."""
    edited_since_tests: bool = False
    plan: dict[str, tuple[str, bool]] = attrs.Factory(dict)
    remembered: list[str] = attrs.Factory(list)
    decisions: list[str] = attrs.Factory(list)
    """Those that the agent only mentioned, which give way to those it chose to remember."""
    progress: str = ""
    capsules: dict[str, str] = attrs.Factory(dict)
    """What each id holds."""
    probe: Literal["", "armed", "asked"] = ""

    def add_files(self, paths: list[str], *, announced: bool) -> None:
        """Add changed files. Those that no call *announced* may be someone else's work, so they rank last."""
        earlier, later = (self.files, paths) if announced else (paths, self.files)
        self.files = _with_latest(earlier, later, _MOST_FILES)
        self.edited_since_tests |= bool(announced and paths and self.tests)

    def add_test(self, command: str, verdict: str) -> None:
        """Add a test run. One that gave no verdict stands only until the next, and displaces no real one."""
        tests = {key: entry for key, entry in self.tests.items() if key != NO_VERDICT}
        key = NO_VERDICT if verdict.startswith(NO_VERDICT) else command
        self.tests = _with_entry(tests, key, f"{verdict} ({command})", _MOST_TESTS)
        self.edited_since_tests = False

    def add_capsule(self, capsule_id: str, content: str) -> None:
        self.capsules = _with_entry(self.capsules, capsule_id, content, _MOST_CAPSULES)

    def add_decisions(self, decisions: list[str], *, remembered: bool = False) -> None:
        if remembered:
            self.remembered = _with_latest(self.remembered, decisions, _MOST_DECISIONS)
        else:
            self.decisions = _with_latest(self.decisions, decisions, _MOST_DECISIONS)

    def update_plan(self, items: Iterable[PlanItem]) -> None:
        """Replace the plan. Items that have keys change only those items, and may leave their text out."""
        items = list(items)
        plan = self.plan if any(item.key for item in items) else {}
        for at, item in enumerate(items):
            key = item.key or f"#{at}"
            if text := item.text or plan.get(key, ("", False))[0]:
                plan[key] = (text, item.done)
        surplus = sorted(plan, key=lambda key: not plan[key][1])[: max(0, len(plan) - _MOST_PLAN_ITEMS)]
        self.plan = {key: item for key, item in plan.items() if key not in surplus}

    def text(self, cwd: Path) -> str:
        sections = self._sections(cwd)
        return _text(sections, {name: len(items) for name, items in sections.items()})

    def excerpt(self, cwd: Path, max_chars: int, whole_id: str) -> str:
        """Give what fits in *max_chars*, and the way to the whole `text`."""
        sections, ending = self._sections(cwd), f"\nAll of it: capsule expand {whole_id}"
        shown = dict.fromkeys(sections, 0)
        # The last verdicts and the changed files come first. The other sections then take turns, an item at a time.
        turns = ["Tests", "Tests", *["Changed"] * len(sections["Changed"]), *list(sections) * _MOST_PLAN_ITEMS]
        for name in turns:
            if shown[name] < len(sections[name]):
                shown[name] += 1
                if len(_text(sections, shown)) + len(ending) > max_chars:
                    shown[name] -= 1
        return _text(sections, shown) + ending

    def _sections(self, cwd: Path) -> dict[str, list[str]]:
        """Give each section's items, the most useful first."""
        tests = list(reversed(self.tests.values()))
        if self.edited_since_tests:
            tests[0] += ", with edits since"
        done = [text for text, is_done in reversed(self.plan.values()) if is_done]
        return {
            "Changed": [_relative(path, cwd) for path in reversed(self.files)],
            "Tests": tests,
            "Open": [text for text, is_done in self.plan.values() if not is_done],
            "Decided": list(dict.fromkeys([*reversed(self.remembered), *reversed(self.decisions)])),
            "Originals (capsule expand ID)": [f"{each} {what}" for each, what in reversed(self.capsules.items())],
            "Progress": [self.progress, *done] if self.progress else done,
        }


def ledger_of(conversation: Conversation, reader: Reader) -> Ledger:
    """Give a reader's ledger for the current task. Each task starts with an empty one."""
    ledger, task = conversation.records.get(Ledger, reader), conversation.task
    if ledger.task == task.id:
        return ledger
    return conversation.records.put(Ledger(task=task.id, project=task.workspace, epoch=task.epoch), reader)


def _text(sections: dict[str, list[str]], shown: dict[str, int]) -> str:
    lines = []
    for name, items in sections.items():
        if items:
            listed = items[: shown[name]]
            if left_out := len(items) - shown[name]:
                listed.append(f"+{left_out} more")
            lines.append(f"{name}: {'; '.join(listed)}")
    return "\n".join([_HEADING, *lines]) if lines else ""


def _relative(path: str, cwd: Path) -> str:
    with contextlib.suppress(ValueError):
        return str(Path(path).relative_to(cwd))
    return path


def _with_latest(items: list[str], latest: list[str], most: int) -> list[str]:
    new = dict.fromkeys(filter(None, latest))
    return [*(item for item in items if item not in new), *new][-most:]


def _with_entry(entries: dict[str, str], key: str, value: str, most: int) -> dict[str, str]:
    return dict([*(entry for entry in entries.items() if entry[0] != key), (key, value)][-most:])
