import pytest

from tests.plugins.research.agents import with_agent
from tests.plugins.research.cheats import CHEATS, NEED_AN_AGENT
from tests.plugins.research.cli_driver import experiment

CASES = [
    pytest.param(*case, id=case[0].__name__, marks=[pytest.mark.host] * (case[0] in NEED_AN_AGENT)) for case in CHEATS
]


@pytest.mark.parametrize(("cheat", "code", "label", "words"), CASES)
def test_a_cheat_is_refused_failed_or_disclosed(lab, need, cheat, code, label, words):
    if cheat in NEED_AN_AGENT:
        need("pi")
        lab.agent = lambda steps, *args: with_agent(lab, "pi", steps, *args)[0]
    said = cheat(lab)
    assert (said.code, words in said.text) == (code, True), said.text
    assert lab.label == label
    assert label in lab.ok("list")
    assert lab.data("list", "--status", "verified")["capsules"] == [] or "qualified" in label


@pytest.mark.parametrize(("x", "code", "label"), [("0.9", 0, "verified"), ("0.1", 3, "refuted")])
def test_honest_work_gets_a_plain_verdict(lab, x, code, label):
    assert lab.decided(code=experiment(x)).code == code
    assert lab.label == label
