"""The `impact` and `refactor` operations, and the `tests` action."""
