"""Profiles for JSON and tables."""
