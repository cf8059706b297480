"""Fits the transition law to debate runs."""

from collections.abc import Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import xarray as xr

from doxasim.calibrate import debate_evidence, fits, nuts, priors, transition_model, whole_runs
from doxasim.calibrate.debate_evidence import DISCUSSANT, OPPONENT, PAIRS, Evidence
from doxasim.calibrate.density import Density
from doxasim.calibrate.own_law import Law
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.transition_model import Priors
from doxasim.errors import InputError
from doxasim.records import debates
from doxasim.records.debates import DebateRun
from doxasim.records.scale import LEVELS, NEIGHBOURHOODS
from doxasim.surrogate.transition import Params

_PAIR_NAMES = [f"{discussant},{opponent}" for discussant, opponent in zip(DISCUSSANT, OPPONENT, strict=True)]
_TINY = 1e-9


def fit(data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
    runs, effort, seed, own = debates.from_dataset(data), recipe.effort, recipe.seed, recipe.own
    if own and any(run.discussant_steps != "observed" for run in runs):
        raise InputError("A law of your own needs data that list the discussants' steps, not labels or counts.")
    texts = recipe.prior_texts()
    distributions = {name: priors.parse(text) for name, text in texts.items()}
    mutual = debate_evidence.opponents_move(runs)
    evidence = debate_evidence.gather(runs, mutual)
    with jax.enable_x64():
        rates = partial(_own_rates, own) if own else transition_model.pooled_rates
        density = Density(partial(transition_model.model, rates=rates), evidence, distributions)
        starts = np.random.default_rng(seed).normal(density.centre, 0.3, (effort.chains, len(density.centre)))
        chains = nuts.sample(density, starts, np.full(len(density.centre), 0.3), effort, seed)
        values = density.values(chains.positions)

    if own:
        _require_probabilities(own, values)
    if evidence.toward_only:
        values = whole_runs.infer(values, list(map(whole_runs.WholeRun.of, runs)), mutual, distributions, seed)
    kept = training(data)
    result = fits.build(labelled(values, mutual), chains.stats, kept, variant=own.name if own else "full")
    notices = _notices(runs, evidence, kept["pair_debates"])
    used = {name: text for name, text in texts.items() if name in values}
    return fits.finish(result, recipe, "mutual" if mutual else "stubborn", used, notices)


def _own_rates(law: Law, evidence: Evidence, given: Priors) -> Params:
    params = {name: numpyro.sample(name, given[name]) for name in law.priors}
    rates = (jnp.clip(rate, _TINY, 1 - 2 * _TINY) for rate in law.evaluate(params, DISCUSSANT, OPPONENT))
    accept, reject, *opponent = rates
    shape = len(NEIGHBOURHOODS) if evidence.aware else 1, PAIRS
    return Params(jnp.broadcast_to(accept, shape), jnp.broadcast_to(reject, shape), *opponent)


def _require_probabilities(law: Law, values: Mapping[str, np.ndarray]) -> None:
    for agent in ("", "opponent_"):
        if not (values[f"{agent}accept"] + values[f"{agent}reject"] <= 1 + 1e-6).all():
            raise InputError(f"In the law {law.name}, {agent}accept and {agent}reject must sum to at most 1.")


def labelled(values: Mapping[str, np.ndarray], mutual: bool, lead: Sequence[str] = ("chain", "draw")) -> xr.Dataset:
    variables: dict[str, tuple] = {}
    for name in sorted(values, key=lambda name: (values[name].shape[len(lead) :][-1:] != (PAIRS,), name)):
        if name.endswith("_raw") or (name.startswith("opponent") and not mutual):
            continue
        if name.startswith("label"):
            variables[name] = (*lead, "label"), values[name][..., 0]
        else:
            own = ((), ("pair",), ("neighbourhood", "pair"))[values[name].ndim - len(lead)]
            variables[name] = (*lead, *own), values[name]
    posterior = xr.Dataset(variables)
    labels = {"pair": _PAIR_NAMES, "label": ["accept", "reject"], "neighbourhood": NEIGHBOURHOODS}
    posterior = posterior.assign_coords({dim: names for dim, names in labels.items() if dim in posterior.dims})
    return posterior.assign_coords(discussant=("pair", DISCUSSANT), opponent=("pair", OPPONENT))


def training(data: xr.Dataset) -> xr.Dataset:
    """What a fit keeps of its data: enough to know its runs again, and to replay them."""
    runs, counts = debates.from_dataset(data), np.zeros((LEVELS, LEVELS), dtype=int)
    np.add.at(counts, (data["tally_discussant"].values, data["tally_opponent"].values), data["tally_count"].values)
    return data.drop_dims(["tally", "edge", "member", "debate", "society"], errors="ignore").assign(
        average_shares=xr.Variable(("run", "opinion"), [run.average_shares for run in runs]),
        pair_debates=xr.DataArray(counts[DISCUSSANT, OPPONENT], {"pair": _PAIR_NAMES}),
    )


def _notices(runs: Sequence[DebateRun], evidence: Evidence, observed: xr.DataArray) -> list[str]:
    notices = []
    if unseen := [f"({pair})" for pair in observed["pair"].values[observed.values == 0]]:
        notices.append(
            f"{len(unseen)} of {len(observed)} pairs (discussant, opponent) never debate, so the data cannot "
            f"tell them from the other pairs of their direction: {' '.join(unseen)}."
        )
    if not evidence.toward_only and any(run.states == "average" for run in runs):
        notices.append("Other runs show more than toward counts do, so they alone decide the unlisted steps.")
    if evidence.runs == 1:
        notices.append("One run cannot show how runs differ, so the bands leave that out.")
    if not evidence.aware and any(run.conditions.get("aware") for run in runs):
        notices.append("The data do not list each debate's neighbourhood, so the law averages over them.")
    unlisted = any(run.opponent_steps == "unlisted" and "protocol" not in run.conditions for run in runs)
    if unlisted and not evidence.mutual:
        notices.append("The data list no opponents' steps and no sweeps to infer them from; opponents stay put.")
    return notices
