"""Brings results of an earlier format version up to the current one. Migrations only add; no value changes."""

import json
from typing import Any

import xarray as xr

from doxasim.records.scale import DEBATE_SCALE, DYAD_SCALE

# Version 1 had no codes. These notices are the ones whose code makes a difference, by how their text begins.
_CODES_OF_VERSION_1 = {
    "No validation of this fit": "no-validation",
    "This forecast is an extrapolation: the law was fitted to single discussions": "no-society-validation",
    "This forecast is an extrapolation": "extrapolation",
}


def to_current(result: Any) -> Any:
    """A shallow copy of a Dataset or a DataTree, in which each node that is a result is migrated."""
    result = result.copy()
    for node in result.subtree if isinstance(result, xr.DataTree) else [result]:
        if node.attrs.get("format_version") == 1:
            node.attrs = node.attrs | _added_in_version_2(node)
    return result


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
