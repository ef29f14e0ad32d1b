"""Route a request to one skill, or to none."""
