"""What data and forecasts show by themselves, without a law."""
