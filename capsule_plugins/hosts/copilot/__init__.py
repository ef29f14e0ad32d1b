"""The plugin for Copilot CLI."""
