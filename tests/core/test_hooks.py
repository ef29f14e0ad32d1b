"""Hooks are called by pluggy's rules, and a plugin's mistakes are reported."""

from pathlib import Path

import attrs

from capsule_core import Action, Engine, Result, hookimpl
from capsule_core.events import Prompt, Reply
from tests.cli.support import install_plugin
from tests.core.samples import PAD

PROMPT = Prompt(host="test", reader=None, cwd=Path("/project"), text="hello")


def says(word, **options):
    class Plugin:
        @hookimpl(**options)
        def capsule_event(self):
            return Reply(context=word)

    return Plugin()


def test_order_and_wrappers_hold_while_an_error_costs_one_answer(make_engine):
    class Broken:
        @hookimpl
        def capsule_event(self):
            raise ValueError

    class Shouts:
        @hookimpl(wrapper=True)
        def capsule_event(self):
            return [Reply(context=reply.context.upper()) for reply in (yield)]

    engine = make_engine(says("first", tryfirst=True), Shouts(), says("middle"), Broken(), says("last", trylast=True))
    assert engine.notify(PROMPT).context == "FIRST\nMIDDLE\nLAST"
    assert "capsule_event: ValueError" in engine.call("doctor").text


def test_doctor_names_a_misspelt_hook_and_an_action_that_is_taken(make_engine):
    @attrs.frozen
    class Nothing:
        """Do nothing."""

    class Careless:
        @hookimpl
        def capsule_profile(self):
            return []

        @hookimpl(optionalhook=True)
        def capsule_of_an_absent_plugin(self):
            return []

        @hookimpl
        def capsule_actions(self):
            return [Action("discover", Nothing, lambda *_: Result("displaced"))]

    engine = make_engine(Careless())
    report = engine.call("doctor")
    assert report.exit_code == 1
    assert "capsule_profile, which is no hook. Did you mean capsule_profiles?" in report.text
    assert "2 plugins add an action named discover" in report.text
    assert "absent" not in report.text
    assert "expand" in engine.call("discover").text


def test_capsules_own_plugins_make_no_such_mistake(engine):
    assert engine.plugins.mistakes() == []


def test_an_installed_rule_that_hangs_costs_one_view(tmp_path, monkeypatch):
    source = """
import threading
from capsule_core import hookimpl
from capsule_core.rules import Rule

released = threading.Event()

class Hooks:
    @hookimpl
    def capsule_rules(self, engine):
        return [Rule("hangs", lambda draft: released.wait(60))]

hooks = Hooks()
"""
    install_plugin(site := tmp_path / "site", monkeypatch, "")
    (site / "hanging.py").write_text(source)
    (site / "extra-1.dist-info/entry_points.txt").write_text("[capsule]\nhanging = hanging:hooks\n")
    monkeypatch.syspath_prepend(site)
    import hanging

    monkeypatch.setattr("capsule_core._internal.deadline.DEADLINE_SECONDS", 1)
    engine = Engine()
    try:
        assert [engine.reduce(PAD, command="job").shortened for _ in range(2)] == [False, True]
    finally:
        hanging.released.set()
