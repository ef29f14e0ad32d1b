"""The coding agents that design, implement and judge."""
