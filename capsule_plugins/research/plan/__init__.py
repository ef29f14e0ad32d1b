"""The pre-registration: what it may say, and how results are held against it."""
