"""Scales, protocols, data as xarray, importers and stored files."""
