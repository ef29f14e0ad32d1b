"""From a tool's output to what the model sees. Start at `pipeline`."""
