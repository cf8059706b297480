"""Chooses the units, whole runs or whole discussions, that are held out."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice
from doxasim.records import conditions
from doxasim.records.dyads import LEVEL_KEYS

Mask = NDArray[np.bool_]
_START = ("start", "minority", "reverse", *LEVEL_KEYS)


def held_out(units: pd.DataFrame, fraction: float | None, where: conditions.Filters, seed: int) -> Mask:
    """Mark a share of the units, or those whose conditions meet some filters. `units` has a row for each."""
    if fraction is not None and where:
        raise InputError("Give --holdout or --holdout-where, not both.")
    if fraction is None and not where:
        return np.zeros(len(units), dtype=bool)
    mask = conditions.matching(units, where) if fraction is None else _last_repeats(units, fraction, seed)
    if mask.all():
        hint = " For one long run, give --holdout-after SWEEP." if len(units) == 1 else ""
        raise InputError(f"The holdout takes all {len(units)} units and leaves nothing to fit.{hint}")
    return mask


def _last_repeats(units: pd.DataFrame, fraction: float, seed: int) -> Mask:
    """Mark the last repeats of every condition, or a seeded choice where no condition is repeated."""
    if not 0 < fraction < 1:
        raise InputError(f"--holdout must lie between 0 and 1, not {fraction}.")
    if "repeat" in units:
        repeat = pd.to_numeric(units["repeat"], errors="coerce").reset_index(drop=True)
        by_condition = repeat.groupby(_labels(units, units.columns.drop("repeat")))
        repeats = by_condition.transform("nunique")
        if (repeats > 1).any():
            wanted = np.minimum(np.maximum(np.round(fraction * repeats), 1), repeats - 1)
            return (by_condition.rank(method="dense", ascending=False) <= wanted).to_numpy()
    return np.random.default_rng(seed).permutation(len(units)) < max(1, round(fraction * len(units)))


def folds(units: pd.DataFrame, by: str) -> dict[str, Mask]:
    """Return the groups that cross-validation leaves out in turn."""
    require_choice("grouping", by, dict.fromkeys(["run", "start", *units.columns]))
    keys = [key for key in _START if key in units] if by == "start" else [by]
    labels = units.index.to_numpy() if by == "run" else _labels(units, keys)
    groups = {label: labels == label for label in pd.unique(labels)}
    if len(groups) < 2:
        raise InputError(f"The data have only one {by}, so nothing can be left out by it.")
    return groups


def fifths(units: pd.DataFrame, seed: int) -> dict[str, Mask]:
    """Return five folds, for units too many to leave out singly: by repeat, or seeded where there are no repeats."""
    repeated = "repeat" in units and units["repeat"].nunique() > 1
    number = pd.factorize(units["repeat"])[0] if repeated else np.random.default_rng(seed).permutation(len(units))
    return {f"fold {fold + 1}": number % 5 == fold for fold in np.unique(number % 5)}


def _labels(units: pd.DataFrame, keys: list[str] | pd.Index) -> NDArray:
    return np.array([conditions.describe(row) for row in units[keys].to_dict("records")] or [""] * len(units))
