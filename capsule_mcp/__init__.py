"""Capsule's MCP server."""
