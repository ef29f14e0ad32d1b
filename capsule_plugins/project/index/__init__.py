"""The index of a project: how files become tables, and how it stays current."""
