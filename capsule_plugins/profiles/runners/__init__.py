"""Rules for test runners, and the verdict of a run."""
