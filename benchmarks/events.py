"""Scores the conformity law, fitted to probes alone, on the published runs of De Marzo et al.

Usage: python benchmarks/events.py DATA, where the folder DATA holds demarzo2026 and demarzo2024.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from doxasim import api
from doxasim.forecast.bands import Band

SCORES = ["crps", "crps_replay", "crps_no_change", "coverage_90", "width_90"]
LONGEST = 200


def ramps_and_pulses(folder):
    data, scores = api.import_data(folder, choices="A,B"), []
    for model in np.unique(data["model"]):
        start = time.perf_counter()
        fit = api.calibrate(data, where={"model": model}, only="probes")
        fitted = time.perf_counter()
        validation = api.validate(fit, data, where={"model": model})
        seconds = {"fit_s": fitted - start, "validate_s": time.perf_counter() - fitted}
        scores.append(validation[SCORES].to_dataframe().assign(**seconds, verdict=validation.attrs["verdict"]))
    scores = pd.concat(scores)
    print(
        scores.groupby(["experiment", "model", "verdict"])[[*SCORES, "fit_s", "validate_s"]].mean().round(3).to_string()
    )
    print(scores.groupby("experiment")[SCORES].mean().round(3))
    print(scores.query("experiment == 'pulse'").groupby("topic")[SCORES].mean().round(3))


def band_of_times(fit, agents):
    run = api.simulate(fit, agents=agents, start=[1, 1], sweeps=LONGEST, draws=400)
    times = run["unanimity_time"].fillna(np.inf).values
    return np.median(times), *Band.from_run(run).bounds(times)


def unanimity(folder):
    probes, times = pd.read_csv(folder / "probes.csv"), pd.read_csv(folder / "times.csv").query("agents >= 50")
    rows = []
    for model, own in probes.groupby("model"):
        for most in np.inf, 50:
            fit = api.calibrate(api.import_data(own[own["heard_A"] + own["heard_B"] <= most], choices="A,B"))
            for agents, real in times[times["model"] == model].groupby("agents")["sweeps_to_unanimity"]:
                median, low, high = band_of_times(fit, agents)
                rows.append(
                    (most, model, agents, real.median(), median, low, high, real.between(low, high).sum(), len(real))
                )
    table = pd.DataFrame(
        rows, columns=["probes up to", "model", "agents", "real", "median", "low", "high", "held", "runs"]
    )
    print(table.sort_values("probes up to", kind="stable").round(1).to_string(index=False))
    print(table.groupby("probes up to")[["held", "runs"]].sum())


if __name__ == "__main__":
    unanimity(Path(sys.argv[1]) / "demarzo2024")
    ramps_and_pulses(Path(sys.argv[1]) / "demarzo2026")
