"""The actions that run commands: `run`, `pipe`, `batch`, `flow` and `execute`."""

JOB_DAYS = 7
"""How long the result of a background job is kept."""
