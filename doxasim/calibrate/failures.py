"""Tells a sampler that failed, whose draws are no posterior at all, from one that would gain by more draws."""

import xarray as xr

from doxasim.calibrate.law import Law
from doxasim.errors import InputError

_MOST_DIVERGED = 0.1
# One chain of four that never meets the others gives an R-hat of about 1.5.
_WORST_R_HAT = 1.2
# Short chains differ by chance, most on a hierarchy's scales. The limit rises by this number over a chain's length.
_R_HAT_BY_CHANCE = 100


def in_chains(diverged: xr.DataArray, r_hat: xr.DataArray) -> str | None:
    """Say how the chains failed, if they did. `diverged` is by (chain, draw), and `r_hat` by parameter."""
    if diverged.mean() > _MOST_DIVERGED:
        return f"{int(diverged.sum()):,} of {diverged.size:,} draws diverged"
    if r_hat.max() > _WORST_R_HAT + _R_HAT_BY_CHANCE / diverged.sizes["draw"]:
        return f"the chains disagree on {r_hat.idxmax().item()}, with an R-hat of {float(r_hat.max()):.2f}"
    return None


def in_fit(fit: xr.DataTree) -> str | None:
    """Say how the sampler failed in this fit or in one that it holds, such as a wording's, if it did."""
    sampled = (node for node in fit.subtree if "sample_stats" in node.children)
    found = (in_chains(node["sample_stats"].dataset["diverging"], node["summary"].dataset["r_hat"]) for node in sampled)
    return next(filter(None, found), None)


def explain(failure: str, law: Law) -> str:
    """Tell a user what such a failure means, and what to do about it."""
    return f"The sampler failed for the {law.name} law: {failure}, so its draws are no posterior. {law.remedy}"


def require_none(fit: xr.DataTree, law: Law) -> None:
    """Refuse a fit whose sampler failed."""
    if failure := in_fit(fit):
        raise InputError(explain(failure, law))
