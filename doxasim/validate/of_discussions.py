"""Runs held-out discussions freely from round 0, and scores the forecast against what the LLMs did."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError, require_count, require_memory
from doxasim.forecast.bands import BOUNDS, Band
from doxasim.laws.discussions import free_runs, starts
from doxasim.records import dyads
from doxasim.validate import checks, scores

UNIT = "discussion"
# The matched replay takes so many discussions, and counts the partner's first opinion by this weight beside its own.
_NEAREST = 20
_PARTNER_WEIGHT = 0.1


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
    low, high = Band(len(simulated)).bounds(simulated)
    crps, no_change = mean(scores.crps(simulated, real)), mean(np.abs(real - real[:, :1]))
    # A ready fit keeps no discussions, so each one is then set against the other held-out ones.
    plain, matched = _replays(dyads.complete(fit.training) if "opinion" in fit.training else None, data, real)
    centre = simulated.mean(axis=0)
    return xr.Dataset(
        {
            "crps": crps,
            "crps_no_change": no_change,
            "crps_plain_replay": mean(plain),
            "crps_matched_replay": mean(matched),
            "draws_from_mean": mean(np.abs(simulated - centre).mean(axis=0)),
            "real_from_mean": mean(np.abs(real - centre)),
            "share_coverage_90": (UNIT, np.full(len(real), np.nan)),
            "coverage_90": mean((BOUNDS[0] <= pit) & (pit <= BOUNDS[1])),
            "width_90": mean(high - low),
            "pit": ((UNIT, "round", "role"), np.where(scored, pit[:, 1:], np.nan).astype(np.float32)),
            "check_real": ((UNIT, "check"), checks.of_discussions(fit.scale, real)),
            "check_forecast": (("draw", UNIT, "check"), checks.of_discussions(fit.scale, simulated)),
        },
        {UNIT: data[UNIT].values, "round": steps[1:], "role": list(dyads.ROLES)},
    )


def _replays(training: xr.Dataset | None, data: xr.Dataset, real: NDArray) -> tuple[NDArray, NDArray]:
    """The CRPS of two ensembles of real discussions of the same topic and framing, where they have two or more.

    The plain one is those of the same stance pair. The matched one is told the first opinions, as the forecast is: for
    each role, it is the discussions that began nearest to them.
    """
    pool = data if training is None else training
    opinions, keys = pool["opinion"].values, np.array(_keys(pool), dtype=str).reshape(-1, 4)
    plain, matched = np.full((2, *real.shape), np.nan)
    for index, (key, rounds) in enumerate(zip(np.array(_keys(data), dtype=str), data["rounds"].values, strict=True)):
        states = min(rounds + 1, real.shape[1])
        alike = (keys[:, :2] == key[:2]).all(axis=1) & (pool["rounds"].values + 1 >= states)
        if training is None:
            alike[index] = False
        members, truth = opinions[alike, :states], real[index, :states]
        same_stances = (keys[alike] == key).all(axis=1)
        if same_stances.sum() > 1:
            plain[index, :states] = scores.crps(members[same_stances], truth)
        if len(members) > 1:
            apart = np.abs(members[:, 0] - truth[0])
            for role in (0, 1):
                nearest = np.argsort(apart[:, role] + _PARTNER_WEIGHT * apart[:, 1 - role], kind="stable")[:_NEAREST]
                matched[index, :states, role] = scores.crps(members[nearest, :, role], truth[:, role])
    return plain, matched


def _keys(data: xr.Dataset) -> list[tuple]:
    return list(zip(dyads.labels(data, "topic"), data["framing"].values, *dyads.levels(data).T, strict=True))
