"""Held-out scores on the published network runs, what each part of the method adds, and how much runs differ.

python benchmarks/networks.py PUBLISHED [inside] [outside] [ablation] [variance]
"""

import logging
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
from fidelity import HEADER, row, show, sources

from doxasim import api
from doxasim.api import ready_fits
from doxasim.calibrate import run_summaries
from doxasim.calibrate.law import Draws
from doxasim.calibrate.run_summaries import Counts
from doxasim.laws.table import open_fit
from doxasim.records.conditions import describe
from doxasim.records.experiments import Experiment
from doxasim.society import real_runs
from doxasim.surrogate.replays import Replays
from doxasim.surrogate.rules import from_behaviour

INSIDE, OUTSIDE = [0.25, 0.75], [0, 0.5]
QUICK = {"chains": 2, "warmup": 100, "draws": 250}


def each_setting(published):
    return {name: ready_fits.read(source, published) for name, source in sources("transition").items()}


def scored(data, held_out, **options):
    return api.validate(api.calibrate(data, holdout_where={"homophily": held_out}, **QUICK, **options), data)


def held_out(published, homophilies):
    validations = {name: scored(data, homophilies) for name, data in each_setting(published).items()}
    figures = np.array([show(name, validation) for name, validation in validations.items()])
    row("mean", [*figures.mean(axis=0)[:4], np.linalg.norm(figures[:, 4]) / 3, *figures.mean(axis=0)[5:]])
    for name, validation in validations.items():
        for run in map(validation.isel, ({"run": worst} for worst in np.argsort(-validation["crps"].values)[:3])):
            stated = describe({key: run[key].item() for key in ("minority", "homophily", "reverse")})
            real, forecast = (float(run[key] @ run["opinion"]) for key in ("real_average", "forecast_average"))
            print(f"{name}, {stated}: CRPS {float(run['crps']):.2f}, mean {real:.2f}, forecast {forecast:.2f}")


def pooled_rates_alone(counts, with_away):
    toward, debates = counts.toward.sum(axis=-2), counts.debates.sum(axis=-2)
    return np.log((toward + 0.5) / (debates - toward + 0.5))


def ablation(published):
    def stating(data, **conditions):
        return data.assign_coords({key: ("run", [value] * data.sizes["run"]) for key, value in conditions.items()})

    fewer_summaries = mock.patch.object(run_summaries, "summarise_debates", pooled_rates_alone)
    variants = {
        "fresh chance": ({"chance": "fresh"}, nullcontext()),
        "no neighbourhoods": ({"aware": False}, nullcontext()),
        "time averages and pooled rates alone": ({}, fewer_summaries),
    }
    for label, (conditions, patch) in variants.items():
        for name, data in each_setting(published).items():
            if "aware" not in conditions or data["aware"].all():
                with patch:
                    show(f"{name}, {label}", scored(stating(data, **conditions), INSIDE))


def variance(published):
    """The mean over pairs of `run_summaries.excess_variance`, under the ready fits, with its 90% band."""
    print("| setting | real | fresh | frozen |")
    for name, data in each_setting(published).items():
        fit, real, rng = open_fit(name), Experiment.load(data).runs, np.random.default_rng(0)
        averages, steps = zip(*((run.tallies.average, run_summaries.steps_by_pair(run)) for run in real), strict=True)
        observed = Counts.from_tallies(np.array(averages), np.array(steps))
        cells = [f"{run_summaries.excess_variance(observed).mean():.1f}"]
        for chance in "fresh", "frozen":
            by_run = []
            for number, run in enumerate(real):
                behaviour, params = fit.law.behaviour(fit, Draws(200, 0, number))
                rule = from_behaviour(behaviour, params, fit.protocol, run.grid, frozen=chance == "frozen")
                by_run.append(Replays(real_runs.scenario(run), run.sweeps, number).averaged(rule, rng))
            counts = Counts.from_tallies(*(np.stack(parts, axis=1) for parts in zip(*by_run, strict=True)))
            excess = run_summaries.excess_variance(counts).mean(axis=-1)
            cells.append("{:.1f} ({:.1f} to {:.1f})".format(*np.quantile(excess, [0.5, 0.05, 0.95])))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


PARTS = {
    "inside": lambda published: held_out(published, INSIDE),
    "outside": lambda published: held_out(published, OUTSIDE),
    "ablation": ablation,
    "variance": variance,
}

if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    print(HEADER)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
