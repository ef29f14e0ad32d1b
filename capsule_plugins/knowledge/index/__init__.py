"""The `index` action, and the database that it fills."""
