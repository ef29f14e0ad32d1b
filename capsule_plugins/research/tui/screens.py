"""The screens that open over the main one: the code browser, a question, and plain text."""

import itertools
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from textual.app import App, ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Footer, OptionList, Static, TextArea

from capsule_core import CapsuleError
from capsule_plugins.kit.formatting import printable
from capsule_plugins.research.documents import read_bytes
from capsule_plugins.research.editing import editor_command
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.tui.detail import plain

_RECORD = (files.LEDGER, files.LOCK, files.HISTORY, files.VERIFICATION, "runs", "results")
_LISTED_FILES = 2000
_TO_WRITE = ["run.py", files.PREREG, files.QUESTION, files.REPORT]
"""Listed first, and also while they do not exist."""


def open_editor(app: App[Any], workspace: Workspace, path: Path) -> None:
    try:
        command = editor_command(workspace.settings.editor, path)
        with app.suspend():
            subprocess.run(command, check=False)
    except (CapsuleError, SuspendNotSupported, OSError) as error:
        app.notify(printable(str(error)), severity="error", markup=False)


class Confirm(ModalScreen[bool]):
    DEFAULT_CSS = """
    Confirm { align: center middle }
    Confirm Static { width: 60; padding: 1 2; border: round $warning; background: $surface }
    """
    BINDINGS: ClassVar[list[BindingType]] = [("y", "dismiss(True)", "yes"), ("n,escape", "dismiss(False)", "no")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        yield Static(plain(f"{self._question}\n\ny yes    n no"))


def ask(app: App[Any], question: str, go_on: Callable[[], object]) -> None:
    def answered(yes: bool | None) -> None:
        if yes:
            go_on()

    app.push_screen(Confirm(question), answered)


class TextScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,q", "dismiss", "back")]

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text

    def compose(self) -> ComposeResult:
        yield VerticalScroll(Static(plain(self._text)))
        yield Footer()


class CodeScreen(Screen[None]):
    DEFAULT_CSS = "CodeScreen OptionList { width: 34; height: 100% } #state { padding: 0 1 }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save", "save", priority=True),
        Binding("ctrl+o", "edit", "editor", priority=True),
        Binding("escape", "leave", "back", priority=True),
    ]

    def __init__(self, workspace: Workspace, folder: Path) -> None:
        super().__init__()
        self._workspace, self._folder = workspace, folder
        names = list(itertools.islice(files.walk(folder, skip=("runs", files.HISTORY)), _LISTED_FILES))
        self._names = list(dict.fromkeys([*_TO_WRITE, *sorted(names, key=lambda name: name[0] == ".")]))
        self._file, self._loaded = "", ""
        self._drafts: dict[str, str] = {}
        """Unsaved text, by file, so that looking at another file loses nothing."""
        self._hashes: dict[str, str | None] = {}
        """Each file as it was when its text was loaded."""

    def compose(self) -> ComposeResult:
        yield Static(id="state")
        yield Horizontal(OptionList(*map(plain, self._names)), TextArea.code_editor(read_only=True))
        yield Footer()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        self._keep_draft()
        self._load(self._names[event.option_index])

    def on_option_list_option_selected(self) -> None:
        self.query_one(TextArea).focus()

    def _keep_draft(self) -> None:
        editor = self.query_one(TextArea)
        if editor.read_only or editor.text == self._loaded:
            self._drafts.pop(self._file, None)
        else:
            self._drafts[self._file] = editor.text

    def _locked(self, name: str) -> str:
        """Say why a file may not be edited."""
        if name.partition("/")[0] in _RECORD:
            return "part of the record"
        try:
            plan = Capsule(self._folder, self._workspace).history.plan
        except CapsuleError:
            return "" if name == files.MANIFEST else "the capsule cannot be read"
        return "frozen" if plan and name in plan.hashes else ""

    def _load(self, name: str) -> None:
        editor, why = self.query_one(TextArea), self._locked(name)
        try:
            text = read_bytes(self._folder / name).decode() if (self._folder / name).exists() else ""
        except (CapsuleError, UnicodeDecodeError):
            text, why = "", "not a small UTF-8 file"
        if printable(text) != text.replace("\r\n", "\n"):
            text, why = printable(text), why or "it holds control characters"
        editor.load_text(text)
        self._file, self._loaded, editor.read_only = name, editor.text, bool(why)
        if name in self._drafts:
            editor.load_text(self._drafts[name])
        else:
            self._hashes[name] = files.hash_file(self._folder / name)
        self._say(f"read-only: {why}" if why else "enter to edit")

    def _say(self, state: str) -> None:
        self.query_one("#state", Static).update(plain(f"{self._folder.name}/{self._file} ({state})", "bold"))

    def action_save(self) -> None:
        if self.query_one(TextArea).read_only or self._locked(self._file):
            self._say("read-only: not saved")
        elif files.hash_file(self._folder / self._file) != self._hashes[self._file]:
            ask(self.app, f"{self._file} has changed since it was opened here. Overwrite it?", self._save)
        else:
            self._save()

    def _save(self) -> None:
        text = self.query_one(TextArea).text
        try:
            files.write_file(self._folder / self._file, text)
        except OSError as error:
            self._say(f"not saved: {error.strerror}")
        else:
            self._loaded, self._hashes[self._file] = text, files.sha256(text)
            self._say("saved")

    def action_edit(self) -> None:
        self._keep_draft()
        open_editor(self.app, self._workspace, self._folder / self._file)
        self._load(self._file)

    def action_leave(self) -> None:
        self._keep_draft()
        if self._drafts:
            ask(self.app, f"Drop the unsaved changes to {', '.join(self._drafts)}?", self.dismiss)
        else:
            self.dismiss()
