"""Code by name: `read`, `outline`, `uses` and `rename`. They search the files themselves, and need no index."""
