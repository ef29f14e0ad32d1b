"""Public building blocks for plugins."""
