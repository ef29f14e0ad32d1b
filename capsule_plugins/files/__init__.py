"""The actions that read, edit and compare files: `edit`, `replace`, `undo`, `file` and `diff`."""
