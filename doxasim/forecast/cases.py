"""The *cases* of a fit: each combination of the conditions that change its law. Draws take them in turn."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.calibrate.condition_effects import MOST_LAWS
from doxasim.calibrate.fit import Fit
from doxasim.errors import InputError, require_choice
from doxasim.laws.discussions import starts
from doxasim.notices import Notice
from doxasim.records import conditions

# An experimenter varies these on purpose, so a result lists each value even where all share one law.
_LISTED = ("wording",)
# A condition's name cannot hold a slash.
_LAW = "/law"


class Case(NamedTuple):
    """One combination of conditions, with the laws that hold under it."""

    conditions: dict[str, str]
    """Those that tell the cases apart."""
    fits: list[Fit]
    """The main law, and then those that share the population with it."""
    stated: dict[str, str]
    """Those that were asked for, and that the law may read."""


def plan(fits: Sequence[Fit], given: Mapping[str, Any], seed: int) -> list[Case]:
    """List the cases of the fitted units that have the `given` conditions.

    A fit that shares the population takes the main fit's conditions where it has them, and else each of its laws.
    """
    (main, *others), known = fits, dict(given)
    new = {key: conditions.show(known.pop(key)) for key in given if _lies_between(main, key, given[key])}
    new |= {"topic": known.pop("topic")} if "topic" in known and _is_new_topic(main, given) else {}
    stated = _units_with(main, known).assign(**new)
    keys = list(dict.fromkeys([*listed_keys(main), *new]))
    rows = stated.drop_duplicates([*keys, _LAW]).to_dict("records")
    if len(rows) > MOST_LAWS:
        # There may be fewer draws than cases, and they should then be a fair sample.
        rows = [rows[index] for index in np.random.default_rng(seed).permutation(len(rows))]
    cases = []
    for row in rows:
        wanted = {key: conditions.show(value) for key, value in given.items()}
        wanted |= {key: row[key] for key in (*keys, *main.law.modelled) if key in row}
        laws = product([(main.parts or [main])[row[_LAW]]], *(laws_for(other, wanted) for other in others))
        cases += [Case({key: row[key] for key in keys}, list(together), wanted) for together in laws]
    return cases


def listed_keys(fit: Fit) -> list[str]:
    """Return the conditions that tell this fit's cases apart."""
    keys = dict.fromkeys([*fit.split_by, *fit.law.modelled, *_subject_keys(fit), *_LISTED])
    return [key for key in keys if key in fit.conditions and fit.conditions[key].nunique() > 1]


def laws_for(fit: Fit, wanted: Mapping[str, str]) -> list[Fit]:
    """Return the laws that may hold under these conditions. A value that the fit never saw narrows nothing."""
    stated = _units(fit)
    for key in listed_keys(fit):
        if key in wanted and (same := stated[key] == wanted[key]).any():
            stated = stated[same]
    return [(fit.parts or [fit])[number] for number in stated[_LAW].unique()]


def _subject_keys(fit: Fit) -> tuple[str, ...]:
    """Return the conditions on which a discussion's first opinions depend, whatever the law is."""
    return starts.Subject._fields if fit.protocol.memory.lasts_rounds else ()


def _is_new_topic(fit: Fit, given: Mapping[str, Any]) -> bool:
    """Say whether the fit never saw the given topic, and its law can forecast a new one."""
    topic = given.get("topic")
    if not isinstance(topic, str) or ("topic" in fit.conditions and (fit.conditions["topic"] == topic).any()):
        return False
    if _subject_keys(fit):
        starts.require_seen(fit.constants, starts.Subject(topic, given.get("framing", "plain")))
    if "topic" not in fit.conditions and not fit.law.topics(fit):
        raise InputError("The data of this fit name no topics. Leave --topic out.")
    return bool(fit.law.topics(fit))


def _lies_between(fit: Fit, key: str, value: Any) -> bool:
    """Say whether the law reads this condition as a number, and the value is new but within the fitted ones."""
    if key not in fit.law.modelled or key not in fit.conditions or conditions.is_name(key):
        return False
    numbers = pd.to_numeric(pd.Series([conditions.show(value), *fit.conditions[key]]), errors="coerce").to_numpy()
    return bool(numbers[1:].min() < numbers[0] < numbers[1:].max() and numbers[0] not in numbers[1:])


def _units_with(fit: Fit, given: Mapping[str, Any]) -> pd.DataFrame:
    """Return the rows of `_units` with these conditions. For discussions, the plain framing is the default."""
    for key in given:
        if conditions.sets_society(key):
            raise InputError(f"--given is for what changes the law, and {key} describes a society. Use its own option.")
        require_choice("condition", key, fit.conditions.columns)
        if key in _untested(fit):
            raise InputError(f"This fit pooled all values of {key} untested. Calibrate it again to use --given {key}.")
    stated = _units(fit)
    stated = stated[conditions.matching(stated, given)]
    if not _subject_keys(fit) or "framing" in given:
        return stated
    plain = stated["framing"] == "plain"
    return stated[plain | ~plain.groupby(stated["topic"]).transform("any")]


def _units(fit: Fit) -> pd.DataFrame:
    """Return the conditions of each unit that has a law, and the number of that law."""
    tables = [part.conditions.assign(**{_LAW: number}) for number, part in enumerate(fit.parts or [fit])]
    return pd.concat(tables, ignore_index=True).fillna(conditions.UNSTATED)


def _untested(fit: Fit) -> list[str]:
    """Return the conditions that a fit averaged over without testing whether they matter."""
    if "condition_p_values" in fit.tree.attrs:
        return []
    stated = fit.conditions.drop(columns=listed_keys(fit))
    by_case = stated.groupby([fit.conditions[key] for key in listed_keys(fit)] or np.zeros(len(stated)))
    return [key for key in stated if (by_case[key].nunique() > 1).any()]


def notices(fit: Fit, cases: int, draws: int) -> list[Notice]:
    """Warn of conditions that the fit pooled, and of cases that no draw takes."""
    found = []
    if untested := _untested(fit):
        text = f"This fit pooled all values of {', '.join(untested)} untested. Calibrate it again to keep them apart."
        found.append(Notice("pooled-conditions", text))
    if draws < cases:
        text = f"The fit has {cases:,} combinations of conditions, and {draws:,} draws take only so many of them."
        found.append(Notice("unused-cases", text))
    return found


def interleaved(parts: Sequence[xr.Dataset], cases: Sequence[Case]) -> xr.Dataset:
    """Join the draws of each case, unless one part has all. A condition that differs becomes a coordinate of draws."""
    if len(cases) == 1:
        return parts[0]
    stated = pd.DataFrame([case.conditions for case in cases])
    stated = stated.loc[:, stated.nunique() > 1]
    numbered = [
        part.assign_coords(draw=turn + len(parts) * np.arange(part.sizes["draw"])) for turn, part in enumerate(parts)
    ]
    joined = xr.concat(numbered, "draw", data_vars="minimal", coords="minimal", compat="override", join="exact")
    joined = joined.sortby("draw")
    turn = joined["draw"].values % len(cases)
    return joined.assign_coords({_coordinate(key): ("draw", stated[key].to_numpy(str)[turn]) for key in stated})


def _coordinate(key: str) -> str:
    """Return a condition's coordinate name, with the prefix `condition_` if a forecast already uses that name."""
    taken = key in ("draw", "agent", "group", "outcome", "share", "threshold", "difference", "tally", "opinions")
    return f"condition_{key}" if taken else key
