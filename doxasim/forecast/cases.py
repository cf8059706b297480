"""The *cases* of a fit: each combination of the conditions that change its law. Draws take them in turn."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.calibrate.condition_effects import MOST_LAWS
from doxasim.calibrate.fit import Fit
from doxasim.errors import InputError, require_choice
from doxasim.notices import Notice
from doxasim.records import conditions

# An experimenter varies these on purpose, so a result lists each value even where all share one law.
_LISTED = ("wording",)
# A condition's name cannot hold a slash.
_LAW = "/law"


class Case(NamedTuple):
    conditions: dict[str, str]
    fit: Fit
    """The law under these conditions."""


def listed_keys(fit: Fit) -> list[str]:
    """The conditions that tell this fit's cases apart."""
    keys = [*fit.split_by, *fit.law.modelled, *(("topic", "framing") if fit.protocol.has_rounds else ()), *_LISTED]
    return [key for key in dict.fromkeys(keys) if key in fit.conditions and fit.conditions[key].nunique() > 1]


def select(fit: Fit, given: Mapping[str, Any], seed: int) -> list[Case]:
    """The cases of the fitted units that have the `given` conditions. A topic is taken as it is plainly stated."""
    for key in given:
        if conditions.sets_society(key):
            raise InputError(f"--given is for what changes the law, and {key} describes a society. Use its own option.")
        require_choice("condition", key, fit.conditions.columns)
        if key in _untested(fit):
            raise InputError(f"This fit pooled all values of {key} untested. Calibrate it again to use --given {key}.")
    stated = _units(fit)
    stated = stated[conditions.matching(stated, given)]
    if fit.protocol.has_rounds and "framing" not in given:
        plain = stated["framing"] == "plain"
        stated = stated[plain | ~plain.groupby(stated["topic"]).transform("any")]
    cases = _cases(fit, stated)
    if len(cases) > MOST_LAWS:
        # There may be fewer draws than cases, and they should then be a fair sample.
        cases = [cases[index] for index in np.random.default_rng(seed).permutation(len(cases))]
    return cases


def laws_for(fit: Fit, wanted: Mapping[str, str]) -> list[Fit]:
    """The laws that may hold under these conditions. A value that the fit never saw narrows nothing."""
    stated = _units(fit)
    for key in listed_keys(fit):
        if key in wanted and (same := stated[key] == wanted[key]).any():
            stated = stated[same]
    return [(fit.parts or [fit])[number] for number in stated[_LAW].unique()]


def _units(fit: Fit) -> pd.DataFrame:
    """The conditions of each unit that has a law, and the number of that law."""
    tables = [part.conditions.assign(**{_LAW: number}) for number, part in enumerate(fit.parts or [fit])]
    return pd.concat(tables, ignore_index=True).fillna(conditions.UNSTATED)


def _cases(fit: Fit, stated: pd.DataFrame) -> list[Case]:
    rows = stated[[*listed_keys(fit), _LAW]].drop_duplicates().to_dict("records")
    return [Case(row, (fit.parts or [fit])[row.pop(_LAW)]) for row in rows]


def _untested(fit: Fit) -> list[str]:
    """The conditions that a fit of format 1 or 2 averaged over."""
    if "condition_p_values" in fit.tree.attrs:
        return []
    stated = fit.conditions.drop(columns=listed_keys(fit))
    by_case = stated.groupby([fit.conditions[key] for key in listed_keys(fit)] or np.zeros(len(stated)))
    return [key for key in stated if (by_case[key].nunique() > 1).any()]


def notices(fit: Fit, cases: int, draws: int) -> list[Notice]:
    found = []
    if untested := _untested(fit):
        text = f"This fit pooled all values of {', '.join(untested)} untested. Calibrate it again to keep them apart."
        found.append(Notice("pooled-conditions", text))
    if draws < cases:
        text = f"The fit has {cases:,} combinations of conditions, and {draws:,} draws take only so many of them."
        found.append(Notice("unused-cases", text))
    return found


def interleaved(parts: Sequence[xr.Dataset], cases: Sequence[Mapping[str, str]]) -> xr.Dataset:
    """Join the draws of each case. A condition that differs between them becomes a coordinate along `draw`."""
    if len(parts) == 1:
        return parts[0]
    stated = pd.DataFrame(list(cases))
    stated = stated.loc[:, stated.nunique() > 1]
    numbered = [
        part.assign_coords(draw=turn + len(parts) * np.arange(part.sizes["draw"])) for turn, part in enumerate(parts)
    ]
    joined = xr.concat(numbered, "draw", data_vars="minimal", coords="minimal", compat="override", join="exact")
    joined = joined.sortby("draw")
    turn = joined["draw"].values % len(parts)
    return joined.assign_coords({_coordinate(key): ("draw", stated[key].to_numpy(str)[turn]) for key in stated})


def _coordinate(key: str) -> str:
    """A user's condition may be called as a part of a forecast is."""
    taken = key in ("draw", "agent", "group", "outcome", "share", "threshold", "difference", "tally", "opinions")
    return f"condition_{key}" if taken else key


def along_draws(result: xr.Dataset) -> dict[str, np.ndarray]:
    """Each draw's value of the conditions that differ between the draws of a forecast or a tipping point."""
    coords = {str(name): coord.values for name, coord in result.coords.items() if coord.dims == ("draw",)}
    return {name: values for name, values in coords.items() if values.dtype.kind in "OUT" and len(set(values)) > 1}
