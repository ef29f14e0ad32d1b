"""The host's rules on reading and editing hold for research, also once the `capsule` tool is allowed."""

import pytest

from capsule_core import Caller, CapsuleError, Effect
from tests.plugins.research.cli_driver import plan, snapshot


def denying(effect, part):
    def refusals(asked, targets):
        return {target: "a rule denies it" for target in targets if asked is effect and part in target}

    return Caller(refusals=refusals)


def test_nothing_is_written_where_the_host_denies_editing(lab, engine):
    lab.decided()
    (lab.root / "kept.csv").write_text("the user's")
    (lab.root / "link.csv").symlink_to("kept.csv")
    before = snapshot(lab.root)
    for part, payload in (
        ("kept", {"operation": "export", "ident": "1", "format": "markdown", "out": "kept.csv"}),
        ("kept", {"operation": "compare", "out": "kept.csv"}),
        ("kept", {"operation": "compare", "out": "link.csv"}),
        ("again", {"operation": "reproduce", "ident": "1", "out": "again"}),
        ("capsules", {"operation": "new", "title": "Another"}),
        ("prereg.toml", {"operation": "design", "ident": "1", "prereg": plan()}),
        ("capsules", {"operation": "unfreeze", "ident": "1", "reason": "why not", "confirm": True}),
        ("capsules", {"operation": "run", "ident": "1", "pilot": True}),
        ("capsules", {"operation": "collect", "ident": "1"}),
        ("capsules", {"operation": "cancel", "ident": "1"}),
    ):
        with pytest.raises(CapsuleError, match=r"does not write .*a rule denies it"):
            engine.call("research", payload, caller=denying(Effect.WRITE, part))
    assert snapshot(lab.root) == before


def test_nothing_is_given_or_copied_that_the_host_denies_reading(lab, engine):
    lab.decided(None, None, "Hidden")
    lab.write("private.md", "not for the model")
    lab.new("Open")
    for part, payload in (
        ("0001-hidden", {"operation": "get", "ident": "1"}),
        ("0001-hidden", {"operation": "log", "ident": "1"}),
        ("0001-hidden", {"operation": "compare"}),
        ("0001-hidden", {"operation": "verify", "ident": "1", "skip_judge": True}),
        ("private.md", {"operation": "export", "ident": "1"}),
        ("data.csv", {"operation": "run", "ident": "1", "pilot": True, "inputs": {"data": "data.csv"}}),
    ):
        with pytest.raises(CapsuleError, match="a rule denies it"):
            engine.call("research", payload, caller=denying(Effect.READ, part))
    listed = engine.call("research", "list", caller=denying(Effect.READ, "0001-hidden"))
    assert [row["title"] for row in listed.data["capsules"]] == ["Open"]


@pytest.mark.parametrize(
    ("effect", "place"), [(Effect.READ, 'path = "denied.csv"'), (Effect.NETWORK, 'url = "http://127.0.0.1:9/denied"')]
)
def test_a_run_takes_no_input_that_the_host_denies(lab, engine, effect, place):
    lab.frozen(plan(more=f'[inputs.data]\n{place}\nsha256 = "{"0" * 64}"'))
    with pytest.raises(CapsuleError, match="a rule denies it"):
        engine.call("research", {"operation": "run", "ident": "1"}, caller=denying(effect, "/denied"))
    assert lab.data("show", "1")["runs"] == []
