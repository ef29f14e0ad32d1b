"""What several plugins need: child processes, workspace paths and ignore rules."""
