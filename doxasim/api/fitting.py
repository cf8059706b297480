"""`calibrate`, `compare`, `validate` and `crossval`, which `doxasim.api` exports."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

import xarray as xr

from doxasim.api.results import deliver
from doxasim.errors import require_seed
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.transition.own_rates import Law
from doxasim.records import files, units
from doxasim.records.files import PathLike

_VALIDATION_DRAWS = 400


class Sampling(TypedDict, total=False):
    """How a posterior is sampled. `priors` replaces some by name, as in {"gamma": "HalfNormal(1)"}."""

    priors: Mapping[str, str] | None
    by_level: bool
    chains: int
    warmup: int
    draws: int | None
    target_accept: float
    seed: int


class Fitting(Sampling, total=False):
    """`variant` is one of the influence law's, and `members` the size of the kernel law's ensemble."""

    variant: str
    members: int


def calibrate(
    data: PathLike | xr.Dataset,
    law: str | Law | AgentLaw | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    holdout: float | None = None,
    holdout_where: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    **fitting: Unpack[Fitting],
) -> xr.DataTree:
    """Fit a law, by default the one for this kind of data.

    The result opens in ArviZ, and its group `summary` has each parameter's diagnostics.
    """
    from doxasim.calibrate import workflow
    from doxasim.calibrate.recipe import Recipe
    from doxasim.laws import table

    files.require_writable(output)
    loaded = units.load(data, where)
    recipe = Recipe.of(table.for_data(law, loaded), fitting)
    return deliver(workflow.calibrate(loaded, recipe, holdout, holdout_where).tree, output)


def compare(
    data: PathLike | xr.Dataset,
    *,
    variants: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    **sampling: Unpack[Sampling],
) -> xr.Dataset:
    """Rank the influence law's ablations and variants, or those named, by PSIS-LOO; the best comes first."""
    from doxasim.calibrate.recipe import Recipe
    from doxasim.laws import table
    from doxasim.laws.influence import comparison
    from doxasim.laws.influence.law import Influence

    files.require_writable(output)
    loaded = units.load(data, where)
    recipe = Recipe.of(table.for_data(Influence.name, loaded), {"draws": 250, **sampling})
    return deliver(comparison.compare(loaded, recipe, variants), output)


def validate(
    fit: PathLike | xr.DataTree,
    data: PathLike | xr.Dataset,
    *,
    where: Mapping[str, Any] | None = None,
    sweeps: int | None = None,
    draws: int = _VALIDATION_DRAWS,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Score a fit on the units of `data` that it never saw. The attributes hold the score and verdict."""
    from doxasim.laws import table
    from doxasim.validate import workflow

    files.require_writable(output)
    validation = workflow.validate(table.open_fit(fit), units.load(data, where), sweeps, draws, require_seed(seed))
    return deliver(validation, output)


def crossval(
    data: PathLike | xr.Dataset,
    law: str | Law | AgentLaw | None = None,
    *,
    by: str = "run",
    where: Mapping[str, Any] | None = None,
    sweeps: int | None = None,
    output: PathLike | None = None,
    **fitting: Unpack[Fitting],
) -> xr.Dataset:
    """Fit and validate, leaving out each run, start or value of a condition in turn."""
    from doxasim.calibrate.recipe import Recipe
    from doxasim.laws import table
    from doxasim.validate import workflow

    files.require_writable(output)
    loaded = units.load(data, where)
    recipe = Recipe.of(table.for_data(law, loaded), fitting)
    return deliver(workflow.crossval(loaded, recipe, by, sweeps, _VALIDATION_DRAWS), output)
