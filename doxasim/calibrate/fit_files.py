"""Builds a fit as it is stored: an ArviZ tree with its diagnostics and the runs that it was fitted to."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.calibrate import failures
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import require_memory
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.experiments import Experiment

HDI = 0.94
_WORST_R_HAT = 1.01
_LEAST_ESS = 400


def from_chains(
    posterior: xr.Dataset, stats: Mapping[str, NDArray], shown: list[str] | None = None, **attrs: Any
) -> xr.DataTree:
    """Build a fit's tree from MCMC draws and sampler statistics. Its summary covers `shown`, or all variables."""
    coords = {name: np.arange(posterior.sizes[name]) for name in ("chain", "draw")}
    groups = {
        "posterior": posterior.assign_coords(coords),
        "sample_stats": xr.Dataset({name: (("chain", "draw"), value) for name, value in stats.items()}, coords),
        "summary": summarise(posterior if shown is None else posterior[shown]),
    }
    fit = xr.DataTree.from_dict(groups)
    fit.attrs.update(attrs, divergences=int(stats["diverging"].sum()))
    ess, r_hat = groups["summary"]["ess"].min().item(), groups["summary"]["r_hat"].max().item()
    fit.attrs["diagnosis"] = f"Largest R-hat {r_hat:.3f}, least ESS {ess:,.0f}, {fit.attrs['divergences']} divergences"
    return fit


def from_draws(draws: xr.Dataset, shown: list[str], method: str) -> xr.DataTree:
    """Build a fit's tree from independent draws, which have no R-hat. Its summary covers `shown`."""
    posterior = draws.expand_dims(chain=[0]).assign_coords(draw=np.arange(draws.sizes["draw"]))
    fit = xr.DataTree.from_dict({"posterior": posterior, "summary": summarise(posterior[shown])})
    fit.attrs.update(divergences=0, approximation=method, diagnosis=f"{draws.sizes['draw']:,} draws by {method}")
    return fit


def finish(
    fit: xr.DataTree, recipe: Recipe, data: Experiment, priors: Mapping[str, str], notices: list[Notice]
) -> xr.DataTree:
    """Record how the fit was made and from what, or refuse it if its sampler failed. `priors` are those it used."""
    fit["training"] = data.to_keep()
    failures.require_none(fit, recipe.law)
    fit.attrs.update(protocols.attributes(data.protocol), scale=data.scale.to_json(), chance=data.chance)
    fit.attrs.update(law=recipe.law.name, identity=recipe.identity(data))
    if recipe.law.source:
        fit.attrs["law_source"] = recipe.law.source
    files.put(fit, "inferred", recipe.law.inferred(Fit(fit, recipe.law)))
    if len(data.chances) > 1:
        text = "Chance was frozen in some of these runs and fresh in others. Forecasts are fresh, unless --chance says."
        notices = [*notices, Notice("mixed-chance", text)]
    notices = notices + sampling_notices(fit) + [one for one in data.notices if one.code == "stances-not-taken"]
    return files.stamp(fit, "fit", seed=recipe.seed, settings=recipe.settings() | {"priors": priors}, notices=notices)


def add_draws(fit: xr.DataTree, shown: xr.Dataset, **hidden: xr.DataArray) -> None:
    """Add variables to a fit's posterior, and those that are `shown` to its summary too."""
    fit["posterior"] = fit["posterior"].to_dataset().merge(shown).assign(hidden)
    fit["summary"] = xr.concat([fit["summary"].to_dataset(), summarise(shown)], "parameter")


def add_pointwise(fit: xr.DataTree, log_chances: Iterable[NDArray], observed: NDArray) -> None:
    """Add each observation's log-likelihood under each draw, which `arviz.loo` needs.

    `log_chances` yields those of some events for each draw, with the chains end to end. `observed` says which of the
    events each observation is.
    """
    posterior = fit["posterior"]
    shape = posterior.sizes["chain"], posterior.sizes["draw"], len(observed)
    require_memory(f"--pointwise for {len(observed):,} observations", 8 * math.prod(shape))
    values = np.empty(shape, np.float32)
    for row, of_draw in zip(values.reshape(-1, len(observed)), log_chances, strict=True):
        row[:] = np.asarray(of_draw)[observed]
    coords = {name: posterior[name].values for name in ("chain", "draw")}
    fit["log_likelihood"] = xr.Dataset({"opinion": (("chain", "draw", "observation"), values)}, coords)


def scalars(posterior: xr.Dataset) -> dict[str, np.ndarray]:
    """Return each scalar's draws by (chain, draw), under names such as `b_topic[climate_change]`."""
    columns: dict[str, np.ndarray] = {}
    for name, values in posterior.items():
        labels = product(*(values[dim].values.astype(str) for dim in values.dims[2:]))
        draws = np.moveaxis(values.values.reshape(*values.shape[:2], -1), -1, 0)
        for label, one in zip(labels, draws, strict=True):
            columns[f"{name}[{','.join(filter(None, label))}]" if label else str(name)] = one
    return columns


def summarise(posterior: xr.Dataset) -> xr.Dataset:
    """Tabulate each scalar's mean, 94% highest-density interval, bulk effective sample size and R-hat."""
    from arviz_stats.base import array_stats

    columns = scalars(posterior)
    draws = np.array(list(columns.values()), dtype=float)
    (low, high), ess = array_stats.hdi(draws, HDI, axis=(1, 2)).T, np.isfinite(draws).sum(axis=(1, 2), dtype=float)
    # Independent draws have no R-hat, nor has a constant such as the rate of a step off the scale.
    with np.errstate(invalid="ignore", divide="ignore"):
        ess, r_hat = (array_stats.ess(draws), array_stats.rhat(draws)) if draws.shape[1] > 1 else (ess, np.nan * ess)
    summary = {"mean": draws.mean(axis=(1, 2)), "hdi_low": low, "hdi_high": high, "ess": ess, "r_hat": r_hat}
    return xr.Dataset({name: ("parameter", values) for name, values in summary.items()}, {"parameter": list(columns)})


def sampling_notices(fit: xr.DataTree) -> list[Notice]:
    """Say what is wrong with a fit's Markov chains, and what to try."""
    if "approximation" in fit.attrs:
        return []
    r_hat, ess, notices = fit["summary"]["r_hat"].to_series(), fit["summary"]["ess"].to_series(), []
    if divergences := fit.attrs["divergences"]:
        text = (
            f"{divergences} of {fit['sample_stats']['diverging'].size:,} draws diverged, so the posterior's "
            "tails may be off. Try a --target-accept nearer to 1, or a tighter --prior."
        )
        notices.append(Notice("divergences", text))
    if not r_hat.max() < _WORST_R_HAT:
        text = f"The chains differ on {r_hat.idxmax()} (R-hat {r_hat.max():.3f}; under {_WORST_R_HAT} is good). "
        notices.append(Notice("chains-differ", f"{text}Try a larger --warmup and more --draws."))
    if not ess.min() >= _LEAST_ESS:
        text = f"{ess.idxmin()} has an effective sample size of {ess.min():.0f}; {_LEAST_ESS} gives steady intervals. "
        notices.append(Notice("few-effective-draws", f"{text}Try more --draws."))
    return notices
