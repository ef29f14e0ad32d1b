"""Where originals are kept, and when they go."""
