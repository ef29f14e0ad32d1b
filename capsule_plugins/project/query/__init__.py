"""The `query` operation: rank code for a task, and pack the best of it into a budget."""
