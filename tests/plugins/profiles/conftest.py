import pytest


@pytest.fixture
def engine(engine):
    """The engine lets the original through when a profile raises. Here that has to fail the test."""

    def fail(where, error):
        raise error

    engine.state.log_error = fail
    return engine


@pytest.fixture
def repository(workspace, need):
    from tests.plugins.profiles.helpers import run

    need("git")
    run("git init -q -b main && git config user.name Dev && git config user.email dev@example.org", workspace)
    return workspace
