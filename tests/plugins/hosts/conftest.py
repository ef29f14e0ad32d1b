import subprocess
import sys

import pytest

from tests.plugins.hosts.driver import Host
from tests.plugins.hosts.scenes import SOURCE, write_noisy

_SUITE = """
import pytest

@pytest.mark.parametrize("case", range(700), ids=lambda case: f"{'a_long_name_for_the_case_' * 5}{case}")
def test_total(case):
    assert case != 612, "the ledger is out by 7 cents"
"""


@pytest.fixture(scope="session")
def failing_test_log(tmp_path_factory):
    """What a real pytest prints for a suite with one failure: over 100 KB, with the cause near the end."""
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_ledger.py").write_text(_SUITE)
    command = [sys.executable, "-m", "pytest", "-v"]
    log = subprocess.run(command, cwd=folder, capture_output=True, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).stdout
    assert len(log) > 100_000
    return log


@pytest.fixture
def host_with(need, tmp_path):
    """Make a scratch installation of a real host, whose project holds `noisy` and `a.py`."""

    def make(name, *, shell="bash", folder="host", env=None, **options):
        need(name)
        host = Host(name, tmp_path / folder, env={"SHELL": need(shell), **(env or {})}, **options)
        write_noisy(host.project)
        (host.project / "a.py").write_text(SOURCE)
        return host

    return make
