"""The plugin for OpenCode."""
