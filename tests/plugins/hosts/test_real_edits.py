"""`edit`, `replace` and `undo` in the real hosts."""

import json

import pytest

from tests.plugins.files.conftest import block
from tests.plugins.hosts.driver import Shell
from tests.plugins.hosts.test_real_codex import TIGHT
from tests.plugins.hosts.test_real_permissions import ASKING, FULL_TOOL, action, write_files

pytestmark = pytest.mark.host


@pytest.mark.parametrize(("name", "options"), [("claude", ("--allowedTools", "Bash")), ("codex", TIGHT)])
def test_an_agent_edits_checks_and_undoes_in_its_shell(host_with, name, options):
    host = host_with(name)
    write_files(host, ["x.txt", "y.txt"], "kept\n")
    host.install()
    commands = [
        f"touch {host.state}/probe",
        f"WHO=me capsule edit --check 'echo $WHO; cat x.txt' <<'EOF'\nx.txt\n{block('kept', 'kept $HOME')}EOF",
        "capsule replace kept moved --glob '*.txt'",
        "capsule undo && cat x.txt y.txt",
        "capsule undo",
    ]
    steps = [Shell(command) for command in commands]
    _, edited, replaced, undone, _ = (each.replace("\\n", "\n") for each in host.play(steps, *options).outputs)
    assert (host.state / "probe").exists() == (name == "claude")
    assert "me\nkept $HOME\n[exit 0]" in edited and "Replaced 2 matches in 2 files" in replaced
    assert "kept $HOME\nkept" in undone and (host.project / "x.txt").read_text() == "kept\n"


def test_claude_rules_hold_for_each_path_and_check(host_with):
    host = host_with("claude")
    write_files(host, ["open.txt", "fixed.txt", "hidden.txt"], "kept\n")
    deny = ["Edit(./fixed.txt)", "Read(./hidden.txt)", "Bash(touch:*)"]
    (host.config / "settings.json").write_text(json.dumps({"permissions": {"deny": deny}}))
    host.install()
    steps = [
        action(FULL_TOOL, "edit", text="fixed.txt\n" + block("kept", "edited")),
        action(FULL_TOOL, "replace", find="kept", put="edited", glob="*.txt", check="touch ran"),
    ]
    refused, replaced = host.play(steps, *ASKING, "--allowedTools", FULL_TOOL).outputs
    assert "does not write" in refused and "[not run: " in replaced and "hidden" not in replaced
    assert [each.name for each in host.project.glob("*.txt") if "edited" in each.read_text()] == ["open.txt"]
    assert not (host.project / "ran").exists()
