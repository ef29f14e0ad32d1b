"""The `fetch` action."""
