"""The payloads of `file` and `diff`. The code that runs them is imported when they are called."""

from typing import Any, Literal

import attrs

from capsule_core import Action, Caller, Effect, Engine, Result, option

MOST_FILES = 64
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
    files: tuple[FileEdit, ...] = option(f"Up to {MOST_FILES} files, in place of path and ops.", default=())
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
            raise ValueError(f"an edit takes at most {MOST_FILES} files, got {len(self.files)}")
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
    from capsule_plugins.files import edit, journal, read, show

    recovered = journal.recover(engine.state, caller.project)
    run = {"read": read.read, "edit": edit.edit, "preview": edit.preview, "undo": edit.undo, "show": show.show}
    result = run[payload.operation](payload, engine, caller)
    return attrs.evolve(result, text="".join(f"[{note}]\n" for note in recovered) + result.text)


def _effects(payload: File) -> Effect:
    if payload.operation in ("read", "preview", "show"):
        return Effect.READ
    return Effect.READ | Effect.WRITE | (Effect.EXECUTE if payload.verify else Effect.READ)


def _diff(payload: Diff, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.files import diff

    return diff.compare(payload, engine, caller)


ACTIONS = (
    Action("file", File, _file, effects=Effect.READ | Effect.WRITE | Effect.EXECUTE, effects_of=_effects, group="Code"),
    Action("diff", Diff, _diff, group="Output"),
)
