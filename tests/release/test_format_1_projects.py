"""Release 1.0.0 knew no projects. Its state for two, with a spool, is in format-1-projects.zip. Never rewrite that."""

import hashlib
import shutil
from pathlib import Path

import pytest

from capsule_core import Engine, Reader, UnknownCapsuleError

SHOP, BLOG, SPOOLED = "cap_7e9d7c65064fd50b", "cap_94deeef0d77660bf", "cap_f33fa8b40e4a705c"
WRITTEN_AT = 1_798_600_000


def read_of(name):
    return "".join(f"{number}\t    {name}_{number} = compute({number * 7})\n" for number in range(1, 100))


@pytest.fixture
def engine(private_world, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-1-projects.zip"), private_world)
    state = private_world / "state"
    spool = private_world / f"tmp/capsule-spool-{hashlib.sha256(bytes(state)).hexdigest()[:12]}"
    (private_world / "spool").rename(spool).chmod(0o700)
    monkeypatch.setenv("CAPSULE_PROJECT", "/srv/blog")  # Whoever imports a spool does not come to own it.
    yield Engine(state, clock=lambda: WRITTEN_AT + 60)
    assert not (state / "errors.log").exists()


@pytest.mark.parametrize(
    ("capsule_id", "name", "own", "other"),
    [
        (SHOP, "shop", "shop", "blog"),
        (BLOG, "blog", "blog", "shop"),
        (SPOOLED, "spooled", "shop", "blog"),
    ],
)
def test_an_old_id_expands_in_its_own_project_and_for_a_person(engine, capsule_id, name, own, other):
    with pytest.raises(UnknownCapsuleError):
        engine.within(Path("/srv", other)).expand(capsule_id)
    assert engine.within(Path("/srv", own)).expand(capsule_id) == engine.expand(capsule_id) == read_of(name).encode()


@pytest.mark.parametrize(("name", "path"), [("shop", "a.py"), ("spooled", "b.py")])
def test_a_conversation_goes_on_with_what_its_reader_had(engine, name, path):
    engine.import_spool()
    view = engine.reduce(read_of(name), tool="read", path=path, cwd="/srv/shop", reader=Reader("shop"))
    assert view.body == f"[{path} lines 1-99 shown earlier]"
