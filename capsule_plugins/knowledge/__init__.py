"""Search, memory and fetched pages."""
