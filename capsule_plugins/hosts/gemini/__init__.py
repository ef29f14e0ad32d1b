"""The plugin for Gemini CLI."""
