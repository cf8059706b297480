"""The influence law: a discussion as a sum of pulls, which explains what drives an agent."""
