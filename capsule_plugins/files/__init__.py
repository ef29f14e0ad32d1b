"""The `file` and `diff` actions: reads, baseline edits, undo and comparison."""
