"""A fit as stored: an ArviZ tree with its diagnostics and the units that it was fitted on."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import arviz_stats  # noqa: F401  (registers the `azstats` accessor)
import numpy as np
import pandas as pd
import xarray as xr

from doxasim.calibrate.recipe import Recipe
from doxasim.records import files

HDI = 0.94
_WORST_R_HAT = 1.01
_LEAST_ESS = 400


def build(posterior: xr.Dataset, sampler: Mapping[str, np.ndarray], training: xr.Dataset, **attrs: Any) -> xr.DataTree:
    coords = {"chain": np.arange(posterior.sizes["chain"]), "draw": np.arange(posterior.sizes["draw"])}
    stats = xr.Dataset({name: (("chain", "draw"), value) for name, value in sampler.items()}, coords)
    posterior = posterior.assign_coords(coords)
    groups = {"posterior": posterior, "sample_stats": stats, "summary": summarise(posterior), "training": training}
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


def finish(
    fit: xr.DataTree, recipe: Recipe, protocol: str, priors: Mapping[str, str], notices: list[str]
) -> xr.DataTree:
    fit.attrs.update(law=recipe.law, protocol=protocol, identity=recipe.identity(fit["training"].to_dataset()))
    fit.attrs["diagnosis"] = _diagnosis(fit)
    settings = recipe.settings() | {"priors": priors}
    return files.stamp(fit, "fit", seed=recipe.seed, settings=settings, notices=notices + sampling_notices(fit))


def scalars(posterior: xr.Dataset) -> dict[str, np.ndarray]:
    """Each scalar's draws (chain, draw), under names such as `b_topic[climate_change]`."""
    columns: dict[str, np.ndarray] = {}
    for name, values in posterior.items():
        labels = product(*(values[dim].values.astype(str) for dim in values.dims[2:]))
        draws = np.moveaxis(values.values.reshape(*values.shape[:2], -1), -1, 0)
        columns |= {f"{name}[{','.join(key)}]".removesuffix("[]"): one for key, one in zip(labels, draws, strict=True)}
    return columns


def summarise(posterior: xr.Dataset) -> xr.Dataset:
    """Mean, 94% HDI, bulk ESS and R-hat of each scalar. Thinning a fit leaves these as they were."""
    columns = scalars(posterior)
    draws = xr.DataArray(
        np.array(list(columns.values()), dtype=float), {"parameter": list(columns)}, ("parameter", "chain", "draw")
    )
    chained = posterior.sizes["chain"] > 1
    low, high = draws.azstats.hdi(prob=HDI).transpose(..., "parameter").values
    return xr.Dataset(
        {
            "mean": draws.mean(("chain", "draw")),
            "hdi_low": ("parameter", low),
            "hdi_high": ("parameter", high),
            "ess": draws.azstats.ess() if chained else draws.count(("chain", "draw")).astype(float),
            "r_hat": draws.azstats.rhat() if chained else ("parameter", np.full(len(columns), np.nan)),
        }
    )


def parameters(fit: xr.DataTree) -> pd.DataFrame:
    return fit["summary"].to_dataset().to_dataframe()


def _diagnosis(fit: xr.DataTree) -> str:
    if "approximation" in fit.attrs:
        return f"{fit['posterior'].sizes['draw']:,} draws by {fit.attrs['approximation']}"
    table = parameters(fit)
    r_hat, ess = table["r_hat"].max(), table["ess"].min()
    return f"Largest R-hat {r_hat:.3f}, least ESS {ess:,.0f}, {fit.attrs['divergences']} divergences"


def sampling_notices(fit: xr.DataTree) -> list[str]:
    """What is wrong with the sampling, and what to try."""
    if "approximation" in fit.attrs:
        return []
    table, notices = parameters(fit), []
    if divergences := fit.attrs["divergences"]:
        notices.append(
            f"{divergences} of {fit['sample_stats']['diverging'].size:,} draws diverged, so the posterior's "
            "tails may be off. Try a --target-accept nearer to 1, or a tighter --prior."
        )
    if not table["r_hat"].max() < _WORST_R_HAT:
        notices.append(
            f"The chains differ on {table['r_hat'].idxmax()} (R-hat {table['r_hat'].max():.3f}; under "
            f"{_WORST_R_HAT} is good). Try a larger --warmup and more --draws."
        )
    if not table["ess"].min() >= _LEAST_ESS:
        notices.append(
            f"{table['ess'].idxmin()} has an effective sample size of {table['ess'].min():.0f}; {_LEAST_ESS} "
            "gives steady intervals. Try more --draws."
        )
    return notices


def draws(fit: xr.DataTree, number: int, seed: int) -> dict[str, np.ndarray]:
    """Posterior draws along the first axis, without repeats while they last. Asking for more only adds to them."""
    posterior = fit["posterior"].dataset
    picked = np.resize(np.random.default_rng(seed).permutation(size(fit)), number)
    where = np.divmod(picked, posterior.sizes["draw"])
    return {str(name): values.values[where] for name, values in posterior.data_vars.items()}


def fitted(fit: xr.DataTree) -> list[str]:
    """The fingerprint of each unit that the fit saw, itself or through a fit that it started from."""
    return [*fit["training"].dataset["fingerprint"].values.tolist(), *files.get(fit, "also_fitted", [])]


def size(fit: xr.DataTree) -> int:
    return fit["posterior"].sizes["chain"] * fit["posterior"].sizes["draw"]


def thinned(fit: xr.DataTree, per_chain: int) -> xr.DataTree:
    thin = fit.copy()
    for group in {"posterior", "sample_stats"} & {*fit.children}:
        kept = fit[group].to_dataset().thin(draw=max(1, fit[group].sizes["draw"] // per_chain))
        thin[group] = kept.map(lambda values: values.astype("float32") if values.dtype.kind == "f" else values)
    return thin
