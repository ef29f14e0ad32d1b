import os
import time

import pytest

from capsule_core import PayloadError
from capsule_plugins.project.index import cache


@pytest.fixture
def indexed(write, project, engine, workspace):
    """Three projects, last used 3, 2 and 1 days ago. Gives a function that names those still indexed."""
    write({f"{name}/a.py": "x = 1\n" for name in "abcd"})
    for days, name in zip((3, 2, 1), "abc", strict=True):
        project("scan", root=name)
        os.utime(engine.state.path / cache.name_for(workspace / name, engine.state), (time.time() - days * 86_400,) * 2)
    return lambda: "".join(
        n for n in "abcd" if (engine.state.path / cache.name_for(workspace / n, engine.state)).exists()
    )


def test_the_least_recently_used_index_makes_way(indexed, project, monkeypatch):
    monkeypatch.setenv("CAPSULE_PROJECT_CACHE_MAX_PROJECTS", "3")
    project("query", "x", root="a")
    project("scan", root="d")
    assert indexed() == "acd"


def test_the_size_limit_spares_the_index_in_use(indexed, project, monkeypatch):
    monkeypatch.setenv("CAPSULE_PROJECT_CACHE_MAX_BYTES", "1")
    project("scan", root="d")
    assert indexed() == "d"


def test_maintenance_drops_expired_indexes(indexed, engine, monkeypatch):
    monkeypatch.setenv("CAPSULE_PROJECT_CACHE_TTL_DAYS", "1.5")
    engine.maintain(force=True)
    assert indexed() == "c"


def test_gc_takes_limits_but_not_from_a_confined_caller(indexed, project, confined):
    assert project("gc", caller=confined).data["removed"] == 0
    with pytest.raises(PayloadError, match="only reads"):
        project("gc", max_projects=0, caller=confined)
    assert project("gc", max_projects=2).data["removed"] == 1
    assert indexed() == "bc"


def test_gc_leaves_an_index_that_is_being_built(indexed, project, engine, workspace):
    with cache.lock(cache.name_for(workspace / "a", engine.state), engine.state, timeout=1):
        project("gc", max_projects=0)
    assert "a" in indexed()


def test_a_purge_leaves_nothing_and_the_next_scan_starts_afresh(indexed, project, engine):
    assert "the project indexes" in engine.call("purge", {"scope": "projects", "confirm": True}).text
    assert list((engine.state.path / "projects").iterdir()) == []
    assert project("scan", root="c").data["parsed"] == 1
