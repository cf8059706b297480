"""Runs held-out discussions freely from round 0, and scores the forecast against what the LLMs did."""

from collections import defaultdict

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError, require_count, require_memory
from doxasim.forecast.outcomes import BAND
from doxasim.laws.discussions import free_runs, starts
from doxasim.records import dyads
from doxasim.validate import checks, scores

UNIT = "discussion"


def scorable(data: xr.Dataset, rounds: int | None) -> NDArray:
    if rounds is not None:
        require_count("sweeps", rounds)
    if not data["complete"].any():
        raise InputError("Every held-out discussion has a failed probe, so there is nothing to score.")
    return data["complete"].values


def score(fit: Fit, data: xr.Dataset, rounds: int | None, draws: Draws) -> xr.Dataset:
    """`rounds` limits the score to the first so many."""
    for topic, framing in sorted({key[:2] for key in _keys(data)}):
        starts.require_seen(fit.constants, starts.Subject(topic, framing))
    lengths = np.minimum(data["rounds"].values, rounds or np.inf).astype(int)
    rows, steps = np.arange(len(lengths))[:, None], np.arange(lengths.max() + 1)
    require_memory(f"Scoring {len(rows):,} discussions", 60 * draws.number * len(rows) * len(steps))
    # A shorter discussion holds its last state, and those rounds are not scored.
    held = np.minimum(steps, lengths[:, None])
    scored = (steps[1:] <= lengths[:, None])[..., None]
    grid, opening = fit.grid, starts.of_data(data, fit.constants["topic"].values.tolist())
    real = data["opinion"].values[rows, held]
    simulated = np.array([grid.from_axis(run[rows, held]) for run in free_runs.of(fit, opening, int(steps[-1]), draws)])

    def mean(by_probe: NDArray) -> tuple[str, NDArray]:
        return UNIT, by_probe[:, 1:].mean(axis=(1, 2), where=scored)

    simulated_points, real_points = (grid.point_of(grid.to_axis(opinions)) for opinions in (simulated, real))
    pit = scores.randomised_pit(simulated_points, real_points, np.random.default_rng(draws.seed))
    low, high = np.quantile(simulated, BAND, axis=0)
    return xr.Dataset(
        {
            "score": mean(scores.crps(simulated, real)),
            "no_change": mean(np.abs(real - real[:, :1])),
            "replay": mean(_replay(fit.training, data, real)),
            "coverage_90": mean((BAND[0] <= pit) & (pit <= BAND[1])),
            "width_90": mean(high - low),
            "pit": ((UNIT, "round", "role"), np.where(scored, pit[:, 1:], np.nan).astype(np.float32)),
            "check_real": ((UNIT, "check"), checks.of_discussions(fit.scale, real)),
            "check_forecast": (("draw", UNIT, "check"), checks.of_discussions(fit.scale, simulated)),
        },
        {UNIT: data[UNIT].values, "round": steps[1:], "role": list(dyads.ROLES)},
    )


def _replay(training: xr.Dataset, data: xr.Dataset, real: NDArray) -> NDArray:
    """The CRPS of the training discussions of the same topic, framing and stance pair, where there are two or more."""
    result = np.full(real.shape, np.nan)
    if "opinion" not in training:
        return result
    training, alike = dyads.complete(training), defaultdict(list)
    for key, opinion in zip(_keys(training), training["opinion"].values, strict=True):
        alike[key].append(opinion)
    for index, (key, rounds) in enumerate(zip(_keys(data), data["rounds"].values, strict=True)):
        states = min(rounds + 1, real.shape[1])
        members = [one[:states] for one in alike[key] if np.isfinite(one[:states, 0]).sum() == states]
        if len(members) > 1:
            result[index, :states] = scores.crps(np.array(members), real[index, :states])
    return result


def _keys(data: xr.Dataset) -> list[tuple]:
    return list(zip(dyads.labels(data, "topic"), data["framing"].values, *dyads.levels(data).T, strict=True))
