"""Fits a user's law by NUTS: to single moves or, where the data list too little of those, to whole runs."""

from __future__ import annotations

from collections.abc import Mapping

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import density, fit_files, modes, nuts, priors, whole_runs
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws import listed_moves
from doxasim.laws.discussions import starts
from doxasim.laws.own import answers
from doxasim.laws.own import whole_runs as as_whole_runs
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.own.dynamics import OwnBehaviour
from doxasim.laws.own.evidence import Evidence
from doxasim.libraries import dist, numpyro
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import dyads, files, meetings, run_datasets, units
from doxasim.records.meetings import Log
from doxasim.surrogate.behaviour import Tree

# The share of opinions that may contradict the row before, as after a lost row.
_MOST_SLIPS = 0.01
_CLIMBS = 16


def fit(law: AgentLaw, data: xr.Dataset, recipe: Recipe, seek_mode: bool = False) -> xr.DataTree:
    """With `seek_mode`, the chains start at the highest of several modes, and not near the priors' means."""
    protocol, texts = units.protocol_of(data), {name: recipe.prior_texts()[name] for name in law.priors}
    parsed = {name: priors.parse(text) for name, text in texts.items()}
    debates = run_datasets.debates_in(data) if protocol.is_debate else []
    replayed = bool(debates) and (whole_runs.needed(debates) or not whole_runs.lists_steps(debates))
    training = dyads.essentials(data) if protocol.has_rounds else run_datasets.essentials(data)
    if not (replayed or protocol.has_rounds or protocol.reads):
        protocol, _, _ = listed_moves.of_runs(data)
    law.require_suits(protocol)

    behaviour = OwnBehaviour(law, protocol, protocol.grid(files.scale_of(data)))
    if replayed:
        values, chains = whole_runs.sample(as_whole_runs.of(behaviour, parsed, recipe.law.lands_alone), debates, recipe)
        notices = whole_runs.notices(debates)
    else:
        with jax.enable_x64():
            evidence, notices = _evidence(behaviour, data)
            values, chains = _sample(law, evidence, parsed, recipe, seek_mode)
    posterior = xr.Dataset({name: (("chain", "draw"), values[name]) for name in texts})
    tree = fit_files.build(posterior, chains.stats, training, variant=law.name)
    if protocol.has_rounds:
        tree["constant_data"] = starts.constants(starts.usable(data))
    if replayed:
        tree.attrs["inference"] = whole_runs.METHOD
    if recipe.pointwise:
        each = ({name: values[name][at] for name in texts} for at in np.ndindex(chains.positions.shape[:2]))
        with jax.enable_x64():
            fit_files.add_pointwise(tree, map(jax.jit(evidence.log_chances), each), evidence.observed)
    probed = {name: float(values[name][0, 0]) for name in texts}
    files.put(tree, "signature", {"params": probed, "chances": behaviour.signature(probed)})
    return fit_files.finish(tree, recipe, protocol, texts, notices)


def _evidence(behaviour: OwnBehaviour, data: xr.Dataset) -> tuple[Evidence, list[Notice]]:
    """Of the meetings that are new evidence. States follow all of them."""
    protocol = behaviour.protocol
    if protocol.reads:
        return answers.of(behaviour, run_datasets.societies_in(data))
    new: NDArray | slice = slice(None)
    if protocol.has_rounds:
        log, notices = starts.rounds_as_meetings(starts.usable(data)), dyads.failure_notices(data)
    else:
        (_, log, notices), new = listed_moves.of_runs(data), listed_moves.new(data)
    _require_histories(behaviour.law, protocol, log)
    each = log.before, log.after, behaviour.states_along(log), listed_moves.free(data, protocol, log)
    met, which = listed_moves.distinct(jax.tree.map(lambda leaf: leaf[new], each))
    scored = listed_moves.left_out_singly(protocol, log, each[-1])[new]

    def log_chances(params: Tree) -> jax.Array:
        return jax.vmap(behaviour.log_prob, (None, 0, 0, 0, 0))(params, *met)

    return Evidence(log_chances, np.bincount(which), which[scored]), notices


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


def _sample(
    law: AgentLaw, evidence: Evidence, given: Mapping[str, dist.Distribution], recipe: Recipe, seek_mode: bool
) -> tuple[dict[str, NDArray], nuts.Chains]:
    def model() -> None:
        params = {name: numpyro.sample(name, prior) for name, prior in given.items()}
        numpyro.factor("all moves", evidence.log_likelihood(params))

    posterior, size = density.Density(model), len(given)
    positions = np.random.default_rng(recipe.seed).normal(posterior.centre, 0.3, (recipe.effort.chains, size))
    value, gradient = jax.jit(jax.value_and_grad(posterior))(positions[0])
    if not np.isfinite(np.append(gradient, value)).all():
        raise InputError(
            f"Near its priors' means, the law {law.name} gives NaN, or rules out a move that the data hold. "
            "Give every move some chance, and keep each parameter within its range by its prior."
        )
    metric = 0.1 * np.eye(size)
    if seek_mode:
        rng = np.random.default_rng([recipe.seed, 1])
        mode = max(
            map(modes.Climber(posterior).climb, posterior.prior_draws(_CLIMBS, rng)), key=lambda x: x.log_density
        )
        positions, metric = rng.multivariate_normal(mode.point, mode.covariance / 4, len(positions)), mode.covariance
    chains = nuts.sample(posterior, positions, metric, recipe.effort, recipe.seed)
    return posterior.values(chains.positions), chains
