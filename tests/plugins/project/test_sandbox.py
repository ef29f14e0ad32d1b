import json
import subprocess
import sys
from pathlib import Path

import pytest

from capsule_plugins.project.index import cache


@pytest.fixture
def sandboxed(need, shop, engine, private_world):
    """Run `capsule project` where only the temporary folder can be written."""
    engine.state.fingerprint("sets the folder up")

    def run(*words, writable=True):
        binds = ["--bind", private_world / "tmp", private_world / "tmp"] if writable else []
        command = [need("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", *binds]
        command += [Path(sys.executable).with_name("capsule"), "project", *words, "--json"]
        return json.loads(subprocess.run(command, cwd=shop, capture_output=True, check=True).stdout)

    return run


def spooled(engine):
    return [each.state.path / each.name for each in cache.stored(*engine.spool_states())]


def test_a_sandbox_starts_from_the_stored_index_and_keeps_its_own_updates(sandboxed, project, write):
    project("scan")
    write({"shop/mail.py": "def send_parcel():\n    pass\n"})
    assert [sandboxed("scan")["parsed"] for _ in range(2)] == [1, 0]
    assert sandboxed("query", "send_parcel")["files"][0] == "shop/mail.py"
    assert project("scan").data["parsed"] == 1


def test_with_no_stored_index_a_sandbox_builds_one_once_and_mends_it(sandboxed, engine):
    assert [sandboxed("scan")["parsed"] for _ in range(2)] == [10, 0]
    (file,) = spooled(engine)
    assert not file.stat().st_mode & 0o077
    file.write_bytes(b"damaged" * 1000)
    assert sandboxed("scan")["parsed"] == 10


@pytest.mark.parametrize("how", ["purge", "agent's purge", "expiry"])
def test_a_sandboxs_index_is_removed_like_any_other(sandboxed, engine, shop, monkeypatch, how):
    sandboxed("scan")
    assert spooled(engine)
    if how == "expiry":
        monkeypatch.setenv("CAPSULE_PROJECT_CACHE_TTL_DAYS", "0")
        engine.maintain(force=True)
    else:
        (engine if how == "purge" else engine.within(shop)).call("purge", {"scope": "projects", "confirm": True})
    assert not spooled(engine)


def test_where_nothing_can_be_written_the_index_lasts_for_one_call(sandboxed):
    answer = sandboxed("scan", writable=False)
    assert (answer["parsed"], answer["saved"]) == (10, False)
