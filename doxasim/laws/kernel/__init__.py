"""The kernel law: a small network that forecasts an agent's next opinion in a discussion."""
