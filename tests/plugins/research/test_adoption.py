"""Capsules that capscorp wrote: they have no ledger."""

import hashlib
import json

import pytest

from capsule_plugins.research.runners.pi import PiTranscript
from capsule_plugins.research.runners.stream import feed
from tests.plugins.research.cli_driver import experiment, plan, snapshot


def reply(stop, tokens=0, cost=0.0, **more):
    usage = {"totalTokens": tokens, "cost": {"total": cost}}
    message = {"role": "assistant", "content": [{"type": "text", "text": "a\u2028b"}], "stopReason": stop}
    return {"type": "message_end", "message": {**message, "provider": "p", "model": "m", "usage": usage, **more}}


def stream(*events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()


SETTLED = {"type": "agent_settled"}


@pytest.fixture
def old(lab):
    lab.path = lab.root / "capsules/stats/0007-old"
    lock = f'sha256 = "{hashlib.sha256(plan().encode()).hexdigest()}"\nfrozen_at = "2999-01-01T00:00:00+00:00"\n'
    meta = {"phase": "design", "ok": True, "provenance": {"runner": "pi", "mcp_servers": [], "total_tokens": 20}}
    for name, text in {
        "capsule.toml": 'id = "0007"\nslug = "old"\ntitle = "Old"\nstatus = "verified"\n',
        "prereg.toml": plan(),
        ".prereg.lock": lock,
        ".prereg-history/20300101T000000/record.toml": 'reason = "a typo"\nresults_existed = false\n',
        "run.py": experiment(),
        "results/results.json": '{"x": 0.7}',
        "verification.json": '{"status": "verified", "checks": [{"id": "main", "passed": true}]}',
        "runs/20300101T000000-design/meta.json": json.dumps(meta),
        "runs/20300101T000000-design/events.jsonl": stream(reply("toolUse", 10), reply("stop", 20), SETTLED),
    }.items():
        lab.write(name, text)
    return lab


def test_an_old_capsule_opens_unchanged_and_unconfirmed(old, tmp_path):
    before = snapshot(old.root)
    shown = old.data("show", "7")
    assert (shown["label"], shown["revisions"], shown["total_tokens"]) == ("unconfirmed (was verified)", 1, 30)
    for args in (["list"], ["tree"], ["reindex"], ["search", "-n1", "old"], ["export", "7", "-o", tmp_path / "a.zip"]):
        old.ok(*args)
    assert "no recorded confirming run" in old.verify().text
    assert old("check", tmp_path / "a.zip").code == 4
    assert snapshot(old.root) == before


def test_a_fresh_run_confirms_it_and_keeps_what_it_had(old):
    old.run()
    assert "results existed before the ledger began, with the verdict verified" in old.verify().text
    assert (old.label, old.data("show", "7")["revisions"]) == ("verified (qualified)", 1)
    kept = {file.name: file.read_text() for file in old.path.glob("runs/*-set-aside*/**/*.json")}
    assert (kept["results.json"], "verification.json" in kept) == ('{"x": 0.7}', True)
    assert old.new().id == "0008"


def test_an_old_plan_that_no_longer_fits_its_lock_is_tampered(old):
    old.write("prereg.toml", plan("results.x > 0"))
    assert old.label == "tampered (stale: was verified)"
    assert "Restore it from git" in old("restore", "7").text
    old.write("prereg.toml", plan().replace("\n", "\r\n"))
    assert "CRLF" in old.run().text
    old.ok("restore", "7")
    assert old.run().code == 0
    assert old.verify().code == 0


@pytest.mark.parametrize(
    ("events", "error", "tokens"),
    [
        ([reply("error", errorMessage="500"), reply("toolUse", 5), reply("stop", 7), SETTLED], None, 12),
        ([reply("stop", 5), {"type": "turn_end", "message": reply("stop", 5)["message"]}, [], SETTLED], None, 5),
        ([reply("error", errorMessage="401"), SETTLED], "401", 0),
        ([reply("length", 9), SETTLED], "the reply ended in length", 9),
        ([reply("stop", 9)], None, 9),
    ],
)
def test_a_pi_stream_is_judged_by_its_last_reply_and_summed(events, error, tokens):
    transcript = PiTranscript()
    feed(transcript, [b"a warning", *stream(*events).splitlines()])
    assert (transcript.error, transcript.tokens, transcript.cost) == (error, tokens, None)
    assert transcript.finished == (SETTLED in events)
