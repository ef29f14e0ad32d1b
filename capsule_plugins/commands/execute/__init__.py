"""The `execute` action."""
