"""Which opinions exist, and the points at which simulated ones are counted."""
