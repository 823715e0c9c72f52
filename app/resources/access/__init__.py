"""Workspaces, keys and credentials."""
