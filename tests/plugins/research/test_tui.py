import asyncio
import io

from rich.console import Console
from textual.widgets import OptionList, RichLog, Static, TextArea, Tree

from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.tui.app import ResearchApp
from tests.plugins.research.lab import experiment, path_without, plan

MARKUP = "[red]x[/nope] [@click=app.quit]y"


def _drive(lab, engine, steps):
    async def main():
        app = ResearchApp(Workspace(lab.root, engine))
        async with app.run_test(size=(140, 50)) as pilot:

            async def press(*keys):
                await pilot.press(*keys)
                await app.workers.wait_for_complete()
                await pilot.pause()

            await press()
            await steps(app, press)

    asyncio.run(main())


def _detail(app):
    console = Console(file=io.StringIO(), width=200)
    console.print(app.screen.query_one("#detail", Static).content)
    return console.file.getvalue()


def _log(app):
    return "\n".join(line.text for line in app.screen.query_one(RichLog).lines)


def test_keys_take_a_capsule_to_its_verdict_and_its_title_stays_text(lab, engine, monkeypatch):
    monkeypatch.setenv("PATH", path_without("pi"))
    lab.frozen(None, None, MARKUP, "-f", "[b]").ok("unfreeze", "1", "-r", MARKUP)
    lab.new("Broken", "-f", "z").write("capsule.toml", "[")

    async def steps(app, press):
        assert str(app.screen.query_one(Tree).cursor_node.label) == f"0001 designed, 1 rev. {MARKUP}"
        assert _detail(app).count(MARKUP) == 2
        await press("r")
        assert "is not frozen" in _log(app)
        await press("f", "n")
        assert "designed; 1 revision" in _detail(app)
        for keys in ("fy", "p", "ry", "v", "x"):
            await press(*keys)
        assert "verified; 1 revision (before any results)" in _detail(app)
        assert "1 pilot run" in _detail(app)
        await press("s")
        assert 'runner = "pi"' in str(app.screen.query_one(Static).content)
        await press("escape")
        await press("down", "down")
        assert "capsule.toml, line 1" in _detail(app)

    _drive(lab, engine, steps)
    assert len(list(lab.root.glob("0001-*.zip"))) == 1


def test_the_code_browser_saves_code_and_not_a_frozen_plan(lab, engine):
    lab.frozen()

    async def steps(app, press):
        await press("e", "enter", "#", "ctrl+s")
        assert lab.read("run.py") == f"#{experiment()}"
        await press("!")
        files = app.screen.query_one(OptionList)
        files.highlighted = [str(option.prompt) for option in files.options].index("prereg.toml")
        await press("#", "ctrl+s")
        assert (app.screen.query_one(TextArea).text, lab.read("prereg.toml")) == (plan(), plan())
        await press("escape")
        assert "Drop the unsaved changes to run.py?" in str(app.screen.query_one(Static).content)
        await press("y")
        assert "implemented" in _detail(app)

    _drive(lab, engine, steps)
