"""The scenario in which a real run took place, so that a law can be run on the same society."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import TypeAdapter

from doxasim.errors import InputError, require_count
from doxasim.netgen import Network, RandomNetwork
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Run
from doxasim.scales.scale import Scale
from doxasim.society import feeds
from doxasim.society.scenario import Committed, Mixed, Population, Scenario, Shares
from doxasim.society.traits import Traits


def scenario(run: Run, sweep: int = 0) -> Scenario:
    """Return the society as it stood after this sweep, agent by agent where the run lists its agents.

    A run that names a recipe for its network, but lists no ties, gets new networks from that recipe. In a sampled run,
    `sweep` is the number of an observation.
    """
    plain = _without_joiners(run, sweep).with_feed(feeds.from_conditions(run.conditions))
    return replace(plain, joiners=run.joiners and run.joiners.since(run.times[sweep]))


def _without_joiners(run: Run, sweep: int) -> Scenario:
    if run.crowd and sweep:
        raise InputError(f"The run {run.name} keeps only its shares, so it can be forecast only from its start.")
    if run.crowd and run.crowd.recipe:
        return _from_recipe(run.crowd.recipe, run.scale)
    roster, along = run.roster, run.ties_by_sweep()
    has_recipe = "homophily" in run.conditions and len(run.tallies.shares) and along is None
    if roster is None or (has_recipe and not sweep):
        return by_recipe(run, sweep)
    population: Population = _population(run, len(roster.name))
    if along is not None:
        ties = along[sweep]
        population = Network.from_edges(ties.speaker, ties.listener, roster.group)
        if run.protocol.seats == 1 or not ties.both_ways or (ties.weight != 1).any():
            population = replace(population, given=ties)
    # A committed agent's start is what it held before it was committed, as in a forecast.
    held = run.opinions()[sweep] if sweep or run.protocol.memory.holds_opinion else roster.start
    # An agent whose opinion lies between the points of the scale meets its partners from the nearest one.
    held, free = np.where(held == UNKNOWN, UNKNOWN, run.grid.stance_of(held)), roster.committed == UNKNOWN
    reads = run.conditions.get("reads")
    return Scenario(
        population,
        opinions=_filled(run, held, free),
        scale=run.scale,
        blank=False if run.protocol.memory.holds_opinion else (held[free] == UNKNOWN).all() or held == UNKNOWN,
        fixed=None if free.all() else roster.committed,
        traits=Traits.from_table(roster.traits),
        reads=None if reads is None else require_count("reads", reads),
    )


def recipe_of(scenario: Scenario) -> str:
    """Write a scenario as JSON, or return an empty text if it goes by single agents, which no short recipe can."""
    traits = scenario.traits
    if scenario.goes_by_agent:
        return ""
    written = {key: getattr(scenario, key) for key in ("reverse", "shares", "group_shares", "blank", "reads")}
    written |= {"population": scenario.population, "committed": scenario.committed}
    if traits and traits.personas.size:
        written["traits"] = traits.personas.iloc[traits.rows].to_dict("list")
    return json.dumps(written, default=vars)


def _from_recipe(recipe: str, scale: Scale) -> Scenario:
    stated = json.loads(recipe)
    kinds: dict[str, Any] = {"population": RandomNetwork if "family" in stated["population"] else Mixed}
    kinds |= {"committed": Committed | None, "shares": Shares | None, "group_shares": tuple[Shares, ...] | None}
    stated |= {key: TypeAdapter(kind).validate_python(stated[key]) for key, kind in kinds.items()}
    if "traits" in stated:
        stated["traits"] = Traits.from_table(pd.DataFrame(stated["traits"], dtype=object), resampled=True)
    return Scenario(**stated, scale=scale)


def by_recipe(run: Run, sweep: int = 0) -> Scenario:
    """Return the scenario that the run's conditions and shares describe, without its own agents or ties.

    A batch of meetings outside any society counts as a fully mixed population of all who took a seat in them.
    """
    stated, scale = run.conditions, run.scale
    if not len(run.tallies.shares):
        seated = np.empty(0, int) if run.answers is None else run.answers.before[run.answers.before != UNKNOWN]
        if len(seated) < 2:
            raise InputError(f"The run {run.name} lists neither its agents nor their opinions, and has no society.")
        counts = run.grid.coarse(np.bincount(seated, minlength=run.grid.size))
        return Scenario(Mixed(len(seated)), shares=tuple(counts.tolist()), scale=scale)
    population = _population(run, stated["agents"] if run.roster is None else len(run.roster.name))
    start = run.grid.coarse(run.tallies.shares[sweep])
    if isinstance(population, RandomNetwork) and not sweep:
        # Callers' opinions show the start only roughly, so a stated `reverse` is trusted over them.
        if "reverse" in stated:
            return Scenario(population, stated["reverse"], scale=scale)
        bottom, top = start[0], start[-1]
        if bottom + top > 0.9 and abs(min(bottom, top) - stated["minority"]) < 0.1:
            return Scenario(population, reverse=bool(bottom > top), scale=scale)
    return Scenario(population, shares=tuple(start), scale=scale, reads=run.reads if run.protocol.seats == 1 else None)


def _population(run: Run, agents: int) -> Mixed | RandomNetwork:
    """Return the network recipe that a run's conditions state, or else a fully mixed population of `agents`."""
    stated = run.conditions
    if stated.keys() >= {"homophily", "links", "minority"} and len(run.tallies.shares):
        return RandomNetwork(stated["agents"], stated["links"], stated["minority"], stated["homophily"])
    return Mixed(agents)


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
