"""The places where an experiment can run."""
