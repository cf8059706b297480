"""Priors written as text, such as `HalfNormal(1)`. The text is parsed and never evaluated."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping

from doxasim.errors import InputError, require_choice
from doxasim.libraries import dist

# Each family's arguments. Those from `_POSITIVE` must be above zero.
_FAMILIES = {
    "Normal": ("mean", "scale"),
    "Laplace": ("mean", "scale"),
    "Cauchy": ("mean", "scale"),
    "StudentT": ("df", "mean", "scale"),
    "HalfNormal": ("scale",),
    "HalfCauchy": ("scale",),
    "LogNormal": ("mean", "scale"),
    "Exponential": ("rate",),
    "Gamma": ("shape", "rate"),
    "Beta": ("alpha", "beta"),
    "Uniform": ("low", "high"),
}
_POSITIVE = {"scale", "df", "rate", "shape", "alpha", "beta"}


def parse(text: str) -> dist.Distribution:
    """Return the NumPyro distribution that a text names."""
    family, values = written(text)
    return getattr(dist, family)(*values, validate_args=False)


def written(text: str) -> tuple[str, list[float]]:
    """Parse a prior's text into its distribution's name and arguments, or raise an error on how to write it."""
    found = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", text)
    if not found:
        raise InputError(f"The prior {text!r} is not a distribution with numbers, such as Normal(0, 1).")
    family = found[1]
    require_choice("distribution", family, _FAMILIES)
    names = _FAMILIES[family]
    form = f"Write the prior {text!r} as {family}({', '.join(names)})"
    try:
        values = dict(zip(names, map(float, found[2].split(",")), strict=True))
    except ValueError as error:
        raise InputError(f"{form}, with plain numbers.") from error
    for name, value in values.items():
        if not math.isfinite(value) or (name in _POSITIVE and value <= 0):
            needed = "finite and above 0" if name in _POSITIVE else "finite"
            raise InputError(f"{form}, where {name} is {needed}.")
    if family == "Uniform" and values["low"] >= values["high"]:
        raise InputError(f"{form}, where low is below high.")
    return family, list(values.values())


def bounds(prior: dist.Distribution) -> tuple[float, float]:
    """Return the lowest and the highest value that a prior allows."""
    support = prior.support
    return float(getattr(support, "lower_bound", -math.inf)), float(getattr(support, "upper_bound", math.inf))


def resolve(
    defaults: Mapping[str, str], given: Mapping[str, str], positive: Collection[str], shares: Collection[str] = ()
) -> dict[str, str]:
    """Put a user's priors in place of the defaults. Those of `positive` and `shares` must keep to their range."""
    for name, text in given.items():
        require_choice("parameter", name, defaults)
        low, high = bounds(parse(text))
        if name in positive and low < 0:
            raise InputError(f"{name} cannot be negative, but {text} can. Use a prior such as HalfNormal(1).")
        if name in shares and (low < 0 or high > 1):
            raise InputError(f"{name} lies between 0 and 1, but {text} does not. Use a prior such as Beta(2, 5).")
    return {**defaults, **given}
