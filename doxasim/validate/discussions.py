"""Runs single held-out discussions freely from round 0, and scores the forecast against what the LLMs did."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError, require_memory
from doxasim.forecast.bands import BOUNDS, Band
from doxasim.laws.discussions import free_runs
from doxasim.records.experiments import Experiment, Run
from doxasim.validate import checks, scores

UNIT = "discussion"
# The matched replay takes so many discussions, and counts the partner's first opinion by this weight beside its own.
_NEAREST = 20
_PARTNER_WEIGHT = 0.1


def scorable(data: Experiment, rounds: int | None) -> NDArray:
    """Mark the discussions in which no probe failed. One that has fewer rounds is scored as far as it goes."""
    if not data.complete.any():
        raise InputError("Every held-out discussion has a failed probe, so there is nothing to score.")
    return data.complete


def score(fit: Fit, data: Experiment, firsts: NDArray, rounds: int | None, draws: Draws) -> Iterator[xr.Dataset]:
    """Score each discussion on up to `rounds` rounds after its last fitted one, which `firsts` gives."""
    lengths = np.minimum([run.meetings for run in data.runs], firsts + (rounds or np.inf)).astype(int)
    rows, steps = np.arange(len(data))[:, None], np.arange(lengths.max() + 1)
    require_memory(f"Scoring {len(rows):,} discussions", 60 * draws.number * len(rows) * len(steps))
    # A shorter discussion holds its last state, and those rounds are not scored.
    held = np.minimum(steps, lengths[:, None])
    scored = ((firsts[:, None] < steps) & (steps <= lengths[:, None]))[..., None]
    grid, real = fit.grid, _opinions(data.runs, len(steps))[rows, held]
    simulated = grid.from_axis(free_runs.from_data(fit, data, int(steps[-1]), draws)[:, rows, held])

    simulated_points, real_points = (grid.point_of(grid.to_axis(opinions)) for opinions in (simulated, real))
    pit = scores.randomised_pit(simulated_points, real_points, np.random.default_rng(draws.seed))
    (low, high), centre = Band(len(simulated)).bounds(simulated), simulated.mean(axis=0)
    by_probe = {
        "crps": scores.crps(simulated, real),
        "crps_no_change": np.abs(real - real[:, :1]),
        **dict(zip(scores.REPLAYS, _replays(fit.data, data.runs, real, lengths), strict=True)),
        "draws_from_mean": np.abs(simulated - centre).mean(axis=0),
        "real_from_mean": np.abs(real - centre),
        "share_coverage_90": np.full(real.shape, np.nan),
        "coverage_90": (BOUNDS[0] <= pit) & (pit <= BOUNDS[1]),
        "width_90": high - low,
    }
    # These errors are of each agent's own opinion already.
    by_probe |= {"agent_crps": by_probe["crps"], "agent_crps_no_change": by_probe["crps_no_change"]}
    found: dict = {name: (UNIT, values.mean(axis=(1, 2), where=scored)) for name, values in by_probe.items()}
    found["pit"] = (UNIT, "round", "role"), np.where(scored, pit, np.nan)[:, 1:].astype(np.float32)
    found["check_real"] = (UNIT, "check"), checks.discussion_statistics(fit.scale, real)
    found["check_forecast"] = ("draw", UNIT, "check"), checks.discussion_statistics(fit.scale, simulated)
    yield xr.Dataset(found, {UNIT: data.conditions.index.values, "round": steps[1:], "role": list(fit.protocol.roles)})


def _opinions(runs: Sequence[Run], states: int) -> NDArray:
    """Stack each discussion's first `states` measured opinions by (discussion, round, role), padded with NaN."""
    stacked = np.full((len(runs), states, 2), np.nan)
    for own, run in zip(stacked, runs, strict=True):
        assert run.probes is not None
        own[: run.meetings + 1] = run.probes.opinion[:states]
    return stacked


def _replays(fitted: Experiment, runs: Sequence[Run], real: NDArray, lengths: NDArray) -> NDArray:
    """Return the CRPS of two baselines that forecast a discussion by real ones of its topic and framing.

    The plain one is those of the same stances. The matched one is told the first opinions, as the forecast is: for
    each role, it is the discussions that began nearest to them. If the fit keeps no discussions that are long enough,
    the other held-out ones are taken.
    """
    kept = [run for run in fitted.take(fitted.complete).runs if run.probes is not None]
    pool = kept if any(run.meetings >= lengths.min() for run in kept) else runs
    opinions, keys, patterns = _opinions(pool, real.shape[1]), _keys(pool), np.array([run.pattern for run in pool])
    replays = np.full((2, *real.shape), np.nan)
    for plain, matched, run, key, whole, rounds in zip(*replays, runs, _keys(runs), real, lengths, strict=True):
        alike = (keys[:, :2] == key[:2]).all(axis=1) & np.isfinite(opinions[:, rounds, 0])
        alike &= (patterns != run.pattern) | (keys != key).any(axis=1)
        members, truth = opinions[alike, : rounds + 1], whole[: rounds + 1]
        if (same_stances := (keys[alike] == key).all(axis=1)).sum() > 1:
            plain[: rounds + 1] = scores.crps(members[same_stances], truth)
        apart = np.abs(members[:, 0] - truth[0])
        for role in (0, 1) if len(members) > 1 else ():
            nearest = np.argsort(apart[:, role] + _PARTNER_WEIGHT * apart[:, 1 - role], kind="stable")[:_NEAREST]
            matched[: rounds + 1, role] = scores.crps(members[nearest, :, role], truth[:, role])
    return replays


def _keys(runs: Sequence[Run]) -> NDArray:
    """List each discussion's topic, framing and two stances, as text."""
    keys = [[run.conditions["topic"], run.conditions["framing"], *run.roster.start] for run in runs if run.roster]
    return np.array(keys, str)
