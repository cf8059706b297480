"""This goes once nothing uses it."""

of = described = None
