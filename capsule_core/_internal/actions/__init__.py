"""How actions are declared and called, and the five that the core brings."""
