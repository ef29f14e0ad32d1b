"""Run an experiment: choose its environment, stage its jobs, and put what comes back on the record."""
