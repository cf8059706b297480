"""Study files in TOML: their stages, and their grids of scenarios."""
