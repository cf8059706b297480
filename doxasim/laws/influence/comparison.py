"""Ranks the influence law's ablations and variants by PSIS-LOO, leaving out rows and whole discussions."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import failures, fit_files
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_choice
from doxasim.laws.influence import law, model, posterior
from doxasim.laws.influence.model import VARIANTS, Rows
from doxasim.libraries import special
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.experiments import Experiment

UNITS = ("rows", "discussions")
_DISCUSSIONS_AT_A_TIME = 250
_RELIABLE_K = 0.7
# Importance weights whose logarithm has a smaller standard deviation than this are too even to need smoothing.
_EVEN = 0.1


def compare(data: Experiment, recipe: Recipe, variants: Sequence[str]) -> xr.Dataset:
    """Fit the full law and these variants, or all of them, and return their table of scores with the best first."""
    data.require_same("model", "prompt")
    for name in variants:
        require_choice("variant", name, VARIANTS)
    names = list(dict.fromkeys(["full", *(variants or VARIANTS)]))
    (rows, speaker), texts = model.rows(data, recipe.by_level), recipe.prior_texts()
    scores, r_hats, notices = {}, {}, data.failure_notices
    with progress.task("Comparing variants", len(names)) as advance:
        for name in names:
            priors = model.shaped_priors(texts, VARIANTS[name], speaker)
            values, stats, _ = posterior.sample(rows, priors, recipe.effort, recipe.seed)
            r_hat = fit_files.summarise(law.labelled(values, speaker))["r_hat"]
            failure = failures.in_chains(xr.DataArray(stats["diverging"], dims=("chain", "draw")), r_hat)
            if not failure:
                scores[name], r_hats[name] = _scores(values, rows), float(r_hat.max())
            elif name == "full":
                raise InputError(failures.explain(failure, recipe.law))
            else:
                text = f"The variant {name} is left out, because its sampler failed: {failure}. Try a larger --warmup."
                notices.append(Notice("variant-left-out", text))
            jax.clear_caches()
            advance(1)

    table = xr.concat([_figures(own, scores["full"]) for own in scores.values()], "variant")
    table = table.assign_coords(variant=list(scores)).assign(r_hat=("variant", list(r_hats.values())))
    table = table.sortby(-table["elpd"].sel(left_out="discussions"))
    if unsure := table["variant"].values[(table["max_k"] > _RELIABLE_K).any("left_out")].tolist():
        text = f"Some Pareto k are above {_RELIABLE_K}, so these scores may be too kind: {', '.join(unsure)}."
        notices.append(Notice("high-pareto-k", text))
    if unmixed := table["variant"].values[table["r_hat"] > 1.05].tolist():
        text = f"The chains differ (R-hat above 1.05) for {', '.join(unmixed)}. Try a larger --warmup."
        notices.append(Notice("chains-differ", text))
    settings, inputs = recipe.settings() | {"priors": texts}, {"data": data.fingerprint}
    return files.stamp(
        table, "comparison", seed=recipe.seed, settings=settings, inputs=inputs, notices=notices, scale=data.scale
    )


def _scores(values: Mapping[str, NDArray], rows: Rows) -> list[NDArray]:
    """Apply `leave_one_out` for each of `UNITS`, in pieces, so that memory does not grow with the rows."""
    draws = {name: value.reshape(-1, *value.shape[2:]) for name, value in values.items()}
    pointwise = jax.jit(jax.vmap(model.pointwise, (0, None), out_axes=1))
    firsts = np.flatnonzero(np.diff(rows.discussion, prepend=-1))
    pieces = []
    for indices in np.split(np.arange(len(rows.after)), firsts[_DISCUSSIONS_AT_A_TIME::_DISCUSSIONS_AT_A_TIME]):
        piece = jax.tree.map(lambda column, indices=indices: column[..., indices], rows)
        by_row = np.asarray(pointwise(draws, piece), dtype=float)
        by_discussion = np.add.reduceat(by_row, np.flatnonzero(np.diff(piece.discussion, prepend=-1)))
        pieces.append((leave_one_out(by_row), leave_one_out(by_discussion)))
    return [np.concatenate(part, axis=1) for part in zip(*pieces, strict=True)]


def leave_one_out(log_likelihood: NDArray) -> NDArray:
    """Return each unit's left-out log density and its Pareto k, stacked as (2, unit), from values by (unit, draw).

    ArviZ smooths one unit at a time, so it gets only those with uneven weights, and always the most uneven one. The
    others have no k. The larger a unit's k, the less reliable its density.
    """
    from arviz_stats.base import array_stats

    spread, k = log_likelihood.std(axis=1), np.full(len(log_likelihood), np.nan)
    log_weights, uneven = -log_likelihood, spread >= min(_EVEN, spread.max())
    log_weights[uneven], k[uneven] = array_stats.psislw(log_likelihood[uneven], axis=-1)
    return np.stack([special.logsumexp(special.log_softmax(log_weights, axis=1) + log_likelihood, axis=1), k])


def _figures(scores: Sequence[NDArray], full: Sequence[NDArray]) -> xr.Dataset:
    """Tabulate a variant's ELPD and its difference from the full law's, with standard errors and Pareto k."""

    def total_error(values: NDArray) -> float:
        return float(np.sqrt(len(values) * values.var()))

    figures = [
        {
            "elpd": elpd.sum(),
            "se": total_error(elpd),
            "difference": (elpd - reference).sum(),
            "difference_se": total_error(elpd - reference),
            "max_k": np.nanmax(k),
            "high_k": (k > _RELIABLE_K).sum(),
        }
        for (elpd, k), (reference, _) in zip(scores, full, strict=True)
    ]
    return xr.concat([xr.Dataset(one) for one in figures], "left_out").assign_coords(left_out=list(UNITS))
