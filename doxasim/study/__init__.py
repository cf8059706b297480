"""Whole jobs run from end to end."""
