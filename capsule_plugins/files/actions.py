"""The payloads of this plugin's actions. The code that runs them is imported when they are called."""

from collections.abc import Callable
from typing import Any, Literal

import attrs

from capsule_core import Action, Caller, Effect, Engine, Result, option

MOST_FILES = 5_000
MOST_CHECKS = 8
LONGEST_PAGE = 400_000
_OPS = (
    'Either ["l",first,last,text] to replace lines of the baseline ("" deletes them), or any of ["r",find,put], '
    '["d",find], ["b",anchor,text] before, ["a",anchor,text] after, ["p",text] at the start, ["e",text] at the end.'
)


@attrs.frozen(kw_only=True)
class FileEdit:
    """The changes to one file."""

    path: str = option("The file.")
    ops: tuple[list[Any], ...] = option("Its operations, written as for a single file.")
    baseline_capsule_id: str | None = option("The version that its line numbers refer to.", default=None)
    expected_sha256: str | None = option("Refuse the edit unless it has this hash.", default=None)
    create: bool = option("Create it if it is missing.", default=False)
    encoding: str | None = option("Its encoding, if not that of the other files.", default=None)


@attrs.frozen(kw_only=True)
class Verification:
    """A command to run after an edit."""

    command: str = option("The program, or a shell line.")
    args: tuple[str, ...] = option("Arguments, passed on untouched.", default=())
    profile: str = option("A profile's name, or raw for all of the output.", default="auto")
    cwd: str = option("The folder to run in, from the root.", default="")
    timeout_ms: int = option("When to stop it.", default=120_000, minimum=100, maximum=3_600_000)

    def __attrs_post_init__(self) -> None:
        if not self.command.strip():
            raise ValueError("command is empty")


@attrs.frozen(kw_only=True)
class File:
    """Read a file, edit files as one transaction, preview an edit or undo one.

    A read or an edit gives the id to pass as baseline_capsule_id in the next line edit.
    """

    path: str | None = option("The file.", default=None, positional=True, example="README.md")
    operation: Literal["read", "edit", "preview", "undo", "show"] = option(
        "What to do. show gives the plain diff of ops, or of a transaction.", default="read"
    )
    query: str = option("Read only the lines around these words.", default="")
    start_line: int | None = option("First line to read, from 1.", default=None, minimum=1)
    end_line: int | None = option("Last line to read.", default=None, minimum=1)
    mode: Literal["auto", "full"] = option("full gives the literal text, unnumbered.", default="auto")
    force_refresh: bool = option("Repeat even what you were shown earlier.", default=False)
    max_chars: int | None = option("Most text to show.", default=None, minimum=100, maximum=LONGEST_PAGE)
    files: tuple[FileEdit, ...] = option(f"Up to {MOST_FILES:,} files, in place of path and ops.", default=())
    ops: tuple[list[Any], ...] = option(_OPS, default=())
    baseline_capsule_id: str | None = option("The version that the line numbers refer to.", default=None)
    expected_sha256: str | None = option("Refuse the edit unless the file has this hash.", default=None)
    create: bool = option("Create the file if it is missing.", default=False)
    verify: tuple[Verification | str, ...] = option(f"Up to {MOST_CHECKS} commands to run after the edit.", default=())
    verify_stop_on_failure: bool = option("Skip the commands after one that fails.", default=True)
    transaction_id: str | None = option("The edit to undo or show.", default=None)
    confirm: bool = option("Must be true to undo.", default=False)
    encoding: str = option("Of a file that has no byte-order mark.", default="utf-8")
    root: str | None = option("The folder that paths start from and stay in.", default=None)
    allow_outside_root: bool = option("Let paths leave it.", default=False)

    def __attrs_post_init__(self) -> None:
        if self.operation == "read":
            self._check_read()
        elif self.operation != "undo" and not (self.operation == "show" and self.transaction_id):
            self._check_edit()
        elif not self.transaction_id:
            raise ValueError("undo needs the transaction_id that the edit gave")

    def _check_read(self) -> None:
        if self.ops or self.files or self.verify or self.transaction_id:
            raise ValueError("ops, files, verify and transaction_id need operation edit, preview or undo")
        if not self.path:
            raise ValueError("path is required")
        if self.start_line and self.end_line and self.end_line < self.start_line:
            raise ValueError(f"end_line {self.end_line} comes before start_line {self.start_line}")

    def _check_edit(self) -> None:
        if self.files and (self.path or self.ops or self.baseline_capsule_id or self.expected_sha256):
            raise ValueError("with files, put path, ops, baseline_capsule_id and expected_sha256 in each entry")
        if not all(edit.path and edit.ops for edit in self.edits):
            raise ValueError(f"each file of an edit needs path and ops. {_OPS}")
        if len(self.files) > MOST_FILES:
            raise ValueError(f"an edit takes at most {MOST_FILES:,} files, got {len(self.files):,}")
        if len(self.checks) > MOST_CHECKS:
            raise ValueError(f"verify takes at most {MOST_CHECKS} commands, got {len(self.verify)}")

    @property
    def checks(self) -> list[Verification]:
        return [Verification(command=each) if isinstance(each, str) else each for each in self.verify]

    @property
    def edits(self) -> tuple[FileEdit, ...]:
        return self.files or (
            FileEdit(
                path=self.path or "",
                ops=self.ops,
                baseline_capsule_id=self.baseline_capsule_id,
                expected_sha256=self.expected_sha256,
            ),
        )


def listed(given: tuple[str, ...] | str) -> tuple[str, ...]:
    """Give the items of a field that takes one text or a list."""
    return (given,) if isinstance(given, str) else given


@attrs.frozen(kw_only=True)
class _Checked:
    """The fields that `edit` and `replace` share."""

    check: tuple[str, ...] | str = option("A shell line to run afterwards, or several until one fails.", default=())
    before: bool = option("Also run the checks on the old code, with an edit's new tests.", default=False)
    timeout_ms: int = option("When to stop a check.", default=600_000, minimum=100, maximum=3_600_000)
    preview: bool = option("Show the change; write and run nothing.", default=False)
    encoding: str = option("Of files that have no byte-order mark.", default="utf-8")
    root: str | None = option("The folder that paths start from and stay in.", default=None)

    def __attrs_post_init__(self) -> None:
        if len(self.checks) > MOST_CHECKS:
            raise ValueError(f"check takes at most {MOST_CHECKS} commands, got {len(self.check)}")
        if self.before and not self.check:
            raise ValueError("before runs the checks first too, so it needs a check")

    @property
    def checks(self) -> list[Verification]:
        return [Verification(command=line, timeout_ms=self.timeout_ms) for line in listed(self.check)]

    @property
    def effects(self) -> Effect:
        if self.preview:
            return Effect.READ
        return Effect.READ | Effect.WRITE | (Effect.EXECUTE if self.check else Effect.READ)


@attrs.frozen(kw_only=True)
class Edit(_Checked):
    """Edit or create files by SEARCH/REPLACE blocks, all or none, and run a check.

    The old text must stand once in its file. An empty SEARCH creates the file, or appends to it.
    Where the text has a marker line of its own, make all three markers longer.
    """

    text: str = option(
        "A path on its own line, then blocks of these lines: <<<<<<< SEARCH, the old text, =======, the new text, "
        ">>>>>>> REPLACE. More files can follow.",
        stdin=True,
        example="notes.txt\n<<<<<<< SEARCH\n=======\nA new line.\n>>>>>>> REPLACE",
    )
    path: str | None = option("The file, if the text does not start with one.", default=None, positional=True)


@attrs.frozen(kw_only=True)
class Replace(_Checked):
    """Replace a text or pattern in all files that git does not ignore, and show the changed lines."""

    find: str = option("What to look for, letter for letter.", positional=True, example="old_name")
    put: str = option("What to put in its place.", positional=True, example="new_name")
    paths: tuple[str, ...] | str = option(
        "Keep to these folders, files, FILE:LINE or FILE:FIRST-LAST.", default=(), positional=True
    )
    regex: bool = option(r"find is an RE2 pattern, and put names its groups as \1.", default=False)
    word: bool = option("Only whole words, made of letters, digits, _ and $.", default=False)
    glob: tuple[str, ...] | str = option("Only such files, as *.py; or not these, as !tests/.", default=())
    max_chars: int = option("Most text to show of the changed lines.", default=6_000, minimum=100, maximum=LONGEST_PAGE)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not self.find:
            raise ValueError("find is empty")


@attrs.frozen(kw_only=True)
class Undo:
    """Take back the latest edit, replace or rename, or the one that is named."""

    transaction_id: str | None = option("The id in that edit's answer.", default=None, positional=True)
    preview: bool = option("Show the change; write nothing.", default=False)
    root: str | None = option("The folder that paths stay in.", default=None)


@attrs.frozen(kw_only=True)
class Diff:
    """Compare a capsule with the version before it, or two capsules."""

    capsule_id: str | None = option(
        "Compared with its predecessor.", default=None, positional=True, example="cap_0123456789abcdef"
    )
    before_id: str | None = option("The older capsule.", default=None)
    after_id: str | None = option("The newer capsule.", default=None)
    context_lines: int = option("Unchanged lines around a change.", default=3, minimum=0, maximum=1_000)
    max_chars: int = option("Longest view.", default=12_000, minimum=100)

    def __attrs_post_init__(self) -> None:
        if bool(self.capsule_id) == bool(self.after_id):
            raise ValueError("give capsule_id, or before_id and after_id, from earlier results")


def _file(payload: File, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.files import edit, read, show

    run = {"read": read.read, "edit": edit.edit, "preview": edit.preview, "undo": edit.undo, "show": show.show}
    return _recovering(run[payload.operation], payload, engine, caller)


def _edit(payload: Edit, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.files import search_replace

    return _recovering(search_replace.edit, payload, engine, caller)


def _replace(payload: Replace, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.files import replace_all

    return _recovering(replace_all.replace, payload, engine, caller)


def _undo(payload: Undo, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.files import undoing

    return _recovering(undoing.undo, payload, engine, caller)


def _recovering(run: Callable[[Any, Engine, Caller], Result], payload: Any, engine: Engine, caller: Caller) -> Result:
    """Roll back any interrupted edit first, and say so in the answer."""
    from capsule_plugins.files import journal

    states = engine.spool_states() if engine.state.read_only else [engine.state]
    recovered = [note for state in states for note in journal.recover(state, caller.project)]
    result = run(payload, engine, caller)
    return attrs.evolve(result, text="".join(f"[{note}]\n" for note in recovered) + result.text)


def _effects(payload: File) -> Effect:
    if payload.operation in ("read", "preview", "show"):
        return Effect.READ
    return Effect.READ | Effect.WRITE | (Effect.EXECUTE if payload.verify else Effect.READ)


def _diff(payload: Diff, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.files import diff

    return diff.compare(payload, engine, caller)


_EDITS = Effect.READ | Effect.WRITE
_CHECKS = _EDITS | Effect.EXECUTE
ACTIONS = (
    Action("edit", Edit, _edit, effects=_CHECKS, effects_of=lambda payload: payload.effects, group="Code"),
    Action("replace", Replace, _replace, effects=_CHECKS, effects_of=lambda payload: payload.effects, group="Code"),
    Action(
        "undo",
        Undo,
        _undo,
        effects=_EDITS,
        effects_of=lambda payload: Effect.READ if payload.preview else _EDITS,
        group="Code",
    ),
    Action("file", File, _file, effects=_CHECKS, effects_of=_effects, group="Code"),
    Action("diff", Diff, _diff, group="Output"),
)
