"""Who takes part in a run, who can meet whom, and what they believe at the start."""
