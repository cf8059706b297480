"""Scores a dyad law on a network, against societies that `collect network --protocol dyad` ran."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError, require_count
from doxasim.forecast.rules import Setting
from doxasim.laws.discussions.starts import Subject
from doxasim.netgen import Network
from doxasim.records import dyads, files
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import engine
from doxasim.validate import population_scores

_DESCRIBING = ("network", "links", "minority", "homophily", "reverse")


def scorable(data: xr.Dataset, sweeps: int | None) -> NDArray:
    """The discussions of societies that are there whole."""
    if sweeps is not None:
        require_count("sweeps", sweeps)
    society = data["repeat"].values.astype(int)
    whole = [index for index in set(society) if (society == index).sum() == _meetings(data, _scenario(data, index))]
    if not whole:
        raise InputError("Part of every society was fitted or filtered out. Hold out whole ones, by their repeat.")
    return np.isin(society, whole)


def score(fit: Fit, data: xr.Dataset, sweeps: int | None, draws: Draws) -> xr.Dataset:
    """The replay of a society is the collection's other societies."""
    grid, opinions = fit.grid, data["society_opinions"].values[:, : None if sweeps is None else sweeps + 1]
    shares = (grid.point_of(grid.to_axis(opinions))[..., None] == np.arange(grid.size)).mean(axis=2)
    subject = Subject(dyads.labels(data, "topic")[0])
    rule = Setting([fit], fit.protocol, subject, rounds=int(data["rounds"].max())).rule(draws)
    recipe = {key: value for key, value in files.get(data, "settings").items() if key in _DESCRIBING}
    scored = []
    for index in np.unique(data["repeat"]).astype(int):
        scenario, schedule = _scenario(data, index), engine.Schedule(shares.shape[1] - 1, "synchronous")
        counts = engine.run(rule, scenario, schedule, [draws.seed, index]).counts
        real = population_scores.Real(
            f"run{index}", shares[index, 0], shares[index], False, scenario.describe() | recipe
        )
        others = np.delete(shares, index, axis=0)
        replay = population_scores.Replay(others, others[:, 0], np.full(len(others), scenario.agents))
        scored.append(population_scores.compare(real, counts.sum(axis=2) / scenario.agents, replay, grid, fit.size))
    return xr.concat(scored, "run")


def _scenario(data: xr.Dataset, index: int) -> Scenario:
    scale = files.scale_of(data)
    opinions = dyads.nearest_stance(data["society_opinions"].values[index, 0]) - scale.low
    population: Mixed | Network = Mixed(len(opinions))
    if "society_edges" in data:
        sources, targets = (ends[ends >= 0] for ends in data["society_edges"].values[index])
        population = Network.from_edges(sources, targets, data["society_groups"].values[index])
    return Scenario(population, opinions=opinions, scale=scale)


def _meetings(data: xr.Dataset, scenario: Scenario) -> int:
    population = scenario.population
    talking = np.count_nonzero(population.degree) if isinstance(population, Network) else scenario.agents
    return int(talking * (data.sizes["state"] - 1))
