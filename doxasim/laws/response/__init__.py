"""The response law, for any protocol, with habits that differ by the agents' traits and by topic."""
