"""The `impact` and `refactor` operations."""
