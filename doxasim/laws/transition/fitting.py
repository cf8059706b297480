"""Fits the transition law's step form to runs of debates."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import fit_files, nuts, run_summaries, whole_runs
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws.transition import evidence, model, own_rates, pairs
from doxasim.laws.transition.dynamics import Stepping
from doxasim.laws.transition.prior import Prior
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.protocols.steps import NEIGHBOURHOODS
from doxasim.records import debates
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale

_MOST_PAIRS_NAMED = 42


def fit(data: Experiment, recipe: Recipe, own: own_rates.Law | None = None) -> xr.DataTree:
    """Fit the step form to single debates, or else to whole runs. With `own`, the rates follow a user's formula."""
    texts, protocol, attrs = recipe.prior_texts(), data.protocol, {"variant": recipe.law.variant(recipe)}
    unequal, aware = pairs.on_scale(data.scale), evidence.lists_neighbourhoods(data.runs)
    found = evidence.gather(data.runs, protocol.moves_others) if run_summaries.have_moves(data.runs) else None
    if found is None or whole_runs.needed(data, reads_labels=own is None):
        aware = own is None and (aware or all(run.conditions.get("aware") for run in data.runs))
        counts = np.bincount(found.listings.pair, found.listings.debates, unequal.size) if found else 0 * unequal.upward
        prior = partial(Prior(texts, unequal, protocol.moves_others, aware, own).for_whole_runs, counts)
        behaviour, attrs["inference"] = Stepping(data.scale, aware, protocol.roles[0]), whole_runs.METHOD
        values, stats, notices = whole_runs.sample(prior, behaviour, data, recipe, has_features=True)
    else:
        posterior = partial(model.model, found, Prior(texts, unequal, protocol.moves_others, aware, own))
        (values, stats), notices = nuts.sample_model(posterior, recipe.effort, recipe.seed), _notices_of_listings(data)
    for agent in ("", "opponent_") if own else ():
        if not (values[f"{agent}accept"] + values[f"{agent}reject"] <= 1 + 1e-6).all():
            raise InputError(f"In the law {attrs['variant']}, {agent}accept and {agent}reject must sum to at most 1.")
    if not values["reject"].any():
        # A reject can move nobody here, so the data say nothing of it.
        del values["reject"]
    tree = fit_files.from_chains(labelled(values, protocol, data.scale), stats, None, **attrs)
    used = {name: text for name, text in texts.items() if name in values}
    return fit_files.finish(tree, recipe, data, used, (_notices_of_gaps(data, aware) if found else []) + notices)


def labelled(
    values: Mapping[str, NDArray], protocol: Protocol, scale: Scale, lead: Sequence[str] = ("chain", "draw")
) -> xr.Dataset:
    """Give the draws named dimensions: first the rates by pair, and then the parameters that pool them."""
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
    posterior = xr.Dataset(by_pair | pooling)
    labels = {"pair": pairs.on_scale(scale).names, "label": ["accept", "reject"], "neighbourhood": NEIGHBOURHOODS}
    return posterior.assign_coords({dim: names for dim, names in labels.items() if dim in posterior.dims})


def listed_moves(data: Experiment) -> tuple[NDArray, NDArray]:
    """Return the opinions before and after the single debates in which the discussant's answer is evidence."""
    logs = [run.answers for run in data.runs if run.answers is not None and not run.tallies.only_counted]
    listed = [np.stack([log.before, log.after])[:, log.evidence[:, 0]] for log in logs]
    before, after = np.concatenate([np.zeros((2, 0, 2), int), *listed], axis=1)
    return before, after


def _pair_debates(data: Experiment) -> xr.DataArray:
    """Count the debates of each pair of unequal opinions, over all runs."""
    counts, unequal = np.sum(list(map(run_summaries.steps_by_pair, data.runs)), (0, -1)), pairs.on_scale(data.scale)
    return xr.DataArray(counts[unequal.discussant, unequal.opponent].astype(int), {"pair": unequal.names})


def add_pair_debates(fit: xr.DataTree, data: Experiment) -> None:
    """Record in a finished fit how many debates each pair of opinions had."""
    fit["training"] = fit["training"].to_dataset().assign(pair_debates=_pair_debates(data))


def _notices_of_gaps(data: Experiment, aware: bool) -> list[Notice]:
    """Say what the data lack, and which of their moves break the step rule."""
    notices, observed = [], _pair_debates(data)
    if unseen := [f"({pair})" for pair in observed["pair"].values[observed.values == 0]]:
        named = " ".join(unseen if len(unseen) <= _MOST_PAIRS_NAMED else [*unseen[:_MOST_PAIRS_NAMED], "and more"])
        text = (
            f"{len(unseen)} of {len(observed)} pairs (discussant, opponent) never debate, so the data cannot "
            f"tell them from the other pairs of their direction: {named}."
        )
        notices.append(Notice("unseen-pairs", text))
    if not aware and any(run.conditions.get("aware") for run in data.runs):
        text = "The data do not list each debate's neighbourhood, so the law averages over them."
        notices.append(Notice("no-neighbourhoods", text))
    unlisted = any(run.tallies.opponent_steps == "unlisted" and "protocol" not in run.conditions for run in data.runs)
    if unlisted and not data.protocol.moves_others and "protocol" not in data.attrs:
        text = "The data list no opponents' steps and no sweeps to infer them from; opponents stay put."
        notices.append(Notice("no-opponent-steps", text))
    return notices + debates.classify(data.scale, *listed_moves(data)).notices("In these runs")


def _notices_of_listings(data: Experiment) -> list[Notice]:
    """Return the notices of a fit to single debates: that it mixes kinds of data, or has only one run."""
    notices = []
    if any(run.tallies.states == "average" for run in data.runs):
        text = "Other runs show more than toward counts do, so they alone decide the unlisted steps."
        notices.append(Notice("mixed-sources", text))
    if len(data) == 1:
        notices.append(Notice("one-run", "One run cannot show how runs differ, so the bands leave that out."))
    return notices
