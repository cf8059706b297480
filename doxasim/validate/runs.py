"""Forecasts whole held-out runs, under any protocol, and scores all that each run has: shares, agents and ties."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError
from doxasim.forecast import outcomes, rules
from doxasim.forecast.bands import BOUNDS, Band
from doxasim.records import conditions, ties
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment, Run
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine, paths
from doxasim.validate import checks, replay, scores

UNIT = "run"
_RECIPE = ("links", "minority", "homophily", "reverse")


def scorable(data: Experiment, sweeps: int | None) -> NDArray:
    """Mark the runs that can be scored: those with population shares, or discussions of a complete society."""
    if data.runs[0].probes is not None:
        if not data.societies:
            raise InputError("Part of every society was fitted or filtered out. Hold out whole ones, by their repeat.")
        return np.array([run.place is not None and run.place.society in data.societies_by_number for run in data.runs])
    if all(run.scripted for run in data.runs):
        raise InputError(
            "Validation needs whole runs, and all that the fit has not seen was asked outside any society."
        )
    kept = np.array([not run.scripted and (run.tallies.states == "average" or run.sweeps > 1) for run in data.runs])
    if not kept.any():
        raise InputError("Validation needs whole runs of at least two sweeps, and these data have none.")
    for run in data.runs:
        if run.tallies.states == "average" and sweeps not in (None, run.sweeps):
            raise InputError(
                f"{run.name} gives only its average over {run.sweeps} sweeps, so it cannot be scored on {sweeps}. "
                "Leave --sweeps out."
            )
    return kept


def score(fit: Fit, data: Experiment, firsts: NDArray, sweeps: int | None, draws: Draws) -> Iterator[xr.Dataset]:
    """Score each run on up to `sweeps` sweeps after its last fitted one, which `firsts` gives.

    By default all runs go as far as the longest, since a game's own length gives its outcome away.
    """
    runs, fitted = (data.societies, []) if data.societies else (data.runs, fit.data.runs)
    longest = max(run.sweeps for run in runs)
    with progress.task("Simulating held-out runs", len(runs)) as advance:
        for run, first in zip(runs, firsts.tolist(), strict=False):
            wanted = range(first, first + sweeps + 1 if sweeps else longest)
            if run.is_sampled:
                first = int(np.searchsorted(run.times, first, "right")) - 1
                wanted = range(first, np.searchsorted(run.times, run.times[first] + (sweeps or np.inf), "right"))
                if len(wanted) < 2:
                    raise InputError(f"The run {run.name} has no shares within those sweeps. Raise --sweeps.")
            if not (run.surveyed.all() or run.surveyed[first + 1 : wanted.stop].any()):
                raise InputError(f"The run {run.name} has no survey within those sweeps. Raise --sweeps.")
            length = run.sweeps if run.tallies.states == "average" else len(replay.shares_in(run, wanted))
            span = range(first, first + length)
            yield _score_run(fit, run, span, replay.ensembles(run, span, fitted, runs), draws).expand_dims(
                run=[run.name]
            )
            advance(1)


def _score_run(fit: Fit, run: Run, span: range, replays: tuple[NDArray, NDArray] | None, draws: Draws) -> xr.Dataset:
    """Simulate a span of one run from its real start, and score the forecast and the replays."""
    # Each run has chance of its own, whichever others are scored with it.
    own, answered = int(run.pattern, 16), _answered(run)
    rule, scenario = rules.from_run(fit, run, draws._replace(run=own), span.start)
    history, shared = answered is not None and scenario.opinions is not None, paths.can_share(scenario, fit.rewires)
    times = run.times[span] - run.times[span.start] if run.is_sampled else np.arange(len(span))
    moments = tuple(times.tolist()) * run.is_sampled
    schedule = engine.Schedule(max(1, math.ceil(times[-1])), history=history, shared=shared, moments=moments)
    played = engine.run(rule, scenario, schedule, [draws.seed, own % 2**32])
    counts = played.counts.sum(axis=2)[:, : len(span)] if played.at_moments is None else played.at_moments
    found: dict[str, Any] = {"first_sweep": run.times[span.start], "held_out_agents": scenario.agents}
    if run.protocol.timing.takes_turns and run.protocol.seats == 1:
        found["time"] = "sweep", times.astype(float)
    if answered is not None and played.opinions is not None:
        found |= _score_agents_and_ties(run, span, answered, played.opinions, played.survey)
        if run.protocol.seats == 1 and not run.protocol.timing.takes_turns:
            # The real shares of readers are of those who answered, so the forecast's are too.
            by_point = [((played.opinions == point) & answered[span]).sum(axis=-1) for point in range(run.grid.size)]
            counts = np.stack(by_point, axis=-1)
        if played.free is not None:
            found |= _score_flips(run, span, scenario, played.free[:, -1].sum(axis=1))
    real, shares = replay.shares_in(run, span), outcomes.as_shares(counts)
    shares[:, 0] = real[0]
    found["scenario"] = json.dumps(
        _described(run, scenario) | {"sweeps": math.ceil(times[-1]) + (len(real) != len(span))}
    )
    if not (seen := run.surveyed[span.start : span.stop]).all():
        by_sweep = {key: x for key, x in found.items() if isinstance(x, tuple) and "sweep" in x[0]}
        found |= {key: (dims, x[..., seen]) for key, (dims, x) in by_sweep.items()} | {
            "time": ("sweep", 1.0 * times[seen])
        }
        real, shares, replays = real[seen], shares[:, seen], replays and (replays[0][:, seen], replays[1][:, seen])
    return score_shares(run, real, shares, replays, fit.size).assign(found)


def _described(run: Run, scenario: Scenario) -> dict[str, Any]:
    """Describe the scenario that a run tests. A generated network is described by its generator's settings."""
    described, stated = scenario.describe() | scenario.commitment(), run.conditions
    if "links" in stated and "homophily" in stated:
        described |= {key: stated[key] for key in _RECIPE if key in stated} | {"network": "BA-homophily"}
    return described | ({"topic": conditions.show(stated["topic"])} if "topic" in stated else {})


def score_shares(
    run: Run, real: NDArray, shares: NDArray, replays: tuple[NDArray, NDArray] | None, laws: int
) -> xr.Dataset:
    """Score forecast shares by (draw, sweep, point) against real ones. `laws` counts the posterior's draws."""
    grid, scale, start, averaged = run.grid, run.scale, real[0], run.tallies.states == "average"
    band = Band.from_ends(shares[:, -1], np.arange(len(shares)) % laws)
    simulated = shares.mean(axis=1, keepdims=True) if averaged else shares
    real = np.array([run.tallies.average]) if averaged else real

    # The start is given, so it counts toward none of the figures.
    later = slice(0 if averaged else 1, None)
    ensembles = {"crps": simulated, "crps_no_change": np.broadcast_to(start, (1, *real.shape))}
    ensembles |= zip(scores.REPLAYS, replays or (), strict=False)
    found: dict[str, Any] = dict.fromkeys(scores.REPLAYS, np.nan)
    found |= {name: scores.crps_of_shares(grid, members, real)[later].mean() for name, members in ensembles.items()}
    # A sampled share may have been rounded, or averaged over a while, and so lie between two whole numbers of agents.
    slack = 0.5 / run.conditions["agents"] if run.is_sampled else 0
    found |= scores.band_scores(grid, band, simulated[:, later], real[later], slack)

    shares, simulated, real, start = map(grid.coarse, (shares, simulated, real, start))
    checked = [
        checks.population_statistics(scale, values, start, averaged, run.tallies.times) for values in (real, simulated)
    ]
    if run.tallies.states == "said":
        wins = np.bincount(shares[:, -1].argmax(axis=-1), minlength=scale.size) / len(shares)
        found["win_chance"] = "opinion", wins
        for index, values in enumerate((real, shares)):
            checked[index] = np.hstack([checked[index], checks.winner_statistics(values, int(wins.argmax()))])
    found |= {
        "averaged": averaged,
        "real_shares": (("sweep", "opinion"), np.full(shares.shape[1:], np.nan) if averaged else real),
        "forecast_shares": (("sweep", "opinion"), shares.mean(axis=0)),
        "forecast_band": (("bound", "sweep", "opinion"), band.bounds(shares)),
        "real_average": ("opinion", real.mean(axis=0)),
        "forecast_average": ("opinion", shares.mean(axis=(0, 1))),
        "average_band": (("bound", "opinion"), band.bounds(shares.mean(axis=1))),
        "check_real": ("check", checked[0]),
        "check_forecast": (("draw", "check"), checked[1]),
    }
    return xr.Dataset(found, {"sweep": np.arange(shares.shape[1]), "opinion": scale.coordinate, "bound": BOUNDS})


def _answered(run: Run) -> NDArray | None:
    """Mark by (sweep, agent) the opinions that come from a new answer, or return None if that is unknown."""
    if run.probes is not None:
        return np.isfinite(run.probes.opinion)
    if run.roster is None or run.answers is None or not run.answers.names_agents or run.tallies.states == "average":
        return None
    answers, seats = run.answers.take(run.answers.sweep < run.sweeps - 1), list(run.protocol.mover_seats)
    meeting, turn = np.nonzero(answers.after[:, seats] != UNKNOWN)
    answered = np.zeros((run.sweeps, len(run.roster.name)), bool)
    answered[answers.sweep[meeting] + 1, answers.agent[:, seats][meeting, turn]] = True
    return answered


def _score_agents_and_ties(run: Run, span: range, answered: NDArray, opinions: NDArray, survey: NDArray | None) -> dict:
    """Score each free agent's own answers and, if the engine surveyed the ties, the share of those within one side."""
    assert run.roster is not None
    # A game that was stopped at a consensus is shorter than its span.
    held, rows = run.opinions()[span.start : span.stop], slice(span.start + 1, span.stop)
    # Until it first answers, an agent counts with the opinion that it has at the forecast's start.
    held, free = np.where(held == UNKNOWN, opinions[0, 0], held), answered[rows] & (run.roster.committed == UNKNOWN)
    found: dict[str, Any] = {}
    for name, members in {"agent_crps": opinions[:, 1 : len(held)], "agent_crps_no_change": held[None, :1]}.items():
        found[name] = scores.crps_of_opinions(run.grid, members, held[1:])[free].mean() if free.any() else np.nan
    if survey is None or (along := run.ties_by_sweep()) is None:
        return found
    forecast, sides = survey[..., 0], run.scale.sides[run.grid.stance_of(held)]
    real = np.array([ties.same_side(*then) for then in zip(along[span.start :], sides, strict=False)])
    later = np.flatnonzero(run.surveyed[span.start :][: len(real)])[1:]
    return found | {
        "same_side_crps": scores.crps(forecast[:, : len(real)], real)[later].mean(),
        "same_side_crps_no_change": np.abs(real - real[0])[later].mean(),
        "real_same_side": ("sweep", np.pad(real, (0, len(span) - len(real)), constant_values=np.nan)),
        "forecast_same_side": ("sweep", forecast.mean(axis=0)),
        "same_side_band": (("bound", "sweep"), Band(len(forecast)).bounds(forecast)),
    }


def _score_flips(run: Run, span: range, scenario: Scenario, forecast: NDArray) -> dict[str, float]:
    """Say whether most free agents ended on the committed agents' side, and in what share of the draws they do."""
    assert run.roster is not None
    free = run.roster.committed == UNKNOWN
    ends = run.opinions()[: span.stop][-1, free]
    if run.tallies.states == "said" and run.answers is not None:
        last = run.answers.take(run.answers.sweep < span[-1]).take(slice(-len(free), None))
        ends = last.after[free[last.agent]]
    real = np.bincount(ends[ends != UNKNOWN], minlength=run.grid.size)
    challenger = run.scale.labels.index(scenario.commitment()["committed"]["opinion"])
    flips = (outcomes.flipped(run.scale, run.grid.coarse(counts), challenger).mean() for counts in (real, forecast))
    return dict(zip(("real_flip", "flip_chance"), flips, strict=True))
