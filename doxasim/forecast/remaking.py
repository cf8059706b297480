"""Stored forecasts and cells of sweeps, ready to be run again with some of their options changed."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from doxasim.errors import InputError, require_choice
from doxasim.forecast import record
from doxasim.forecast.accuracy import Deliberations
from doxasim.forecast.options import Options
from doxasim.forecast.simulation import Forecast
from doxasim.laws import table
from doxasim.records import conditions, files
from doxasim.scales.scale import ANSWERS

# A remade forecast keeps nothing but its outcomes.
_LEAN = {"history": False, "tally": False, "keep_graph": False, "checkpoint": None}


def options_of(result: xr.Dataset, inputs: Mapping[str, Any], call: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return the options of `simulate` that gave a forecast or a tipping point, with its fit opened."""
    if call := call or files.get(result, "call"):
        call["options"]["validation"] = []
    command, options = record.restore_call(result, inputs, call)
    if command == "tipping":
        options |= {"committed": 0, "draws": result.sizes["draw"]}
    return options | _LEAN | {"fit": table.open_fit(options["fit"])}


def options_of_cell(sweep: xr.Dataset, inputs: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of the one cell of a sweep that has the chosen value on each axis."""
    if (calls := files.get(sweep, "calls")) is None:
        raise InputError("This sweep does not record its options. Run `doxasim sweep` on its study again.")
    axes, places = files.get(sweep, "settings"), {}
    for axis in chosen:
        require_choice("axis", axis, axes)
    for axis in axes:
        values = pd.DataFrame({axis: sweep[axis].values})
        matches = conditions.matching(values, {axis: chosen[axis]} if axis in chosen else {})
        if matches.sum() != 1:
            listed = ", ".join(map(conditions.show, values[axis]))
            raise InputError(f"Say which {axis} is meant, with --where {axis}=VALUE. The sweep has {listed}.")
        places[axis] = int(matches.argmax())
    of_cell = {axis: axes[axis][place] for axis, place in places.items() if axis != "fit"}
    return options_of(sweep, inputs, calls[places.get("fit", 0)]) | of_cell | {"draws": int(sweep["draws"][places])}


def forecast(options: Mapping[str, Any]) -> Any:
    """Check these options, and return the forecast that they ask for."""
    fit = options["fit"]
    return (Deliberations if fit.scale == ANSWERS else Forecast).from_options(fit, Options.from_table(options))
