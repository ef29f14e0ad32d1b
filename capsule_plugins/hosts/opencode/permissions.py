"""Let expanding go unasked in OpenCode, where the last rule that matches a call decides."""

from typing import Any

from capsule_plugins.kit.hosts.fields import Fields

# A pattern is matched against the command with its redirections.
_SHELL_RULES = {"capsule expand cap_*": "allow", "capsule expand *>*": "ask"}


def with_expanding_allowed(permission: Fields) -> dict[str, Any]:
    """Add Capsule's rules right after a rule that asks about everything, so that all the user's others still win."""
    rules = dict(permission)
    if rules.get("bash") == "ask":
        rules["bash"] = {"*": "ask"}
    if isinstance(shell := rules.get("bash"), dict) and shell.get("*") == "ask":
        rules["bash"] = _after_catch_all(shell, _SHELL_RULES)
    # The key `bash` may be taken, further on.
    more = {"bash*": _SHELL_RULES, "capsule_capsule_read": "allow"}
    return _after_catch_all(rules, more) if rules.get("*") == "ask" else rules


def _after_catch_all(rules: Fields, more: Fields) -> dict[str, Any]:
    pairs = list(rules.items())
    at = list(rules).index("*") + 1
    return dict([*pairs[:at], *(pair for pair in more.items() if pair[0] not in rules), *pairs[at:]])
