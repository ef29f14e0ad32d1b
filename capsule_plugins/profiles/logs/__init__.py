"""Rules for logs and other output that repeats itself."""
