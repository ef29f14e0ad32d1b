"""The `capsule` command."""
