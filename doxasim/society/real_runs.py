"""The scenario in which a real run took place, so that a law can be run on the same society."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import require_count
from doxasim.netgen import Homophily, Network
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Run
from doxasim.society.scenario import Mixed, Population, Scenario
from doxasim.society.traits import Traits


def scenario(run: Run, sweep: int = 0) -> Scenario:
    """Return the society as it stood after this sweep, agent by agent where the run lists its agents.

    A run that names a recipe for its network, but lists no ties, gets new networks from that recipe.
    """
    roster, along = run.roster, run.ties_by_sweep()
    if roster is None or (along is None and "homophily" in run.conditions and not sweep):
        return by_recipe(run, sweep)
    population: Population = _population(run)
    if along is not None:
        population = Network.from_edges(along[sweep].speaker, along[sweep].listener, roster.group)
        if run.protocol.seats == 1 or not along[sweep].both_ways or (along[sweep].weight != 1).any():
            population = replace(population, given=along[sweep])
    held, free = run.opinions()[sweep], roster.committed == UNKNOWN
    reads = run.conditions.get("reads")
    return Scenario(
        population,
        opinions=_filled(run, held, free),
        scale=run.scale,
        blank=False if run.protocol.memory.holds_opinion else (held[free] == UNKNOWN).all() or held == UNKNOWN,
        fixed=None if free.all() else roster.committed,
        traits=Traits.of(roster.traits),
        reads=None if reads is None else require_count("reads", reads),
    )


def by_recipe(run: Run, sweep: int = 0) -> Scenario:
    """Return the scenario that the run's conditions and shares describe, without its own agents or ties."""
    stated, population = run.conditions, _population(run)
    start = run.grid.coarse(run.tallies.shares[sweep])
    if isinstance(population, Homophily) and not sweep:
        # Callers' opinions show the start only roughly, so a stated `reverse` is trusted over them.
        if "reverse" in stated:
            return Scenario(population, stated["reverse"], scale=run.scale)
        bottom, top = start[0], start[-1]
        if bottom + top > 0.9 and abs(min(bottom, top) - stated["minority"]) < 0.1:
            return Scenario(population, reverse=bool(bottom > top), scale=run.scale)
    return Scenario(population, shares=tuple(start), scale=run.scale)


def _population(run: Run) -> Mixed | Homophily:
    stated = run.conditions
    if "homophily" in stated:
        return Homophily(stated["agents"], stated["links"], stated["minority"], stated["homophily"])
    return Mixed(stated["agents"] if run.roster is None else len(run.roster.name))


def _filled(run: Run, held: NDArray, free: NDArray) -> NDArray:
    """Give an opinion to each agent that has none yet."""
    unknown, filled = held == UNKNOWN, held.copy()
    if run.protocol.memory.holds_opinion:
        filled[unknown] = np.resize(held[~unknown], unknown.sum())
        return filled
    # The opinion of an agent without a past only holds a place.
    filled[unknown] = np.flatnonzero(unknown) % run.scale.size
    if not unknown[free].all():
        # A committed agent's own start makes no difference, so it counts with the commonest of the others.
        filled[unknown & ~free] = np.bincount(held[free & ~unknown]).argmax()
    return filled
