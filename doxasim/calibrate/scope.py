"""Whether a forecast stays within the sizes and conditions that its fit was validated on."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from doxasim.errors import InputError
from doxasim.records.scale import LEVELS, distance

_NEAR_START = 0.5
_NO_VALIDATION = "No validation of this fit is at hand, so how far to trust the forecast is unknown."
_NO_NETWORK_VALIDATION = (
    "This forecast is an extrapolation: the law was fitted to single discussions, and no validation on "
    "`collect network --protocol dyad` runs is at hand."
)


def of_validation(validation: xr.Dataset) -> list[dict[str, Any]]:
    """The scenario of each held-out run, with its `sweeps`. Single discussions have none."""
    return [json.loads(text) for text in validation["scenario"].values] if "scenario" in validation else []


def validated(fit: xr.DataTree, validations: Sequence[xr.Dataset]) -> list[dict[str, Any]]:
    """From these validations of the fit, and any that it carries."""
    if any(validation.attrs["fit_identity"] != fit.attrs["identity"] for validation in validations):
        raise InputError("That validation is of another fit.")
    carried = [fit["validation"].to_dataset()] if "validation" in fit.children else []
    return [scenario for validation in (*carried, *validations) for scenario in of_validation(validation)]


def notices(scenario: Mapping[str, Any], sweeps: int, validated: Sequence[Mapping[str, Any]]) -> list[str]:
    if not validated:
        return [_NO_VALIDATION if scenario["levels"] == LEVELS else _NO_NETWORK_VALIDATION]
    outside = []
    for key, value in {**scenario, "sweeps": sweeps}.items():
        known = [other[key] for other in validated if key in other]
        if key in ("agents", "links", "minority", "homophily", "sweeps") and known:
            low, high = (0 if key == "sweeps" else min(known)), max(known)
            if not low <= value <= high:
                span = (
                    f"{high:,g}" if low == high else f"up to {high:,g}" if key == "sweeps" else f"{low:,g} to {high:,g}"
                )
                outside.append(f"{key} {value:,} (validated: {span})")
    networks = {other["network"] for other in validated}
    if scenario["network"] not in networks:
        outside.append(f"a {scenario['network']} network (validated: {', '.join(sorted(networks))})")
    if min(distance(_start(scenario), _start(other)) for other in validated) > _NEAR_START:
        outside.append("a start state unlike any that was validated")
    return [f"This forecast is an extrapolation: {'; '.join(outside)}."] if outside else []


def renewed(
    old: Sequence[str], scenario: Mapping[str, Any], sweeps: int, validated: Sequence[Mapping[str, Any]]
) -> list[str]:
    """A run's notices, in the light of validations that it did not know of."""
    kept = [text for text in old if text != _NO_VALIDATION and not text.startswith("This forecast is an extrapolation")]
    return kept + notices(scenario, sweeps, validated)


def _start(scenario: Mapping[str, Any]) -> np.ndarray:
    if "start_shares" in scenario:
        return np.array(scenario["start_shares"])
    shares = np.zeros(scenario["levels"])
    shares[[0, -1]] = scenario["minority"], 1 - scenario["minority"]
    return shares[::-1] if scenario["reverse"] else shares
