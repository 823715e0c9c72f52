"""Leasing and running tasks."""
