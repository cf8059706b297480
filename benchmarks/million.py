"""Scores forecasts of the packaged runs of a million agents, and writes the demo's validation and the README's plot.

python benchmarks/million.py
"""

import logging
from pathlib import Path

from doxasim import api

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "doxasim" / "sample"
FIGURES = "crps", "crps_replay", "crps_no_change", "coverage_90", "width_90"

if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    small = api.load(SAMPLE / "commute-small.nc")
    print("| fitted runs | prompts read |", " | ".join(FIGURES), "| verdict |")
    for runs in 3, small.sizes["run"]:
        fit = api.calibrate(small.isel(run=slice(runs)))
        validation = api.validate(fit, SAMPLE / "commute-million.nc", draws=96)
        figures = " | ".join(f"{validation.attrs[name]:.4f}" for name in FIGURES)
        print(f"| {runs} | {fit['constant_data'].sizes['prompt']} | {figures} | {validation.attrs['verdict']} |")
    validation.to_netcdf(SAMPLE / "commute-validation.nc")
    api.plot(validation, "Real and forecast", output=ROOT / "docs" / "million.svg")
