"""Fits and runs the kernel law. Its weights mean nothing singly, so its summary is of what they forecast."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from doxasim.calibrate import fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Discuss, Draws
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws.discussions import starts
from doxasim.laws.discussions.rounds import DiscussionLaw, play
from doxasim.laws.kernel import dynamics, training
from doxasim.records.experiments import Experiment
from doxasim.scales.grid import Grid
from doxasim.surrogate.behaviour import Tree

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


class Kernel(DiscussionLaw):
    """A bootstrap ensemble of small neural networks that predict an agent's next opinion in a discussion."""

    name = "kernel"
    has_pointwise = False

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        usable, constants = starts.usable(data), starts.constants(data)
        if len(usable.opinion) < _LEAST_DISCUSSIONS:
            raise InputError(
                f"The kernel law needs {_LEAST_DISCUSSIONS} whole discussions. With fewer, use --law influence."
            )
        members = training.ensemble(usable, recipe.members, recipe.seed)
        weights = {name: (("draw", *dims), x) for name, dims, x in zip(members._fields, _DIMS, members, strict=True)}
        shown = _forecasts(members, constants, usable.grid, recipe.seed)
        posterior = shown.assign(weights).assign_coords(constants["seen"].coords)
        tree = fit_files.from_draws(posterior, list(map(str, shown)), "a bootstrap ensemble")
        tree["constant_data"] = constants
        return fit_files.finish(tree, recipe, data, {}, data.failure_notices)

    def settings(self, recipe: Recipe) -> dict[str, Any]:
        return {"members": recipe.members}

    def discussion(
        self, fit: Fit, draws: Draws, rounds: int, without: Sequence[str], cast: Cast = NOBODY
    ) -> tuple[Discuss, Tree]:
        picked = fit.draws(draws.number, draws.seed)
        params = dynamics.Params(**{name: picked[name].astype(np.float32) for name in _DIMS._fields})
        return partial(play, dynamics.Speaker(fit.grid), rounds), params


def _forecasts(members: dynamics.Params, constants: xr.Dataset, grid: Grid, seed: int) -> xr.Dataset:
    """Simulate each subject, and return by member the mean final opinion, final gap, and share of turns unmoved."""
    repeats, by_subject = max(1, _DISCUSSIONS // grid.scale.size**2), []
    by_member = jax.vmap(partial(play, dynamics.Speaker(grid), int(constants["rounds"])), (0, None, None))
    for subject in starts.subjects(constants):
        opening = starts.every_pair(constants, grid, subject, repeats, seed)
        runs = np.asarray(by_member(members, jax.random.key(seed), opening))
        ends = grid.from_axis(runs[:, :, -1])
        figures = {
            "end_opinion": ("draw", ends.mean(axis=(1, 2))),
            "end_gap": ("draw", np.abs(np.diff(ends)).mean(axis=(1, 2))),
            "stays": ("draw", (np.abs(np.diff(runs, axis=2)) < grid.spacing / 2).mean(axis=(1, 2, 3))),
        }
        by_subject.append(xr.Dataset(figures).expand_dims(framed_topic=[",".join(subject)], axis=-1))
    return xr.concat(by_subject, "framed_topic")
