"""Wording as a part of a forecast's uncertainty. The draws take the wordings of a fit in turn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.forecast import outcomes
from doxasim.records import files


class Finding(NamedTuple):
    measure: str
    share: float
    """Of the measure's variance over draws, the part that lies between the wordings."""
    table: pd.DataFrame
    """For each wording: the measure's mean and band, and each conclusion."""
    differing: dict[str, list[str]]
    """Each conclusion of the whole forecast, with the wordings under which it does not hold."""

    def in_words(self) -> str:
        text = f"The {len(self.table)} wordings make {self.share:.0%} of the variance of {self.measure}."
        for conclusion, wordings in self.differing.items():
            under = f"does not hold under {', '.join(wordings)}" if wordings else "holds under each"
            text += f" That {conclusion} {under}."
        return text


def interleaved(parts: Sequence[xr.Dataset], names: Sequence[str]) -> xr.Dataset:
    """From the draws of each wording to all draws."""
    turns = len(names)
    numbered = [
        part.assign_coords(draw=turn + turns * np.arange(part.sizes["draw"])).assign_coords(
            wording=("draw", [name] * part.sizes["draw"])
        )
        for turn, (part, name) in enumerate(zip(parts, names, strict=True))
    ]
    joined = xr.concat(numbered, "draw", data_vars="minimal", coords="minimal", compat="override", join="exact")
    return joined.sortby("draw")


def finding(result: xr.Dataset) -> Finding | None:
    """Of a forecast or a tipping point. It is None unless that has several wordings."""
    if "wording" not in result.coords or len(set(result["wording"].values)) < 2:
        return None
    measure, values = _measure(result)
    wording, whole = result["wording"].values, _conclusions(result)
    rows, differing = {}, {conclusion: list[str]() for conclusion in whole.values()}
    for name in dict.fromkeys(wording.tolist()):
        own, concluded = values[wording == name], _conclusions(result.isel(draw=wording == name))
        low, high = np.quantile(own, outcomes.BAND)
        rows[name] = {"mean": own.mean(), "5%": low, "95%": high} | concluded
        for key, conclusion in whole.items():
            if concluded[key] != conclusion:
                differing[conclusion].append(name)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("wording")
    return Finding(measure, _share_between(pd.Series(values), wording), table, differing)


def _measure(result: xr.Dataset) -> tuple[str, np.ndarray]:
    if "threshold" in result:
        return "the threshold", result["threshold"].fillna(1).values
    final = result.isel(sweep=-1)
    if "mean_opinion" in result:
        return "the final mean opinion", final["mean_opinion"].values
    leading = int(final["shares"].mean("draw").values.argmax())
    return f"the final share of “{files.scale_of(result).names[leading]}”", final["shares"].values[:, leading]


def _conclusions(result: xr.Dataset) -> dict[str, str]:
    if "threshold" in result:
        minority = result["threshold"].fillna(1).median() < 0.5
        return {"tipping": f"a committed minority {'can' if minority else 'cannot'} flip the society"}
    leading = int(result["shares"].isel(sweep=-1).mean("draw").values.argmax())
    concluded = {
        "leader": f"“{files.scale_of(result).names[leading]}” ends most common",
        "outcome": f"{outcomes.OUTCOMES[np.bincount(result['outcome']).argmax()]} is the likeliest outcome",
    }
    if "flipped" in result:
        concluded["flip"] = f"the committed agents mostly {'win' if result['flipped'].mean() > 0.5 else 'lose'}"
    elif "difference" in result and "mean_opinion" in result:
        low, high = result["difference"].isel(sweep=-1).quantile(outcomes.BAND).values
        effect = "raises" if low > 0 else "lowers" if high < 0 else "may raise or lower"
        concluded["what-if"] = f"the what-if {effect} the mean opinion"
    return concluded


def _share_between(values: pd.Series, wording: np.ndarray) -> float:
    """Less what the chance of so few draws would give."""
    within = values - values.groupby(wording).transform("mean")
    spare = len(values) - len(set(wording))
    if spare < 1 or not values.var():
        return 0.0
    return float(max(0, 1 - (within**2).sum() / spare / values.var()))
