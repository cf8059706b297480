"""How far to trust a fit: scores on units that it never saw, baselines, checks and the verdict."""
