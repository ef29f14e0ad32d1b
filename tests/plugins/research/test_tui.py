import asyncio
import io
import time

from rich.console import Console
from textual.widgets import OptionList, RichLog, Static, TextArea, Tree

from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.tui.app import ResearchApp
from tests.plugins.research import services
from tests.plugins.research.cli_driver import experiment, hangs_once, path_without, plan

MARKUP = "[red]x[/nope] [@click=app.quit]y"


def _shown(app):
    """All the text of the screen in front, also what is scrolled out of sight."""
    console = Console(file=io.StringIO(), width=200)
    for widget in app.screen.query(Static):
        console.print(widget.content, markup=False)
    log = [line.text for each in app.screen.query(RichLog) for line in each.lines]
    return "\n".join([console.file.getvalue(), *log, *(each.text for each in app.screen.query(TextArea))])


def _has(app, wanted):
    return wanted in _shown(app) if isinstance(wanted, str) else isinstance(app.focused, wanted)


def _drive(lab, engine, steps):
    """*steps* gets `press`, which waits until the screen shows some words or focuses a kind of widget."""

    async def main():
        app = ResearchApp(Workspace(lab.root, engine))
        async with app.run_test(size=(140, 50)) as pilot:

            async def press(*keys, until, idle=True):
                await pilot.press(*keys)
                deadline = time.monotonic() + 300
                while not _has(app, until) or (idle and len(app.workers)):
                    assert time.monotonic() < deadline, _shown(app)
                    await asyncio.sleep(0.05)
                await pilot.pause()

            await steps(app, press)

    asyncio.run(main())


def test_keys_take_a_capsule_to_its_verdict_and_its_title_stays_text(lab, engine, monkeypatch):
    monkeypatch.setenv("PATH", path_without("pi"))
    lab.frozen(None, None, MARKUP, "-f", "[b]").ok("unfreeze", "1", "-r", MARKUP)
    lab.new("Broken", "-f", "z").write("capsule.toml", "[")

    async def steps(app, press):
        await press(until="designed; 1 revision")
        assert str(app.screen.query_one(Tree).cursor_node.label) == f"0001 designed, 1 rev. {MARKUP}"
        assert _shown(app).count(MARKUP) == 2
        await press("r", until="is not frozen")
        await press("f", until="Freeze 0001?")
        await press("n", until="designed; 1 revision")
        await press("f", until="Freeze 0001?")
        await press("y", until="frozen; 1 revision")
        await press("p", until="1 pilot run")
        await press("r", until="Start the deciding run")
        await press("y", until="run; 1 revision")
        await press("v", until="verified; 1 revision (before any results)")
        await press("x", until="Wrote")
        await press("s", until='runner = "pi"')
        await press("escape", until="Wrote")
        await press("down", until="capsules/z/")
        await press("e", "ctrl+r", until="capsules/z/")
        await press("down", until="capsule.toml, line 1")

    _drive(lab, engine, steps)
    assert len(list(lab.root.glob("0001-*.zip"))) == 1


def test_the_code_browser_saves_code_and_not_a_frozen_plan(lab, engine):
    lab.frozen()

    async def steps(app, press):
        await press(until="implemented")
        await press("e", until="run.py (enter to edit)")
        await press("enter", until=TextArea)
        await press("#", until="#import json")
        await press("ctrl+s", until="(saved)")
        assert lab.read("run.py") == f"#{experiment()}"
        lab.write("run.py", "# an agent's work")
        await press("!", until="#!import json")
        await press("ctrl+s", until="run.py has changed since it was opened")
        await press("n", until="(saved)")
        await press("shift+tab", until=OptionList)
        await press("down", until="prereg.toml (read-only: frozen)")
        await press("enter", until=TextArea)
        await press("#", "ctrl+s", until="read-only: not saved")
        assert (app.screen.query_one(TextArea).text, lab.read("prereg.toml")) == (plan(), plan())
        await press("escape", until="Drop the unsaved changes to run.py?")
        await press("y", until="implemented")
        assert lab.read("run.py") == "# an agent's work"

    _drive(lab, engine, steps)


def test_the_log_is_live_and_quitting_asks_before_it_cancels_a_run(lab, engine, tmp_path):
    lab.frozen(code=f"print('epoch', 1)\n{hangs_once(tmp_path / 'started')}")

    async def steps(app, press):
        await press(until="implemented")
        await press("p", until="epoch 1", idle=False)
        await asyncio.to_thread(services.noted_pids, tmp_path / "started")
        await press("q", until="Cancel it and quit?", idle=False)

    _drive(lab, engine, steps)
    assert lab.data("show", "1")["runs"][0]["result"] == "it was cancelled"
