"""The profile for JSON."""
