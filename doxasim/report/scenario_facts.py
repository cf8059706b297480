"""A forecast's scenario in a few words: who meets whom, and what they believe at the start."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from doxasim.netgen import groups
from doxasim.records import files, tidy
from doxasim.scales.scale import Scale
from doxasim.society.scenario import without_absent

_SETTINGS = ("network", "links", "homophily", "rewiring", "reads")
_MOST_GROUPS = 8
_MOST_OPINIONS = 4
_MOST_AT_THE_START = 7


def from_forecast(run: xr.Dataset) -> dict[str, str]:
    """List the network, the groups and the start of a forecast or a tipping point, each under its heading."""
    scenario, scale = without_absent(files.get(run, "scenario")), files.scale_of(run)
    facts = {key.capitalize(): str(scenario[key]) for key in _SETTINGS if key in scenario}
    if "minority" in scenario and not scenario.keys() & {"groups", "reverse"}:
        facts["Minority"] = f"{100 * scenario['minority']:.3g}%"
    if "groups" in scenario:
        sizes = [f"{label} {share:.0%}" for label, share in scenario["groups"].items()]
        facts["Groups"] = _listed(sizes, _MOST_GROUPS)
    if "blank" in scenario:
        facts["Start"] = "no agent has a past"
    elif "group_start" in scenario:
        starts = [f"{label}: {_held(scale, shares)}" for label, shares in scenario["group_start"].items()]
        facts["Start"] = _listed(starts, _MOST_GROUPS, separator="; ")
    elif "start_shares" not in scenario:
        labels = tidy.group_labels(run) if "group" in run.dims else groups.TWO_GROUPS
        facts["Start"] = _two_camps(scenario, scale, labels)
    else:
        facts["Start shares"] = _held(scale, scenario["start_shares"], _MOST_AT_THE_START)
    if committed := scenario.get("committed"):
        where = "hubs" if committed["placement"] == "hubs" else "agents at random"
        facts["Then committed"] = f"{committed['agents']:,} {where}, to {committed['opinion']}"
    return facts


def _two_camps(scenario: Mapping[str, Any], scale: Scale, group_labels: tuple[str, ...]) -> str:
    bottom, top = scale.labels[0], scale.labels[-1]
    opinions = (bottom, top) if scenario["reverse"] else (top, bottom)
    shares = 1 - scenario["minority"], scenario["minority"]
    camps = [f"{share:.0%} at {opinion}" for share, opinion in zip(shares, opinions, strict=True)]
    if all(shares):
        camps = [f"{camp} ({label})" for camp, label in zip(camps, group_labels, strict=True)]
    return ", ".join(camps)


def _held(scale: Scale, shares: Sequence[float], most: int = _MOST_OPINIONS) -> str:
    """List the opinions that anybody holds, the most common first."""
    ranked = np.argsort(np.negative(shares), kind="stable")
    held = [f"{shares[index]:.0%} at {scale.labels[index]}" for index in ranked if shares[index] > 0]
    return _listed(held, most)


def _listed(items: Sequence[str], most: int, separator: str = ", ") -> str:
    if len(items) > most:
        items = [*items[:most], f"and {len(items) - most:,} more"]
    return separator.join(items)
