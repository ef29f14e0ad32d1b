"""Codex and Claude Code: their hooks, their set-up and their logs. Only this plugin knows a host's JSON."""
