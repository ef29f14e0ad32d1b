"""The `project` action: find the code that a task needs, and what a change would affect."""
