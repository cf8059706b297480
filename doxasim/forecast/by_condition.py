"""How far a forecast rests on each condition that differs between its draws, such as a temperature or a wording."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.forecast import outcomes
from doxasim.forecast.bands import Band
from doxasim.records import files

_MOST_NAMED = 6


class Finding(NamedTuple):
    """How much one condition matters to a forecast."""

    key: str
    """The condition."""
    measure: str
    share: float
    """The part of the measure's variance over draws that lies between the condition's values, or NaN if each
    value has only one draw."""
    table: pd.DataFrame
    """For each value: the measure's mean, its band with that band's level, and each conclusion."""
    differing: dict[str, list[str]]
    """Each conclusion of the whole forecast, with the values under which it does not hold."""

    def in_words(self) -> str:
        if np.isnan(self.share):
            return f"Each {self.key} has one draw, which cannot tell how much it matters. Ask for more --draws."
        text = f"The values of {self.key} account for {self.share:.0%} of the variance of {self.measure}."
        for conclusion, values in self.differing.items():
            if not values:
                text += f" With each {self.key}, {conclusion}."
            else:
                few = len(values) <= _MOST_NAMED
                where = f"where {self.key} is {', '.join(values)}" if few else f"for {len(values)} of the values"
                text += f" Taking all values together, {conclusion}. That does not hold {where}."
        return text


def findings(result: xr.Dataset) -> list[Finding]:
    """Return a finding for each condition that differs between the draws of a forecast or a tipping point."""
    if "threshold" not in result and "outcome" not in result:
        return []
    labels = {str(key): one.values for key, one in result.coords.items() if one.dims == ("draw",)}
    return [_finding(result, key, own) for key, own in labels.items() if own.dtype.kind in "OUT" and len(set(own)) > 1]


def _finding(result: xr.Dataset, key: str, of_draws: np.ndarray) -> Finding:
    """Summarise the draws under each value of one condition, and compare their conclusions with the whole."""
    (measure, values), whole = main_measure(result), conclusions(result)
    rows, differing = {}, {conclusion: list[str]() for conclusion in whole.values()}
    for value in dict.fromkeys(of_draws.tolist()):
        own = of_draws == value
        band, concluded = Band.from_run(result.isel(draw=own)), conclusions(result.isel(draw=own))
        low, high = band.bounds(values[own])
        rows[value] = {"mean": values[own].mean(), "low": low, "high": high, "level": band.level} | concluded
        for name, conclusion in whole.items():
            if concluded[name] != conclusion:
                differing[conclusion].append(value)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(key)
    return Finding(key, measure, _share_between(pd.Series(values), of_draws), table, differing)


def main_measure(result: xr.Dataset) -> tuple[str, np.ndarray]:
    """Return the name of the result's main quantity, and its value in each draw."""
    if "threshold" in result:
        return "the threshold", result["threshold"].fillna(1).values
    final = result.isel(sweep=-1)
    if "mean_opinion" in result:
        return "the final mean opinion", final["mean_opinion"].values
    leading = int(final["shares"].mean("draw").values.argmax())
    return f"the final share of “{files.scale_of(result).names[leading]}”", final["shares"].values[:, leading]


def conclusions(result: xr.Dataset) -> dict[str, str]:
    """Put into words what a reader would conclude from these draws, under a key for each question."""
    if "threshold" in result:
        minority = result["threshold"].fillna(1).median() < 0.5
        return {"tipping": f"a committed minority {'can' if minority else 'cannot'} flip the society"}
    leading = int(result["shares"].isel(sweep=-1).mean("draw").values.argmax())
    concluded = {
        "leader": f"“{files.scale_of(result).names[leading]}” ends as the most common opinion",
        "outcome": f"{outcomes.OUTCOMES[np.bincount(result['outcome']).argmax()]} is the likeliest outcome",
    }
    if "flipped" in result:
        concluded["flip"] = f"the committed agents mostly {'win' if result['flipped'].mean() > 0.5 else 'lose'}"
    elif "difference" in result and "mean_opinion" in result:
        low, high = Band.from_run(result).bounds(result["difference"].isel(sweep=-1))
        effect = "raises" if low > 0 else "lowers" if high < 0 else "may raise or lower"
        concluded["what-if"] = f"the what-if {effect} the mean opinion"
    return concluded


def _share_between(values: pd.Series, groups: np.ndarray) -> float:
    """Return the share of the variance that lies between groups, less what chance would give in so few draws."""
    within = values - values.groupby(groups).transform("mean")
    spare = len(values) - len(set(groups))
    if spare < 1 or not values.var():
        return 0.0 if spare else np.nan
    return float(max(0, 1 - (within**2).sum() / spare / values.var()))
