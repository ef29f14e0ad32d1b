"""A pre-approved call obeys the hosts' own rules on reading."""

import json

import pytest

from capsule_core import Caller, HostLimits


@pytest.fixture
def denied(engine, workspace):
    def ask(path, host=""):
        caller = Caller(cwd=workspace, host=HostLimits(host))
        return engine.plugins.hook.capsule_read_denied(path=workspace / path, caller=caller)

    return ask


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8-sig")


@pytest.mark.parametrize(
    ("pattern", "refused", "free"),
    [
        ("./private.txt", "private.txt", "public.txt"),
        ("*.sql", "db/dump.sql", "db/dump.txt"),
        ("/secrets/**", "secrets/a/b", "lib/secrets/a"),
        ("secrets", "secrets/a", "secrets2/a"),
        ("/{workspace}/a/*.key", "a/x.key", "b/x.key"),
        ("//**/*.key", "b/x.key", "b/x.txt"),
        ("~/notes/**", "{home}/notes/a", "notes/a"),
    ],
)
@pytest.mark.parametrize("kind", ["deny", "ask"])
def test_claude_rules(denied, workspace, private_world, kind, pattern, refused, free):
    rule = f"Read({pattern.format(workspace=workspace)})"
    write(workspace / ".claude/settings.local.json", json.dumps({"permissions": {kind: [rule, "Edit(**)"]}}))
    refused = refused.format(home=private_world / "home")
    assert rule in denied(refused, "claude") and denied(refused)
    assert denied(free, "claude") is None and denied(refused, "codex") is None


def test_a_link_does_not_get_round_a_rule(denied, workspace, private_world):
    write(private_world / "home/.claude/settings.json", '{"permissions": {"deny": ["Read(./private.txt)"]}}')
    (workspace / "link").symlink_to("private.txt")
    assert denied("link")


def test_codex_rules(denied, workspace, private_world):
    rules = f'[permissions.dev.filesystem]\n"{workspace}/vault" = "deny"\n":root" = "read"\n'
    rules += '[permissions.dev.filesystem.":workspace_roots"]\n"." = "write"\n"**/*.sql" = "deny"\n'
    write(private_world / "home/.codex/config.toml", rules)
    assert denied("vault/a", "codex") and denied("db/dump.sql", "codex")
    assert denied("a.py", "codex") is None


def test_rules_that_cannot_be_read_deny_and_say_why(denied, workspace):
    write(workspace / ".claude/settings.json", '{"permissions": ')
    assert "settings.json is not valid JSON" in denied("a.py", "claude")
