"""Real debates and discussions between LLM agents."""
