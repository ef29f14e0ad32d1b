"""What `capsule install` says of the advisor, and its flag for strict mode."""

import pytest

from tests.plugins.advisor.scripted_conversation import LINE, STRICT_LINE


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_the_plan_quotes_what_the_model_is_told_and_a_dry_run_changes_nothing(capsule, chat, host):
    assert f'"{LINE}"' in capsule("install", host, "--dry-run").stdout
    assert f'"{STRICT_LINE}"' in capsule("install", host, "--dry-run", "--strict").stdout
    assert chat.prompt() == LINE


def test_strict_mode_lasts_until_it_is_taken_back(capsule, chat):
    for flags, line in [(["--strict"], STRICT_LINE), ([], STRICT_LINE), (["--no-strict"], LINE)]:
        assert f'"{line}"' in capsule("install", "claude", "--yes", *flags).stdout
        assert chat.engine.call("advisor", "Fix the login test").data["line"] == line
