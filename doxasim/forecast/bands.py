"""Bands of draws, as prediction intervals: a 90% band holds one further draw nine times in ten.

A further draw is equally likely to fall into each of the n + 1 gaps that n sorted draws leave. The bounds are
therefore the order statistics at 0.05 (n + 1) and 0.95 (n + 1). That takes 19 draws. With fewer, the band is their
range, which holds a further draw with probability (n - 1) / (n + 1), and it is named after that level.
"""

import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

LEVEL = 0.9
LEAST_DRAWS = 19
"""The fewest distinct draws that give a 90% band."""
BOUNDS = [0.05, 0.95]
"""The labels of the dimension `bound` in stored results: the quantiles that the two bounds aim for."""


class Band(NamedTuple):
    """A prediction interval from `distinct` independent draws: at 90%, or lower if there are fewer than 19."""

    distinct: int

    @classmethod
    def from_run(cls, run: xr.Dataset) -> Self:
        """Return the band of a forecast or a tipping point, or of a selection of its draws.

        Where a fit has fewer posterior draws than the run has draws, the draws take them in turn. Draws that share a
        law are near copies in a large society and nearly independent in a small one, so they are counted by their
        effective sample size, which lies between the number of laws and the number of draws.
        """
        ends = run["threshold"].fillna(1) if "threshold" in run else run["shares"]
        return cls.from_ends(ends.isel(sweep=-1, missing_dims="ignore").values, _law_of_each_draw(run))

    @classmethod
    def from_ends(cls, ends: NDArray, laws: NDArray) -> Self:
        """Return the band for the effective sample size of draws with these final values and law indices."""
        if laws.max() + 1 == len(laws):
            return cls(len(laws))
        return cls(_effective_number(ends.reshape(len(laws), -1), laws))

    @property
    def level(self) -> float:
        """The probability that the band holds a further draw."""
        return min(LEVEL, (self.distinct - 1) / (self.distinct + 1))

    @property
    def name(self) -> str:
        """The band's name in text and legends, such as "90% band", or "88% band" for 16 draws."""
        return f"{self.level:.0%} band"

    def bounds(self, values: ArrayLike) -> NDArray:
        """Return the low and the high bound, along a new first axis. The first axis of `values` is the draw.

        A draw with NaN is left out. Infinity may stand for "never", and a bound that touches it is infinite too.
        """
        ranked = np.sort(np.asarray(values, dtype=float), axis=0)
        known = np.maximum((~np.isnan(ranked)).sum(axis=0), 1)
        rank = max(1.0, (1 - LEVEL) / 2 * (self.distinct + 1))
        # Each distinct draw stands for `known / distinct` of the values, and its place is in the middle of those.
        inward = np.round((rank - 0.5) * known / self.distinct - 0.5, 9).clip(0, (known - 1) / 2)
        places = np.stack([inward, known - 1 - inward])
        below, above = (np.take_along_axis(ranked, step(places).astype(int), axis=0) for step in (np.floor, np.ceil))
        with np.errstate(invalid="ignore"):
            return np.where(below == above, below, below + places % 1 * (above - below))

    def labelled(self, values: xr.DataArray) -> xr.DataArray:
        """Return the bounds with the dimension `bound` in place of `draw`."""
        rest = values.isel(draw=0, drop=True)
        return xr.DataArray(self.bounds(values), {"bound": BOUNDS, **rest.coords}, ("bound", *rest.dims))

    def of_chance(self, chance: xr.DataArray) -> xr.DataArray:
        """Return Wilson's 90% confidence interval of the share of draws in which something happened."""
        weight, side = 1.645**2 / self.distinct, xr.DataArray([-1, 1], {"bound": BOUNDS})
        reach = np.sqrt(weight * chance * (1 - chance) + weight**2 / 4)
        return ((side * reach + chance + weight / 2) / (1 + weight)).clip(0, 1)

    def around(self, values: ArrayLike, form: str) -> str:
        """Write the mean of one value for each draw with its band, as in "2.31 (90% band: 0.53 to 5.86)"."""
        mean, (low, high) = np.nanmean(np.asarray(values, dtype=float)), self.bounds(values)
        if self.distinct == 1:
            return f"{mean:{form}} (one draw gives no band)"
        if low < high and f"{low:{form}}" == f"{high:{form}}":
            # One more digit may tell the two bounds apart.
            form = re.sub(r"\d", lambda digits: str(int(digits[0]) + 1), form)
        return f"{mean:{form}} ({self.name}: {low:{form}} to {high:{form}})"


def _law_of_each_draw(run: xr.Dataset) -> NDArray:
    """Number the laws from 0. Draws that differ in a coordinate, such as their wording, have different laws."""
    table = pd.DataFrame({"all": np.zeros(run.sizes["draw"])})
    for name, values in run.coords.items():
        if values.dims == ("draw",) and name != "draw":
            table[f"by {name}"] = values.values
    turn = table.groupby(list(table), dropna=False).cumcount() % run.attrs.get("distinct_laws", len(table))
    return table.assign(turn=turn).groupby([*table, "turn"], dropna=False).ngroup().to_numpy()


def _effective_number(ends: NDArray, laws: NDArray) -> int:
    """Divide the draws by Kish's design effect, from the part of their variance that lies between laws."""
    table, draws, number = pd.DataFrame(ends), len(laws), int(laws.max()) + 1
    within = ((table - table.groupby(laws).transform("mean")) ** 2).to_numpy().sum() / (draws - number)
    total = table.var().sum()
    between = max(0.0, 1 - within / total) if total else 0.0
    return max(number, int(draws / (1 + (draws / number - 1) * between)))
