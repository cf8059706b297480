"""Builds a fit as it is stored: an ArviZ tree with its diagnostics and the units that it was fitted on."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.calibrate import diagnostics, failures
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import require_memory
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import chance, files
from doxasim.records.experiments import Experiment

HDI = 0.94
_WORST_R_HAT = 1.01
_LEAST_ESS = 400


def build(
    posterior: xr.Dataset,
    sampler: Mapping[str, np.ndarray],
    training: xr.Dataset,
    shown: list[str] | None = None,
    **attrs: Any,
) -> xr.DataTree:
    """A fit from Markov chains. `shown` are the variables to summarise, if not all."""
    coords = {"chain": np.arange(posterior.sizes["chain"]), "draw": np.arange(posterior.sizes["draw"])}
    stats = xr.Dataset({name: (("chain", "draw"), value) for name, value in sampler.items()}, coords)
    posterior = posterior.assign_coords(coords)
    summary = summarise(posterior if shown is None else posterior[shown])
    groups = {"posterior": posterior, "sample_stats": stats, "summary": summary, "training": training}
    fit = xr.DataTree.from_dict(groups)
    fit.attrs.update(attrs, divergences=int(stats["diverging"].sum()))
    return fit


def build_independent(draws: xr.Dataset, shown: list[str], training: xr.Dataset, method: str) -> xr.DataTree:
    """A fit whose draws come from no Markov chain, and so have no R-hat. `shown` are the variables to summarise."""
    posterior = draws.expand_dims(chain=[0]).assign_coords(draw=np.arange(draws.sizes["draw"]))
    groups = {"posterior": posterior, "summary": summarise(posterior[shown]), "training": training}
    fit = xr.DataTree.from_dict(groups)
    fit.attrs.update(divergences=0, approximation=method)
    return fit


def from_chains(
    posterior: xr.Dataset, stats: Mapping[str, NDArray], shown: list[str] | None = None, **attrs: Any
) -> xr.DataTree:
    """Start a fit from Markov chains and their sampler's statistics. Its summary covers `shown`, or all variables."""
    return build(posterior, stats, xr.Dataset(), shown, **attrs)


def from_draws(draws: xr.Dataset, shown: list[str], method: str) -> xr.DataTree:
    """Start a fit from draws that come from no Markov chain, and so have no R-hat. Its summary covers `shown`."""
    return build_independent(draws, shown, xr.Dataset(), method)


def finish(
    fit: xr.DataTree, recipe: Recipe, data: Experiment | Protocol, priors: Mapping[str, str], notices: list[Notice]
) -> xr.DataTree:
    """Record how the fit was made, or refuse it if its sampler failed. `priors` are those that it used."""
    protocol = data
    if isinstance(protocol, Experiment):
        fit["training"], protocol = protocol.to_keep(), protocol.protocol
    failures.require_none(fit, recipe.law)
    training = fit["training"].to_dataset()
    fit.attrs.update(protocols.attributes(protocol), law=recipe.law.name, identity=recipe.identity(training))
    fit.attrs["diagnosis"] = _diagnosis(fit)
    settings = recipe.settings() | {"priors": priors}
    fit.attrs.update(scale=training.attrs["scale"], chance=chance.of_data(training))
    if len(chance.of_units(training)) > 1:
        text = "Chance was frozen in some of these runs and fresh in others. Forecasts are fresh, unless --chance says."
        notices = [*notices, Notice("mixed-chance", text)]
    files.put(fit, "inferred", recipe.law.inferred(Fit(fit, recipe.law)))
    of_stances = [notice for notice in files.notices_of(training) if notice.code == "stances-not-taken"]
    notices = notices + sampling_notices(fit) + of_stances
    return files.stamp(fit, "fit", seed=recipe.seed, settings=settings, notices=notices)


def add_pointwise(fit: xr.DataTree, log_chances: Iterable[NDArray], observed: NDArray) -> None:
    """Add what `arviz.loo` needs.

    `log_chances` has those of some events for each draw, with the chains end to end, and `observed` the event of
    each observation.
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
    """Each scalar's draws (chain, draw), under names such as `b_topic[climate_change]`."""
    columns: dict[str, np.ndarray] = {}
    for name, values in posterior.items():
        labels = product(*(values[dim].values.astype(str) for dim in values.dims[2:]))
        draws = np.moveaxis(values.values.reshape(*values.shape[:2], -1), -1, 0)
        for label, one in zip(labels, draws, strict=True):
            columns[f"{name}[{','.join(filter(None, label))}]" if label else str(name)] = one
    return columns


def summarise(posterior: xr.Dataset) -> xr.Dataset:
    """Mean, 94% HDI, bulk ESS and R-hat of each scalar. Thinning a fit leaves these as they were."""
    columns = scalars(posterior)
    draws = np.array(list(columns.values()), dtype=float)
    ess, r_hat = np.isfinite(draws).sum(axis=(1, 2), dtype=float), np.full(len(draws), np.nan)
    if posterior.sizes["chain"] > 1:
        ess, r_hat = diagnostics.ess_and_r_hat(draws)
    low, high = diagnostics.hdi(draws, HDI)
    summary = {"mean": draws.mean(axis=(1, 2)), "hdi_low": low, "hdi_high": high, "ess": ess, "r_hat": r_hat}
    return xr.Dataset({name: ("parameter", values) for name, values in summary.items()}, {"parameter": list(columns)})


def _parameters(fit: xr.DataTree) -> pd.DataFrame:
    return fit["summary"].to_dataset().to_dataframe()


def _diagnosis(fit: xr.DataTree) -> str:
    if "approximation" in fit.attrs:
        return f"{fit['posterior'].sizes['draw']:,} draws by {fit.attrs['approximation']}"
    table = _parameters(fit)
    r_hat, ess = table["r_hat"].max(), table["ess"].min()
    return f"Largest R-hat {r_hat:.3f}, least ESS {ess:,.0f}, {fit.attrs['divergences']} divergences"


def sampling_notices(fit: xr.DataTree) -> list[Notice]:
    """What is wrong with the sampling, and what to try."""
    if "approximation" in fit.attrs:
        return []
    table = _parameters(fit)
    notices = []
    if divergences := fit.attrs["divergences"]:
        text = (
            f"{divergences} of {fit['sample_stats']['diverging'].size:,} draws diverged, so the posterior's "
            "tails may be off. Try a --target-accept nearer to 1, or a tighter --prior."
        )
        notices.append(Notice("divergences", text))
    if not table["r_hat"].max() < _WORST_R_HAT:
        text = (
            f"The chains differ on {table['r_hat'].idxmax()} (R-hat {table['r_hat'].max():.3f}; under "
            f"{_WORST_R_HAT} is good). Try a larger --warmup and more --draws."
        )
        notices.append(Notice("chains-differ", text))
    if not table["ess"].min() >= _LEAST_ESS:
        text = (
            f"{table['ess'].idxmin()} has an effective sample size of {table['ess'].min():.0f}; {_LEAST_ESS} "
            "gives steady intervals. Try more --draws."
        )
        notices.append(Notice("few-effective-draws", text))
    return notices


def thinned(fit: xr.DataTree, per_chain: int) -> xr.DataTree:
    thin = fit.copy()
    for group in {"posterior", "sample_stats"} & {*fit.children}:
        kept = fit[group].to_dataset().thin(draw=max(1, fit[group].sizes["draw"] // per_chain))
        thin[group] = kept.map(lambda values: values.astype("float32") if values.dtype.kind == "f" else values)
    return thin
