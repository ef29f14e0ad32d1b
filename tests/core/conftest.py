import pytest

from capsule_core import Engine


@pytest.fixture
def make_engine(private_world):
    """Engines with the core and the given plugins alone, all on one state folder."""

    def make(*plugins, **variables):
        environ = {"TMPDIR": str(private_world / "tmp"), **variables}
        return Engine(private_world / "state", plugins=plugins, installed_plugins=False, environ=environ)

    return make


@pytest.fixture
def core(make_engine):
    return make_engine()
