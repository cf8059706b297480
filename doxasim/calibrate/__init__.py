"""Priors, inference and validation: from real data to a fit, and how far to trust it."""
