"""The main screen: capsules by folder, the chosen one in detail, and a log of what was done."""

import threading
from typing import Any, ClassVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import Screen
from textual.widgets import Footer, Header, RichLog, Static, Tree

from capsule_core import Caller, CapsuleError
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.index import Index, Row
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.reports.dossier import Dossier
from capsule_plugins.research.settings import as_toml, project_file, user_file
from capsule_plugins.research.tui.detail import detail, plain, tone
from capsule_plugins.research.tui.screens import CodeScreen, Confirm, TextScreen, open_editor

_QUESTIONS = {
    "freeze": "Freeze {}? After this, every change to the plan is on the record.",
    "run": "Start the deciding run of {}? Only the first counts; p starts a pilot instead.",
}


class Browser(Screen[None]):
    DEFAULT_CSS = """
    #capsules { width: 2fr; max-width: 64; border: round $primary-darken-2 }
    #pane { width: 3fr; border: round $primary-darken-2; padding: 0 1 }
    #log { height: 8; border: round $primary-darken-2 }
    #capsules:focus, #pane:focus, #log:focus { border: round $accent }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        ("d", "step('design')", "design"),
        ("f", "step('freeze')", "freeze"),
        ("i", "step('implement')", "implement"),
        ("p", "step('pilot')", "pilot"),
        ("r", "step('run')", "run"),
        ("v", "step('verify')", "verify"),
        ("e", "browse", "code"),
        ("o", "edit", "editor"),
        ("x", "step('export')", "bundle"),
        ("s", "settings", "settings"),
        Binding("ctrl+r", "reload", "reload", show=False),
        ("q", "app.quit", "quit"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._chosen: Row | None = None
        self._cancelled = threading.Event()

    def compose(self) -> ComposeResult:
        yield Header(icon="")
        with Horizontal():
            yield Tree[Row]("capsules", id="capsules")
            with VerticalScroll(id="pane"):
                yield Static(Text("No capsules yet. Start with `capsule new TITLE`."), id="detail")
        yield RichLog(id="log", wrap=True, min_width=40)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.action_reload()

    def on_unmount(self) -> None:
        self._cancelled.set()

    def action_reload(self) -> None:
        self._workspace = Workspace(self._workspace.root, self._workspace.engine)
        tree: Tree[Row] = self.query_one(Tree).clear()
        tree.show_root, tree.guide_depth = False, 2
        branches, cursor = {"": tree.root}, None
        for row in sorted(Index(self._workspace).rows(), key=lambda row: row["folder"].split("/")):
            folder = ""
            for part in filter(None, row["folder"].split("/")):
                parent, folder = folder, f"{folder}/{part}"
                if folder not in branches:
                    branches[folder] = branches[parent].add(plain(part, "bold"), expand=True)
            title = row["name"] if row["status"] == "unreadable" else " ".join(row["title"].split())
            status = row["label"] if row["label"].startswith(("verified", "refuted")) else row["status"]
            status += f", {row['revisions']} rev." * bool(row["revisions"])
            label = Text.assemble(f"{row['id']} ", (status, tone(row["label"])), " ", plain(title))
            leaf = branches[folder].add_leaf(label, row)
            if cursor is None or (self._chosen and self._chosen["name"] == row["name"]):
                cursor = leaf
        # Asking for the last line lays the tree out, which gives the cursor's node its line.
        if cursor and cursor.data and tree.last_line >= 0:
            self._show(cursor.data)
            tree.move_cursor(cursor)

    def on_tree_node_highlighted(self, event: Tree.NodeHighlighted[Row]) -> None:
        if event.node.data:
            self._show(event.node.data)

    def _show(self, row: Row) -> None:
        self._chosen = row
        try:
            shown: Any = detail(Dossier(self._capsule(row)))
        except (CapsuleError, OSError) as error:
            shown = plain(str(error), "red")
        self.query_one("#detail", Static).update(shown)

    def _capsule(self, row: Row) -> Capsule:
        return Capsule(self._workspace.capsules / row["folder"] / row["name"], self._workspace)

    def _log(self, text: str, style: str = "") -> None:
        self.query_one(RichLog).write(plain(text, style))

    def action_step(self, step: str) -> None:
        if not (row := self._chosen):
            return
        # Neither can be taken back, and one slip of a finger would do it.
        ready = {"freeze": row["status"] == "designed", "run": row.get("frozen") and not row["decided"]}

        def answered(yes: bool | None) -> None:
            if yes:
                self._perform(step, row)

        if ready.get(step):
            self.app.push_screen(Confirm(_QUESTIONS[step].format(row["id"])), answered)
        else:
            answered(True)

    @work(thread=True)
    def _perform(self, step: str, row: Row) -> None:
        def log(text: str, style: str = "") -> None:
            if not self._cancelled.is_set():
                self.app.call_from_thread(self._log, text, style)

        def progress(label: str, done: int, total: int | None) -> None:
            if total is None:
                log(label, "dim")

        log(f"{step} {row['id']}", "bold")
        payload = {"operation": "run", "pilot": True} if step == "pilot" else {"operation": step}
        caller = Caller(cwd=self._workspace.root, progress=progress, cancelled=self._cancelled)
        try:
            log(
                self._workspace.engine.call(
                    "research", {**payload, "ident": f"{row['folder']}/{row['name']}"}, caller=caller
                ).text
            )
        except CapsuleError as error:
            log(str(error), "red")
        if not self._cancelled.is_set():
            self.app.call_from_thread(self.action_reload)

    def action_browse(self) -> None:
        if row := self._chosen:
            screen = CodeScreen(self._workspace, self._workspace.capsules / row["folder"] / row["name"])
            self.app.push_screen(screen, lambda _: self.action_reload())

    def action_edit(self) -> None:
        if row := self._chosen:
            open_editor(self.app, self._workspace, self._workspace.capsules / row["folder"] / row["name"])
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
