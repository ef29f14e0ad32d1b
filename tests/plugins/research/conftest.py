import pytest

from tests.plugins.research.lab import Lab


@pytest.fixture
def lab(workspace):
    return Lab(workspace)
