"""Fits the transition law to debate runs."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np
import xarray as xr

from doxasim.calibrate import debate_evidence, fits, nuts, priors, transition_model, whole_runs
from doxasim.calibrate.debate_evidence import DISCUSSANT, OPPONENT, Evidence
from doxasim.calibrate.density import Density
from doxasim.calibrate.recipe import Recipe
from doxasim.records import debates
from doxasim.records.debates import DebateRun
from doxasim.records.scale import LEVELS

_PAIR_NAMES = [f"{discussant},{opponent}" for discussant, opponent in zip(DISCUSSANT, OPPONENT, strict=True)]


def fit(data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
    runs, effort, seed = debates.from_dataset(data), recipe.effort, recipe.seed
    texts = priors.resolve(transition_model.DEFAULT_PRIORS, recipe.priors, transition_model.POSITIVE)
    distributions = {name: priors.parse(text) for name, text in texts.items()}
    mutual = debate_evidence.opponents_move(runs)
    evidence = debate_evidence.gather(runs, mutual)
    with jax.enable_x64():
        density = Density(transition_model.model, evidence, distributions)
        starts = np.random.default_rng(seed).normal(density.centre, 0.3, (effort.chains, len(density.centre)))
        chains = nuts.sample(density, starts, np.full(len(density.centre), 0.3), effort, seed)
        values = density.values(chains.positions)

    if evidence.toward_only:
        values = whole_runs.infer(values, runs, mutual, distributions, seed)

    observed = _debates_by_pair(runs)
    training = data.drop_dims(["tally", "edge", "member"], errors="ignore").assign(
        average_shares=_averages(runs), pair_debates=observed
    )
    result = fits.build(_posterior(values, mutual), chains.stats, training)
    return fits.finish(result, recipe, "mutual" if mutual else "stubborn", texts, _notices(runs, evidence, observed))


def _posterior(values: Mapping[str, np.ndarray], mutual: bool) -> xr.Dataset:
    variables: dict[str, tuple] = {}
    for name in sorted(values, key=lambda name: (values[name].shape[2:] != (len(_PAIR_NAMES),), name)):
        if name.endswith("_raw") or (name.startswith("opponent") and not mutual):
            continue
        if name.startswith("label"):
            variables[name] = ("chain", "draw", "label"), values[name][..., 0]
        else:
            variables[name] = ("chain", "draw", "pair")[: values[name].ndim], values[name]
    posterior = xr.Dataset(variables, {"pair": _PAIR_NAMES})
    posterior = posterior.assign_coords(discussant=("pair", DISCUSSANT), opponent=("pair", OPPONENT))
    return posterior.assign_coords(label=["accept", "reject"]) if "label" in posterior.dims else posterior


def _averages(runs: Sequence[DebateRun]) -> xr.Variable:
    return xr.Variable(("run", "opinion"), [run.average_shares for run in runs])


def _debates_by_pair(runs: Sequence[DebateRun]) -> xr.DataArray:
    counts = np.zeros((LEVELS, LEVELS), dtype=int)
    for run in runs:
        np.add.at(counts, (run.tally["discussant"], run.tally["opponent"]), run.tally["count"])
    return xr.DataArray(counts[DISCUSSANT, OPPONENT], {"pair": _PAIR_NAMES})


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
    unlisted = any(run.opponent_steps == "unlisted" and "protocol" not in run.conditions for run in runs)
    if unlisted and not evidence.mutual:
        notices.append("The data list no opponents' steps and no sweeps to infer them from; opponents stay put.")
    return notices
