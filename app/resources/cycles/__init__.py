"""Test cycles."""
