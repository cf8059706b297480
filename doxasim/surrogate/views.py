"""This goes once nothing uses it."""

states_along = None
