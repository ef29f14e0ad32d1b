"""The `search` action."""
