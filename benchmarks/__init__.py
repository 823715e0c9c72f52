"""Proctor beside its baselines, as ratios. `make bench` runs it."""
