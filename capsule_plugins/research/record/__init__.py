"""What is on disk, and what follows from it. Nothing here starts an experiment or an agent."""
