"""The plugin for pi."""
