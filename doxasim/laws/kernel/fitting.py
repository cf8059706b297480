"""Fits the kernel law to dyads. Its weights mean nothing singly, so its summary is of what they forecast."""

import jax
import numpy as np
import xarray as xr

from doxasim.calibrate import fit_files
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws.discussions import starts
from doxasim.laws.kernel import dynamics, training
from doxasim.protocols import DYAD
from doxasim.records import dyads
from doxasim.scales.grid import Grid

_LEAST_DISCUSSIONS = 10
_DISCUSSIONS = 1000
_DIMS = dynamics.Params(
    context=("topic", "framing", "unit"),
    hidden=("feature", "unit"),
    output=("unit", "logit"),
    offset=("logit",),
    by_stance=("topic", "framing", "stance", "unit"),
    landings=("landing_point", "landing_quantile"),
)


def fit(data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
    usable = starts.usable(data)
    if usable.sizes["discussion"] < _LEAST_DISCUSSIONS:
        raise InputError(
            f"The kernel law needs {_LEAST_DISCUSSIONS} whole discussions. With fewer, use --law influence."
        )
    topics, constants, grid = starts.topics(usable), starts.constants(usable), starts.grid_of(usable)
    opening, history = starts.of_data(usable, topics), grid.to_axis(usable["opinion"].values)
    members = training.ensemble(opening, history, grid, recipe.members, recipe.seed)
    weights = {name: (("draw", *dims), x) for name, dims, x in zip(members._fields, _DIMS, members, strict=True)}
    shown = _forecasts(members, constants, grid, recipe.seed)
    posterior = shown.assign(weights).assign_coords(topic=topics, framing=list(dyads.FRAMINGS))
    result = fit_files.build_independent(
        posterior, list(map(str, shown)), dyads.essentials(data), "a bootstrap ensemble"
    )
    result["constant_data"] = constants
    return fit_files.finish(result, recipe, DYAD, {}, dyads.failure_notices(data))


def _forecasts(members: dynamics.Params, constants: xr.Dataset, grid: Grid, seed: int) -> xr.Dataset:
    """Over all stance pairs: where discussions end, how far apart, and how often a round moves nobody."""
    discuss = jax.jit(jax.vmap(dynamics.discuss, (0, None, None, None, None)), static_argnums=(3, 4))
    repeats = max(1, _DISCUSSIONS // grid.scale.size**2)
    by_subject = []
    for subject in starts.subjects(constants):
        opening = starts.of_every_pair(constants, grid, subject, repeats, seed)
        runs = np.asarray(discuss(members, jax.random.key(seed), opening, int(constants["rounds"]), grid))
        ends = grid.from_axis(runs[:, :, -1])
        figures = {
            "end_opinion": ("draw", ends.mean(axis=(1, 2))),
            "end_gap": ("draw", np.abs(np.diff(ends)).mean(axis=(1, 2))),
            "stays": ("draw", (np.abs(np.diff(runs, axis=2)) < grid.spacing / 2).mean(axis=(1, 2, 3))),
        }
        by_subject.append(xr.Dataset(figures).expand_dims(framed_topic=[",".join(subject)], axis=-1))
    return xr.concat(by_subject, "framed_topic")
