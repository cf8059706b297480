"""`calibrate`, `compare`, `validate` and `crossval`, which `doxasim.api` exports."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import xarray as xr

from doxasim.calibrate.own_law import Law
from doxasim.errors import require_choice, require_seed
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.study.data import load_data
from doxasim.study.forecasting import load_fit
from doxasim.study.results import deliver

if TYPE_CHECKING:
    from doxasim.calibrate.recipe import Recipe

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
    law: str | Law | None = None,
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

    files.require_writable(output)
    loaded = load_data(data, where)
    chosen = recipe(law or default_law(loaded.attrs["kind"]), fitting)
    return deliver(workflow.calibrate(loaded, chosen, holdout, holdout_where or {}), output)


def compare(
    data: PathLike | xr.Dataset,
    *,
    variants: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    **sampling: Unpack[Sampling],
) -> xr.Dataset:
    """Rank the influence law's ablations and variants, or those named, by PSIS-LOO; the best comes first."""
    from doxasim.calibrate import comparison

    files.require_writable(output)
    chosen = recipe("influence", {"draws": 250, **sampling})
    return deliver(comparison.compare(load_data(data, where), chosen, variants), output)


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
    from doxasim.calibrate import workflow

    files.require_writable(output)
    return deliver(workflow.validate(load_fit(fit), load_data(data, where), sweeps, draws, require_seed(seed)), output)


def crossval(
    data: PathLike | xr.Dataset,
    law: str | Law | None = None,
    *,
    by: str = "run",
    where: Mapping[str, Any] | None = None,
    sweeps: int | None = None,
    output: PathLike | None = None,
    **fitting: Unpack[Fitting],
) -> xr.Dataset:
    """Fit and validate, leaving out each run, start or value of a condition in turn."""
    from doxasim.calibrate import workflow

    files.require_writable(output)
    loaded = load_data(data, where)
    chosen = recipe(law or default_law(loaded.attrs["kind"]), fitting)
    return deliver(workflow.crossval(loaded, chosen, by, sweeps, _VALIDATION_DRAWS), output)


def default_law(kind: str) -> str:
    return "transition" if kind == "debates" else "influence"


def recipe(law: str | Law, options: Mapping[str, Any]) -> "Recipe":
    from doxasim.calibrate.nuts import Effort
    from doxasim.calibrate.recipe import Recipe

    for key in options:
        require_choice("option", key, Fitting.__annotations__)
    given = {key: value for key, value in options.items() if value is not None}
    # The influence law's draws cost little beside compiling it.
    effort = {"draws": 1000} if law == "influence" else {}
    effort |= {key: given.pop(key) for key in Effort.__annotations__ if key in given}
    name, own = ("transition", law) if isinstance(law, Law) else (law, None)
    return Recipe(name, effort=Effort(**effort), own=own, **given)
