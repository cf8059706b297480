"""Fits a user's law by NUTS: to single moves or, where the data list too little of those, to whole runs."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import density, fit_files, nuts, priors, whole_runs
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws import listed_moves
from doxasim.laws.discussions import starts
from doxasim.laws.own import whole_runs as as_whole_runs
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.own.dynamics import OwnBehaviour
from doxasim.records import dyads, files, meetings, run_datasets, units
from doxasim.records.meetings import Log
from doxasim.records.protocols import Protocol
from doxasim.surrogate.behaviour import Tree

# The share of opinions that may contradict the row before, as after a lost row.
_MOST_SLIPS = 0.01


class _Distinct(NamedTuple):
    """The distinct meetings, with how often each happened."""

    before: NDArray
    after: NDArray
    states: list[Tree]
    free: NDArray
    times: NDArray


def fit(law: AgentLaw, data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
    protocol, texts = units.protocol_of(data), recipe.prior_texts()
    parsed = {name: priors.parse(text) for name, text in texts.items()}
    debates = run_datasets.debates_in(data) if protocol.is_debate else []
    replayed = bool(debates) and (whole_runs.needed(debates) or not whole_runs.lists_steps(debates))
    constants = None
    new: NDArray | slice = slice(None)
    if protocol.has_rounds:
        usable = starts.usable(data)
        log, notices = starts.rounds_as_meetings(usable), dyads.failure_notices(data)
        training, constants = dyads.essentials(data), starts.constants(usable)
    elif replayed:
        training, notices = run_datasets.essentials(data), whole_runs.notices(debates)
    else:
        protocol, log, notices = listed_moves.of_runs(data)
        training, new = run_datasets.essentials(data), listed_moves.new(data)
    law.require_suits(protocol)

    behaviour = OwnBehaviour(law, protocol, protocol.grid(files.scale_of(data)))
    if replayed:
        values, chains = whole_runs.sample(as_whole_runs.of(behaviour, parsed), debates, recipe)
    else:
        _require_histories(law, protocol, log)
        with jax.enable_x64():
            values, chains = _sample(
                behaviour, _distinct(behaviour, log, new, listed_moves.free(data, protocol, log)), parsed, recipe
            )
    posterior = xr.Dataset({name: (("chain", "draw"), values[name]) for name in texts})
    tree = fit_files.build(posterior, chains.stats, training, variant=law.name)
    if constants is not None:
        tree["constant_data"] = constants
    if replayed:
        tree.attrs["inference"] = whole_runs.METHOD
    probed = {name: float(values[name][0, 0]) for name in texts}
    files.put(tree, "signature", {"params": probed, "chances": behaviour.signature(probed)})
    return fit_files.finish(tree, recipe, protocol, texts, notices)


def _require_histories(law: AgentLaw, protocol: Protocol, log: Log) -> None:
    if law.start is not None and not log.names_agents:
        raise InputError(
            f"The law {law.name} keeps a state for each agent, so the table must name the agents of every meeting, "
            f"in the columns {', '.join(protocol.roles)}."
        )
    if law.remember is not None and protocol.moves_others and not protocol.is_game:
        contradictions = meetings.contradictions(log)
        if contradictions > _MOST_SLIPS * log.agent.size:
            raise InputError(
                f"The law {law.name} remembers, so each sweep's rows must be in the order in which they happened. But "
                f"{contradictions:,} times an agent comes with another opinion than it last left with."
            )


def _distinct(behaviour: OwnBehaviour, log: Log, new: NDArray | slice, free: NDArray) -> _Distinct:
    """Of the meetings that are `new` evidence. States follow all of them."""
    each = jax.tree.map(lambda leaf: leaf[new], (log.before, log.after, behaviour.states_along(log), free))
    columns = np.hstack([leaf.reshape(len(leaf), -1).astype(float) for leaf in jax.tree.leaves(each)])
    _, first, times = np.unique(columns, axis=0, return_index=True, return_counts=True)
    before, after, states, free = jax.tree.map(lambda leaf: leaf[first], each)
    return _Distinct(before, after, states, free, times)


def _sample(
    behaviour: OwnBehaviour, met: _Distinct, given: Mapping[str, dist.Distribution], recipe: Recipe
) -> tuple[dict[str, NDArray], nuts.Chains]:
    def model() -> None:
        params = {name: numpyro.sample(name, prior) for name, prior in given.items()}
        each = jax.vmap(behaviour.log_prob, (None, 0, 0, 0, 0))(params, met.before, met.after, met.states, met.free)
        numpyro.factor("all moves", each @ met.times)

    posterior, size = density.Density(model), len(given)
    positions = np.random.default_rng(recipe.seed).normal(posterior.centre, 0.3, (recipe.effort.chains, size))
    value, gradient = jax.jit(jax.value_and_grad(posterior))(positions[0])
    if not np.isfinite(np.append(gradient, value)).all():
        raise InputError(
            f"Near its priors' means, the law {behaviour.law.name} gives NaN, or rules out a move that the data hold. "
            "Give every move some chance, and keep each parameter within its range by its prior."
        )
    chains = nuts.sample(posterior, positions, 0.1 * np.eye(size), recipe.effort, recipe.seed)
    return posterior.values(chains.positions), chains
