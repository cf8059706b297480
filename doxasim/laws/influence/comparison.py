"""Ranks the influence law's ablations and variants by PSIS-LOO, leaving out rows and whole discussions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import failures, fit_files, psis
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_choice
from doxasim.laws.influence import fitting, model
from doxasim.laws.influence.model import VARIANTS, Rows
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.experiments import Experiment

UNITS = ("rows", "discussions")
_DISCUSSIONS_AT_A_TIME = 250
_RELIABLE_K = 0.7


def compare(data: Experiment, recipe: Recipe, variants: Sequence[str]) -> xr.Dataset:
    """Fit the full law and these variants, or all of them, and return their table of scores with the best first."""
    data = Experiment.load(data)  # GOES
    data.require_same("model", "prompt")
    for name in variants:
        require_choice("variant", name, VARIANTS)
    names = list(dict.fromkeys(["full", *(variants or VARIANTS)]))
    rows, layout = fitting.prepare(data, recipe)
    scores, r_hats = {}, {}
    notices = data.failure_notices
    with progress.task("Comparing variants", len(names)) as advance:
        for name in names:
            values, stats, _ = fitting.draw(rows, layout, replace(recipe, variant=name))
            r_hat = fit_files.summarise(fitting.labelled(values, layout))["r_hat"]
            failure = failures.in_chains(xr.DataArray(stats["diverging"], dims=("chain", "draw")), r_hat)
            if not failure:
                scores[name], r_hats[name] = _leave_one_out(values, rows), float(r_hat.max())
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
    settings = recipe.settings() | {"priors": recipe.prior_texts()}
    inputs = {"data": data.fingerprint}
    return files.stamp(
        table, "comparison", seed=recipe.seed, settings=settings, inputs=inputs, notices=notices, scale=layout.scale
    )


def _leave_one_out(values: Mapping[str, NDArray], rows: Rows) -> list[NDArray]:
    """Apply `psis.leave_one_out` for each of `UNITS`, in pieces, so that memory does not grow with the rows."""
    draws = {name: value.reshape(-1, *value.shape[2:]) for name, value in values.items()}
    pointwise = jax.jit(jax.vmap(model.pointwise, (0, None), out_axes=1))
    firsts = np.flatnonzero(np.diff(rows.discussion, prepend=-1))
    pieces = []
    for indices in np.split(np.arange(len(rows.after)), firsts[_DISCUSSIONS_AT_A_TIME::_DISCUSSIONS_AT_A_TIME]):
        piece = jax.tree.map(lambda column, indices=indices: column[..., indices], rows)
        by_row = np.asarray(pointwise(draws, piece), dtype=float)
        by_discussion = np.add.reduceat(by_row, np.flatnonzero(np.diff(piece.discussion, prepend=-1)))
        pieces.append((psis.leave_one_out(by_row), psis.leave_one_out(by_discussion)))
    return [np.concatenate(part, axis=1) for part in zip(*pieces, strict=True)]


def _figures(scores: Sequence[NDArray], full: Sequence[NDArray]) -> xr.Dataset:
    """Sum up a variant's left-out densities, by themselves and against those of the full law."""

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
