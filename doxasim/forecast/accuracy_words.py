"""What a forecast of accuracy, or a sweep of designs, says. This needs none of the code that made it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from doxasim.forecast.bands import Band
from doxasim.records import files

REACH = 0.01
"""A design is within reach of the best if it is expected to lose no more accuracy than this."""


def band_of(result: xr.Dataset) -> Band:
    return Band(min(result.sizes["draw"], result.attrs["distinct_laws"]))


def in_words(result: xr.Dataset) -> str:
    """Say how often the vote and single agents are right at the end, and what that costs."""
    band, first, final = band_of(result), result.isel(sweep=0), result.isel(sweep=-1)
    agents, rounds = files.get(result, "scenario")["agents"], result.sizes["sweep"] - 1
    text = (
        f"After {rounds:,} rounds, the vote of {agents:,} agents is right on "
        f"{band.around(final['vote_accuracy'], '.1%')} of {result.attrs['questions']:,} questions, against "
        f"{first['vote_accuracy'].mean():.1%} before any discussion. "
        f"A single agent goes from {first['agent_accuracy'].mean():.1%} to "
        f"{band.around(final['agent_accuracy'], '.1%')}. "
        f"The group is talked out of {final['talked_out'].mean():.1%} of its right first votes, and mends "
        f"{final['talked_into'].mean():.1%} of its wrong ones. A question costs {final['calls'].item():,} calls."
    )
    if "difference" in result:
        committed = files.get(result, "scenario")["committed"]
        text += (
            f" Committing {committed['agents']:,} of them to the {committed['opinion']} answer changes the "
            f"vote's accuracy by {band.around(final['difference'], '+.1%')}."
        )
    return text


def designs(result: xr.Dataset) -> pd.DataFrame:
    """Tabulate the designs of a sweep from the cheapest, with how far each is behind the best on the same questions."""
    accuracy, band = result["vote_accuracy"], band_of(result)
    table = result.drop_dims("draw").to_dataframe().assign(accuracy=accuracy.mean("draw").values)
    table["low"], table["high"] = band.bounds(accuracy)
    table["behind"] = table["accuracy"].max() - table["accuracy"]
    return table.sort_values(["calls", "behind"], kind="stable")


def best_and_cheapest(result: xr.Dataset) -> tuple[pd.Series, pd.Series]:
    """Return the rows of the most accurate design, and of the cheapest within reach of it."""
    table = designs(result)
    return table.iloc[table["behind"].argmin()], table[table["behind"] <= REACH].iloc[0]


def named(design: Mapping[str, Any], axes: list[str]) -> str:
    """Name a design by its agents and rounds, and by its values of the sweep's other axes."""
    others = "".join(f", {key} {design[key]}" for key in axes if key not in ("agents", "sweeps"))
    return f"{design['agents']:,.0f} agents and {design['sweeps']:,.0f} rounds of discussion{others}"


def designs_in_words(result: xr.Dataset) -> str:
    """Name the best design, and the cheapest within reach of it."""
    (best, cheapest), axes, band = best_and_cheapest(result), list(files.get(result, "settings")), band_of(result)

    def told(design: pd.Series) -> str:
        figures = f"{design['accuracy']:.1%} ({band.name}: {design['low']:.1%} to {design['high']:.1%})"
        return f"{named(design, axes)}: {figures}, for {design['calls']:,.0f} calls a question"

    text = f"The most accurate of {result.sizes['design']:,} designs has {told(best)}."
    if cheapest.name == best.name:
        return f"{text} No cheaper one comes within {100 * REACH:g} percentage point of it."
    return f"{text} The cheapest within {100 * REACH:g} percentage point of it has {told(cheapest)}."
