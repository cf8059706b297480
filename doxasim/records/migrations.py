"""Brings results of an earlier format version up to the current one. Migrations only add; no value changes."""

import json
from typing import Any

import xarray as xr

from doxasim.records import origins
from doxasim.scales.scale import DEBATE_SCALE, DYAD_SCALE

# Version 1 had no codes. These notices are the ones whose code makes a difference, by how their text begins.
_CODES_OF_VERSION_1 = {
    "No validation of this fit": "no-validation",
    "This forecast is an extrapolation: the law was fitted to single discussions": "no-society-validation",
    "This forecast is an extrapolation": "extrapolation",
    "The model takes its assigned stances": "stances-taken",
    "The model does not reliably take its assigned stances": "stances-not-taken",
}


def to_current(result: Any) -> Any:
    """A shallow copy of a Dataset or a DataTree, in which each node that is a result is migrated."""
    result = result.copy()
    for node in result.subtree if isinstance(result, xr.DataTree) else [result]:
        if node.attrs.get("format_version") == 1:
            node.attrs = node.attrs | _added_in_version_2(node)
            _add_identity(node)
    return result


def _add_identity(node: xr.Dataset | xr.DataTree) -> None:
    """What version 1 called a unit's fingerprint is now its pattern. Its origin follows from the stored settings."""
    data = node.to_dataset() if isinstance(node, xr.DataTree) else node
    # A selection that has lost the units' dimension gets all this when it is used.
    if "fingerprint" not in data or data["fingerprint"].ndim != 1:
        return
    added = origins.derived(data, str(data["fingerprint"].dims[0])).assign(pattern=data["fingerprint"].variable)
    for name in added.data_vars:
        if name not in data.variables:
            node[str(name)] = added[name].variable
    if "prompt" in added.coords and "prompt" not in data.variables:
        node.coords["prompt"] = added["prompt"].variable


def _added_in_version_2(node: xr.Dataset | xr.DataTree) -> dict[str, Any]:
    """Version 2 records the scale, and a code for each notice."""
    codes = [
        next((code for start, code in _CODES_OF_VERSION_1.items() if text.startswith(start)), "other")
        for text in json.loads(node.attrs.get("notices", "[]"))
    ]
    added = {"format_version": 2, "notice_codes": json.dumps(codes)}
    if node.attrs["kind"] not in ("network", "finetune"):
        added["scale"] = (DYAD_SCALE if _of_dyads(node) else DEBATE_SCALE).to_json()
    return added


def _of_dyads(node: xr.Dataset | xr.DataTree) -> bool:
    """Version 1 had two scales, -2..2 for dyads and 0..6 for debates."""
    attrs = node.attrs
    match attrs["kind"]:
        case "fit" | "run":
            return attrs["protocol"] == "dyad"
        case "validation":
            return attrs["data_kind"] == "dyads"
        case "sweep":
            return node.sizes["opinion"] == DYAD_SCALE.size
        case "loop":
            return node.sizes["cell"] == DYAD_SCALE.size**2
    return attrs["kind"] in ("dyads", "comparison")
