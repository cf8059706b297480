"""The response law, for agents who read their neighbours."""
