"""Profiles for git's commands and for diffs."""
