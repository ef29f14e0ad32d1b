"""An example of a Capsule plugin that adds a host."""
