"""The main screen: capsules by folder, the chosen one in detail, and a log of what was done."""

import collections
import threading
from pathlib import Path
from typing import Any, ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import Screen
from textual.widgets import Footer, Header, RichLog, Static, Tree
from textual.widgets.tree import TreeNode

from capsule_core import Caller, CapsuleError
from capsule_plugins.research.action import Research
from capsule_plugins.research.operations import perform
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.index import Index, Row
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.reports.report import Report
from capsule_plugins.research.settings import as_toml, project_file, user_file
from capsule_plugins.research.tui.detail import detail, plain, tree_label
from capsule_plugins.research.tui.screens import CodeScreen, TextScreen, ask, open_editor

_LOG_LINES = 500
_QUESTIONS = {
    "freeze": "Freeze {}? After this, every change to the plan is on the record.",
    "run": "Start the deciding run of {}? Only the first counts; p starts a pilot instead.",
}


def _place(chosen: Row | str | None) -> str | None:
    return chosen["name"] if isinstance(chosen, dict) else chosen


class Browser(Screen[None]):
    DEFAULT_CSS = """
    #capsules { width: 2fr; max-width: 64; border: round $primary-darken-2 }
    #pane { width: 3fr; border: round $primary-darken-2; padding: 0 1 }
    #log { height: 30%; min-height: 8; border: round $primary-darken-2 }
    #capsules:focus, #pane:focus, #log:focus { border: round $accent }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        ("q", "app.quit", "quit"),
        ("d", "step('design')", "design"),
        ("f", "step('freeze')", "freeze"),
        ("i", "step('implement')", "implement"),
        ("p", "step('pilot')", "pilot"),
        ("r", "step('run')", "run"),
        ("l", "step('log')", "log"),
        ("c", "step('collect')", "collect"),
        ("v", "step('verify')", "verify"),
        ("e", "browse", "code"),
        ("o", "edit", "editor"),
        ("x", "step('export')", "bundle"),
        ("s", "settings", "settings"),
        Binding("ctrl+r", "reload", "reload", show=False),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._chosen: Row | None = None
        self._branches: dict[str, TreeNode[Row | str]] = {}
        self._cancelled = threading.Event()
        self._unwritten = collections.deque[Text](maxlen=_LOG_LINES)
        """Lines for the log pane. An experiment can print faster than they can be drawn, and must not wait."""

    def compose(self) -> ComposeResult:
        yield Header(icon="")
        with Horizontal():
            yield Tree[Row | str]("capsules", id="capsules")
            with VerticalScroll(id="pane"):
                yield Static(id="detail")
        yield RichLog(id="log", wrap=True, min_width=40, max_lines=10 * _LOG_LINES)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.set_interval(0.1, self._write_log)
        self.action_reload()

    def on_unmount(self) -> None:
        self._cancelled.set()

    def action_reload(self) -> None:
        """Build the tree again. A capsule's node holds its row, and a folder's its path."""
        self._workspace = Workspace(self._workspace.root, self._workspace.engine)
        tree: Tree[Row | str] = self.query_one(Tree)
        was_at = _place(tree.cursor_node.data) if tree.cursor_node else None
        collapsed = {folder for folder, branch in self._branches.items() if branch.is_collapsed}
        tree.clear()
        tree.show_root, tree.guide_depth = False, 2
        self._branches, leaves = {}, {}
        for row in sorted(Index(self._workspace).rows(), key=lambda row: row["folder"].split("/")):
            parent, folder = tree.root, ""
            for part in filter(None, row["folder"].split("/")):
                if (folder := f"{folder}/{part}") not in self._branches:
                    self._branches[folder] = parent.add(plain(part, "bold"), folder, expand=folder not in collapsed)
                parent = self._branches[folder]
            leaves[row["name"]] = parent.add_leaf(tree_label(row), row)
        cursor = (self._branches | leaves).get(was_at or "") or next(iter(leaves.values()), None)
        self._show(cursor.data if cursor else None)
        # Asking for the last line lays the tree out, which gives the cursor's node its line.
        if cursor and tree.last_line >= 0:
            tree.move_cursor(cursor)

    def on_tree_node_highlighted(self, event: Tree.NodeHighlighted[Row | str]) -> None:
        if event.node.data:
            self._show(event.node.data)

    def _show(self, chosen: Row | str | None) -> None:
        """Fill the detail pane. On a folder no capsule is chosen, so that no key acts on one that is out of sight."""
        self._chosen = chosen if isinstance(chosen, dict) else None
        shown: Any = plain(f"capsules{chosen}/" if chosen else "No capsules yet. Start with `capsule new TITLE`.")
        try:
            if self._chosen:
                shown = detail(Report(Capsule(self._folder(self._chosen), self._workspace)))
        except (CapsuleError, OSError) as error:
            shown = plain(str(error), "red")
        self.query_one("#detail", Static).update(shown)

    def _folder(self, row: Row) -> Path:
        return self._workspace.capsules.joinpath(row["folder"], row["name"])

    def _write_log(self) -> None:
        pane = self.query_one(RichLog)
        for _ in range(len(self._unwritten)):
            pane.write(self._unwritten.popleft())

    def action_step(self, step: str) -> None:
        if not (row := self._chosen):
            return
        # Neither can be taken back, and one slip of a finger would do it.
        ready = {
            "freeze": row["status"] == "designed",
            "run": row.get("frozen") and not (row["decided"] or row["submitted"]),
        }

        if ready.get(step):
            ask(self.app, _QUESTIONS[step].format(row["id"]), lambda: self._perform(step, row))
        else:
            self._perform(step, row)

    def _perform(self, step: str, row: Row) -> None:
        # Quitting asks about a step that is going, but not about a log that is only being watched.
        group = "logs" if step == "log" else "steps"
        self.run_worker(lambda: self._carry_out(step, row), thread=True, group=group)

    def _carry_out(self, step: str, row: Row) -> None:
        def log(text: str, style: str = "") -> None:
            self._unwritten.append(plain(text, style))

        def progress(label: str, done: int, total: int | None) -> None:
            if total is None:
                log(label, "dim")

        log(f"{step} {row['id']}", "bold")
        operation: Any = "run" if step == "pilot" else step
        payload = Research(operation=operation, ident=f"{row['folder']}/{row['name']}", pilot=step == "pilot")
        caller = Caller(cwd=self._workspace.root, progress=progress, cancelled=self._cancelled)
        try:
            log(perform(payload, self._workspace.engine, caller, log=lambda line: log(line, "dim")).text)
        except CapsuleError as error:
            log(str(error), "red")
        if not self._cancelled.is_set():
            self.app.call_from_thread(self._write_log)
            self.app.call_from_thread(self.action_reload)

    def action_browse(self) -> None:
        if row := self._chosen:
            screen = CodeScreen(self._workspace, self._folder(row))
            self.app.push_screen(screen, lambda _: self.action_reload())

    def action_edit(self) -> None:
        if row := self._chosen:
            open_editor(self.app, self._workspace, self._folder(row))
            self.action_reload()

    def action_settings(self) -> None:
        try:
            body = as_toml(self._workspace.settings)
        except CapsuleError as error:
            body = str(error)
        self.app.push_screen(TextScreen(f"# {user_file()}\n# {project_file(self._workspace.root)}\n\n{body}"))


class ResearchApp(App[None]):
    TITLE = "Research capsules"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace

    def get_default_screen(self) -> Screen[None]:
        return Browser(self._workspace)

    async def action_quit(self) -> None:
        if any(worker.group == "steps" and not worker.is_finished for worker in self.workers):
            ask(
                self,
                "A step is still going. Cancel it and quit? A cancelled confirming run counts as a try.",
                self.exit,
            )
        else:
            self.exit()
