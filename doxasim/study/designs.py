"""A sweep of the designs of a group that deliberates. Each number of rounds counts as a design of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from doxasim import progress
from doxasim.forecast import scope
from doxasim.forecast.accuracy import Deliberations
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.scales.scale import RIGHT_OR_WRONG


def run(
    axes: Mapping[str, list[Any]], cells: Sequence[Mapping[str, Any]], forecasts: Sequence[Deliberations]
) -> xr.Dataset:
    """Forecast each cell, and list its designs: those with the rounds on the axis `sweeps`, or else with any."""
    parts, rows, notices = [], [], list[Notice]()
    for cell, forecast in progress.each("Forecasting the designs", list(zip(cells, forecasts, strict=True))):
        with progress.hidden():
            result = forecast.run(baseline=False)
        rounds = [cell["sweeps"]] if "sweeps" in cell else result["sweep"].values.tolist()
        parts.append(result[["vote_accuracy", "agent_accuracy", "calls"]].sel(sweep=rounds).drop_vars("sweep"))
        outside = any(notice.code in scope.CODES for notice in files.notices_of(result))
        rows += [{**cell, "agents": forecast.scenario.agents, "sweeps": x, "extrapolated": outside} for x in rounds]
        notices += [notice for notice in files.notices_of(result) if notice.code != "extrapolation"]
    table = pd.DataFrame(rows)
    joined = (
        xr.concat(parts, "sweep")
        .rename(sweep="design")
        .assign({key: ("design", x.tolist()) for key, x in table.items()})
    )
    if extrapolated := int(table["extrapolated"].sum()):
        text = f"{extrapolated:,} of {len(table):,} designs are extrapolations: no validation covers their conditions."
        notices.append(Notice("extrapolation", text))
    kept = {key: result.attrs[key] for key in ("questions", "distinct_laws", "trust", "fit_identity")}
    joined = joined.drop_attrs().assign_coords(design=range(len(table))).assign_attrs(kept)
    return files.stamp(
        joined, "designs", seed=result.attrs["seed"], settings=axes, notices=notices, scale=RIGHT_OR_WRONG
    )
