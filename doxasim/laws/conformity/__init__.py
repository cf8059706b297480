"""The conformity law, for agents who count the opinions in a crowd of any size."""
