"""Fits the transition law's step form to debate runs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from doxasim.calibrate import density, fit_files, nuts, priors, whole_runs
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws.transition import evidence as debate_evidence
from doxasim.laws.transition import listed_steps, model, pairs
from doxasim.laws.transition import whole_runs as step_form
from doxasim.laws.transition.dynamics import Params
from doxasim.laws.transition.evidence import Evidence
from doxasim.laws.transition.model import Priors
from doxasim.laws.transition.own_rates import Law
from doxasim.libraries import numpyro
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.protocols.steps import NEIGHBOURHOODS
from doxasim.records import debates, files, meetings, run_datasets, runs
from doxasim.records.runs import DebateRun
from doxasim.scales.scale import Scale

_TINY = 1e-9
_MOST_PAIRS_NAMED = 42


def fit(data: xr.Dataset, recipe: Recipe, own: Law | None = None) -> xr.DataTree:
    """With `own`, the rates follow a user's formula in place of the free table."""
    debate_runs = run_datasets.debates_in(data)
    texts = recipe.prior_texts()
    protocol = runs.protocol_of_debates(debate_runs)
    evidence = debate_evidence.gather(debate_runs, protocol.moves_others)
    replayed = whole_runs.needed(debate_runs) or (own is not None and not whole_runs.lists_steps(debate_runs))
    if replayed:
        saw_neighbours = all(run.conditions.get("aware") for run in debate_runs)
        evidence = evidence._replace(aware=own is None and (evidence.aware or saw_neighbours))
        rates = partial(_own_rates, own) if own else step_form.pooled_rates
        values, chains = whole_runs.sample(step_form.of(evidence, _parsed(texts), protocol, rates), debate_runs, recipe)
    elif own is None and listed_steps.suits(evidence, texts):
        values, chains = listed_steps.sample(evidence, texts, recipe)
    else:
        rates = partial(_own_rates, own) if own else model.pooled_rates
        values, chains = _sample_by_listings(partial(model.model, evidence, _parsed(texts), rates), recipe)

    if own:
        _require_probabilities(own, values)
    if not values["reject"].any():
        # A reject can move nobody here, so the data say nothing of it.
        del values["reject"]
    kept = training(data)
    draws = labelled(values, protocol, evidence.pairs.scale)
    result = fit_files.build(draws, chains.stats, kept, variant=recipe.law.variant(recipe))
    notices = _notices(debate_runs, evidence, kept["pair_debates"], replayed) + _off_rule_notices(debate_runs)
    if replayed:
        result.attrs["inference"] = whole_runs.METHOD
        notices += whole_runs.notices(debate_runs)
    used = {name: text for name, text in texts.items() if name in values}
    return fit_files.finish(result, recipe, protocol, used, notices)


def _parsed(texts: Mapping[str, str]) -> Priors:
    return {name: priors.parse(text) for name, text in texts.items()}


def _sample_by_listings(numpyro_model: Callable[[], None], recipe: Recipe) -> tuple[dict[str, np.ndarray], nuts.Chains]:
    with jax.enable_x64():
        posterior = density.Density(numpyro_model)
        size = len(posterior.centre)
        starts = np.random.default_rng(recipe.seed).normal(posterior.centre, 0.3, (recipe.effort.chains, size))
        chains = nuts.sample(posterior, starts, np.full(size, 0.3), recipe.effort, recipe.seed)
        return posterior.values(chains.positions), chains


def _own_rates(law: Law, evidence: Evidence, given: Priors) -> Params:
    params = {name: numpyro.sample(name, given[name]) for name in law.priors}
    unequal = evidence.pairs
    opinions = unequal.scale.values[unequal.discussant], unequal.scale.values[unequal.opponent]
    accept, reject, *opponent = (jnp.clip(rate, _TINY, 1 - 2 * _TINY) for rate in law.evaluate(params, *opinions))
    shape = len(NEIGHBOURHOODS) if evidence.aware else 1, unequal.size
    return Params(jnp.broadcast_to(accept, shape), jnp.broadcast_to(reject, shape), *opponent)


def _require_probabilities(law: Law, values: Mapping[str, np.ndarray]) -> None:
    for agent in ("", "opponent_"):
        if not (values[f"{agent}accept"] + values[f"{agent}reject"] <= 1 + 1e-6).all():
            raise InputError(f"In the law {law.name}, {agent}accept and {agent}reject must sum to at most 1.")


def labelled(
    values: Mapping[str, np.ndarray], protocol: Protocol, scale: Scale, lead: Sequence[str] = ("chain", "draw")
) -> xr.Dataset:
    """The draws with named dimensions: first the rates by pair, and then the parameters that pool them."""
    by_pair, pooling = {}, {}
    for name, draws in sorted(values.items()):
        if name.endswith("_raw") or (name.startswith("opponent") and not protocol.moves_others):
            continue
        if name.startswith("label"):
            pooling[name] = (*lead, "label"), draws[..., 0]
        elif draws.ndim == len(lead):
            pooling[name] = tuple(lead), draws
        else:
            own_dims = ("neighbourhood", "pair") if draws.ndim == len(lead) + 2 else ("pair",)
            by_pair[name] = (*lead, *own_dims), draws
    posterior = xr.Dataset(by_pair | pooling, pairs.of(scale).coords())
    labels = {"label": ["accept", "reject"], "neighbourhood": NEIGHBOURHOODS}
    return posterior.assign_coords({dim: names for dim, names in labels.items() if dim in posterior.dims})


def training(data: xr.Dataset) -> xr.Dataset:
    """What a fit keeps of its runs, with the number of debates of each pair."""
    unequal = pairs.of(files.scale_of(data))
    counts = np.zeros_like(unequal.number)
    np.add.at(counts, (data["tally_discussant"].values, data["tally_opponent"].values), data["tally_count"].values)
    by_pair = xr.DataArray(counts[unequal.discussant, unequal.opponent], {"pair": unequal.names})
    return run_datasets.essentials(data).assign(pair_debates=by_pair)


def _notices(
    debate_runs: Sequence[DebateRun], evidence: Evidence, observed: xr.DataArray, replayed: bool
) -> list[Notice]:
    notices = []
    unseen = [f"({pair})" for pair in observed["pair"].values[observed.values == 0]]
    if unseen:
        named = " ".join(unseen if len(unseen) <= _MOST_PAIRS_NAMED else [*unseen[:_MOST_PAIRS_NAMED], "and more"])
        text = (
            f"{len(unseen)} of {len(observed)} pairs (discussant, opponent) never debate, so the data cannot "
            f"tell them from the other pairs of their direction: {named}."
        )
        notices.append(Notice("unseen-pairs", text))
    if not replayed and any(run.states == "average" for run in debate_runs):
        text = "Other runs show more than toward counts do, so they alone decide the unlisted steps."
        notices.append(Notice("mixed-sources", text))
    if evidence.runs == 1 and not replayed:
        notices.append(Notice("one-run", "One run cannot show how runs differ, so the bands leave that out."))
    if not evidence.aware and any(run.conditions.get("aware") for run in debate_runs):
        text = "The data do not list each debate's neighbourhood, so the law averages over them."
        notices.append(Notice("no-neighbourhoods", text))
    unlisted = any(run.opponent_steps == "unlisted" and "protocol" not in run.conditions for run in debate_runs)
    if unlisted and not evidence.mutual:
        text = "The data list no opponents' steps and no sweeps to infer them from; opponents stay put."
        notices.append(Notice("no-opponent-steps", text))
    return notices


def _off_rule_notices(debate_runs: Sequence[DebateRun]) -> list[Notice]:
    logs = [run.log for run in debate_runs if run.log is not None]
    if not logs:
        return []
    log = meetings.joined(logs)
    return debates.classify(debate_runs[0].scale, log.before, log.after).notices("In these runs")
