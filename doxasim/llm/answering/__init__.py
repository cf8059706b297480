"""Real games and views, whose agents only answer questions and write no messages."""
