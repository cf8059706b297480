"""From a fit to a forecast: what-ifs, outcomes, and whether the forecast stays within what was validated."""
