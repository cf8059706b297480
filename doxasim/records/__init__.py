"""Opinion scales, the step rule, data as xarray, importers and stored files."""
