"""Fits the kernel law to dyads. Its weights mean nothing singly, so its summary is of what they forecast."""

import jax
import numpy as np
import xarray as xr

from doxasim.calibrate import dyad_runs, dyad_starts, fits, kernel_training
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.records import dyads
from doxasim.surrogate import kernel
from doxasim.surrogate.discussion import WIDTH

_LEAST_DISCUSSIONS = 10
_REPEATS = 40
_DIMS = kernel.Params(("topic", "framing", "unit"), ("feature", "unit"), ("unit", "logit"), ("logit",))


def fit(data: xr.Dataset, recipe: Recipe) -> xr.DataTree:
    usable = dyad_starts.usable(data)
    if usable.sizes["discussion"] < _LEAST_DISCUSSIONS:
        raise InputError(
            f"The kernel law needs {_LEAST_DISCUSSIONS} whole discussions. With fewer, use --law influence."
        )
    topics, constants = dyad_starts.topics(usable), dyad_starts.constants(usable)
    rows = kernel_training.rows(dyad_starts.opening(usable, topics), usable["opinion"].values)
    members = kernel_training.ensemble(rows, len(topics), recipe.members, recipe.seed)
    weights = {name: (("draw", *dims), x) for name, dims, x in zip(members._fields, _DIMS, members, strict=True)}
    shown = _forecasts(members, constants, recipe.seed)
    posterior = shown.assign(weights).assign_coords(topic=topics, framing=list(dyads.FRAMINGS))
    result = fits.build_independent(posterior, list(map(str, shown)), dyads.essentials(data), "a bootstrap ensemble")
    result["constant_data"] = constants
    return fits.finish(result, recipe, "dyad", {}, dyads.failure_notices(data))


def _forecasts(members: kernel.Params, constants: xr.Dataset, seed: int) -> xr.Dataset:
    """Over all stance pairs: where discussions end, how far apart, and how often a round moves nobody."""
    discuss = jax.jit(jax.vmap(kernel.discuss, (0, None, None, None)), static_argnums=3)
    figures = {}
    for topic, framing in np.argwhere(constants["seen"].values):
        opening = dyad_runs.pair_openings(constants, topic, framing, _REPEATS, seed)
        runs = np.asarray(discuss(members, jax.random.key(seed), opening, int(constants["rounds"])))
        figures[f"{constants['topic'].values[topic]},{constants['framing'].values[framing]}"] = [
            runs[:, :, -1].mean(axis=(1, 2)),
            np.abs(np.diff(runs[:, :, -1])).mean(axis=(1, 2)),
            (np.abs(np.diff(runs, axis=2)) < WIDTH / 2).mean(axis=(1, 2, 3)),
        ]
    columns = zip(("end_opinion", "end_gap", "stays"), np.transpose(list(figures.values()), (1, 2, 0)), strict=True)
    return xr.Dataset({name: (("draw", "framed_topic"), x) for name, x in columns}, {"framed_topic": list(figures)})
