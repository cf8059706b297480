"""The calibration loop: collect a little, forecast, and spend the next calls where they narrow the answer most."""
