import pytest

from tests.plugins.research.cli_driver import Driver


@pytest.fixture
def lab(workspace):
    return Driver(workspace)
