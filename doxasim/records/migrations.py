"""Brings results of an earlier format version up to the current one. No value is lost on the way."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from doxasim import protocols
from doxasim.errors import InputError
from doxasim.records import debates, files, fingerprints, origins, selections
from doxasim.records.answers import UNKNOWN
from doxasim.scales.grid import Grid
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
    """Return a shallow copy of a Dataset or a DataTree, in which each node that is a result is migrated."""
    if isinstance(result, xr.Dataset):
        return _migrated(result)
    result = result.copy()
    for node in list(result.subtree):
        if "format_version" in node.attrs:
            node.dataset = _migrated(node.to_dataset(inherit=False))
        if node.attrs.get("kind") == "fit":
            _complete_fit(node)
    return result


def design_to_current(design: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a collection's stored design, by filling in the settings that formats 1 and 2 left implicit."""
    if "collection" not in design:
        return design
    # Agents heard cut-off messages, options went by A, B and C, and debates held the scale 1..7 as 0..6.
    renumbered = {} if {"scale", "alphabet_labels"} & {*design} else {"renumbered": True}
    design = {"keep_cut_off": True, "alphabet_labels": True} | renumbered | design
    # A society's length was fixed, where more sweeps now extend it.
    return {key: value for key, value in design.items() if key != "sweeps"}


def _complete_fit(fit: xr.DataTree) -> None:
    """Add to a fit what later versions store with every such fit."""
    if "wordings" in fit.children:
        # Version 2 could split a fit only by its wording.
        fit.attrs.setdefault("split_by", '["wording"]')
    if (patterns := files.get(fit, "also_fitted")) and "other_units" not in fit.children:
        # Version 1 kept only the patterns of the runs of a fit that this one started from.
        blank = "batch", "topic", "framing", "levels", "repeat", "collection", "prompt", "wording", "moves"
        row = {"look": patterns, "pattern": patterns, "fitted": True} | dict.fromkeys(blank, "")
        fit["other_units"] = xr.Dataset({name: ("unit", np.broadcast_to(x, len(patterns))) for name, x in row.items()})
    posterior, scale = fit["posterior"].to_dataset(), files.scale_of(fit)
    if "lasting" in posterior and "whole_spread" not in posterior:
        # Only this share of the spread was a lasting difference between runs.
        spread = posterior["spread"]
        posterior = posterior.assign(whole_spread=spread, spread=spread * posterior["lasting"])
    if fit.attrs["law"] == "kernel" and "by_stance" not in posterior:
        # Stances had no shifts of their own.
        posterior["by_stance"] = 0 * posterior["context"].expand_dims(stance=scale.size, axis=-2)
    if fit.attrs["law"] == "kernel" and "landings" not in posterior:
        # Agents landed on the grid's points.
        points = xr.DataArray(Grid.fine(scale).axis[:, None], dims=("landing_point", "landing_quantile"))
        posterior["landings"] = xr.zeros_like(posterior["offset"].isel(logit=0)) + points
    fit["posterior"] = posterior


def _migrated(result: xr.Dataset) -> xr.Dataset:
    """Bring one Dataset of version 1 or 2 up to the current version."""
    is_first = result.attrs["format_version"] == 1
    result = result.assign_attrs(_added_in_version_2(result) if is_first else {})
    if "fingerprint" in result:
        # Dyads and debates did not record their protocol. Whether opponents move is settled when debates are opened.
        unrecorded = {"dyads": protocols.DYAD, "debates": protocols.MUTUAL}.get(result.attrs["kind"])
        protocol = unrecorded or protocols.from_result(result)
        result = selections.restored(result.assign_attrs(protocols.attributes(protocol)), protocol)
        result = _in_layout_3(_with_identity(result, protocol) if is_first else result, protocol.usual.unit)
    elif step := _STEPS_TO_VERSION_3.get(result.attrs["kind"]):
        result = step(result)
    return result.assign_attrs(format_version=files.FORMAT_VERSION)


def _with_identity(data: xr.Dataset, protocol: protocols.Protocol) -> xr.Dataset:
    """Add each run's pattern, which version 1 called its fingerprint, and the origin that the settings imply."""
    added = origins.derived(data, protocol).assign(pattern=data["fingerprint"].variable)
    return added.assign_coords(prompt=data["prompt"]) if "prompt" in data.coords else added


def _in_layout_3(data: xr.Dataset, unit: str) -> xr.Dataset:
    """Add the variables of version 3, which holds the runs of every protocol in the same tables."""
    added: dict[str, Any] = {}
    if "debates" in data:
        added["meetings"] = data["debates"].variable.astype(np.int64)
    if "rounds" in data and "opinions_hash" not in data:
        probes = zip(data["opinion"].values, data["rounds"].values, strict=True) if "opinion" in data else ()
        looks = [fingerprints.hash_reals(opinion[: rounds + 1]) for opinion, rounds in probes]
        added["opinions_hash"] = unit, looks or [""] * data.sizes[unit]
    if "rounds" not in data and "moves_hash" not in data:
        added["moves_hash"] = unit, [""] * data.sizes[unit]
    if "source_position" not in data:
        added["source_position"] = unit, _traced(data) if "tally" in data.dims else np.arange(data.sizes[unit])
    if "tally" in data.dims and "tally_repeated" not in data:
        added["tally_repeated"] = xr.full_like(data["tally_count"], UNKNOWN)
    if "member" in data.dims and "person" not in data.dims:
        run = data["member_run"].values
        people = {key: data[f"member_{key}"].values for key in ("run", "start", "group")}
        people |= {"name": pd.Series(run).groupby(run).cumcount().to_numpy(str), "committed": 0 * run + UNKNOWN}
        ties = {key: data[f"edge_{key}"].values for key in ("run", "source", "target")}
        ties |= {"directed": 0 * ties["run"], "sweep": 0 * ties["run"] + UNKNOWN}
        added |= {
            f"{dim}_{key}": (dim, x) for dim, own in (("person", people), ("tie", ties)) for key, x in own.items()
        }
    if "person_chances" in data and "log_chances" not in data:
        first = np.searchsorted(data["person_run"], data["log_run"])
        chances = data["person_chances"].values[first[:, None] + data["log_agent"].values]
        added["log_chances"] = ("log", "seat", "opinion"), chances
    if unit == "discussion" and "society" in data.dims and "meeting_society" not in data:
        added |= _societies(data)
    return data.assign(added)


def _societies(data: xr.Dataset) -> dict[str, Any]:
    """Return the variables that tie discussions to their societies and name those societies' agents.

    A discussion's `repeat` was the number of its society, in which all who had a neighbour called one a sweep.
    """
    if data["repeat"].max() >= data.sizes["society"]:
        raise selections.cut("society", "discussion")
    start = (data["society_opinions"].isel(state=0).round() - files.scale_of(data).low).astype(int).variable
    names, talking = np.arange(data.sizes["agent"]).astype(str), np.full(data.sizes["society"], data.sizes["agent"])
    added: dict[str, Any] = {}
    if "society_edges" in data:
        talking = np.array([len(np.unique(ends[ends >= 0])) for ends in data["society_edges"].values])
        links = xr.zeros_like(data["society_edges"].isel(end=0)).variable
        added = {"society_link_directed": links, "society_link_sweep": links + UNKNOWN}
        added["society_agent_group"] = data["society_groups"].variable
    return added | {
        "meeting_society": data["repeat"].variable.astype(int),
        "society_name": ("society", [f"run{number}" for number in range(len(talking))]),
        "society_discussions": ("society", talking * (data.sizes["state"] - 1)),
        "society_agent_name": (start.dims, np.broadcast_to(names, start.shape)),
        "society_agent_start": start,
        "society_agent_committed": 0 * start + UNKNOWN,
    }


def _traced(data: xr.Dataset) -> list[int]:
    """Find by its pattern where in the tally each selected run lies, since version 1 kept no positions."""
    keys = "sweep", *debates.CELL, "count"
    tally = pd.DataFrame({key: data[f"tally_{key}"].values for key in keys})
    by_run = [rows for _, rows in tally.groupby(data["tally_run"].values)]
    held = [
        fingerprints.hash_integers(debates.summed(rows.to_numpy()[:, :3], rows["count"].to_numpy())) for rows in by_run
    ]
    wanted = data["fingerprint"].values.tolist()
    if wanted != held and any(held.count(pattern) != 1 for pattern in wanted):
        raise InputError(
            "This selection cannot be traced to its runs, as an earlier doxasim stored the data. "
            "Pass the file to `import_data`, and select from its result."
        )
    positions = list(range(len(held))) if wanted == held else list(map(held.index, wanted))
    known = np.isfinite(data["shares"].values).all(axis=2).sum(axis=1)
    for position, sweeps, states in zip(positions, known, data["states"].values, strict=True):
        # The last sweep may be unfinished, and then has no shares.
        if states in ("exact", "discussants") and sweeps < by_run[position]["sweep"].max():
            raise selections.cut("sweep", "run")
    return positions


def _with_crps(validation: xr.Dataset) -> xr.Dataset:
    """Add the CRPS under its present names. It is NaN for runs, which version 1 scored by the forecast's mean."""
    if "crps" in validation.attrs:
        return validation
    old = {"crps": "score", "crps_no_change": "no_change", "crps_replay": "replay", "crps_plain_replay": "replay"}
    old = old if "discussion" in validation.dims else dict.fromkeys(old, "")
    old["crps_matched_replay"] = ""
    scores = {name: validation[was] if was else validation["score"] * np.nan for name, was in old.items()}
    return validation.assign(scores).assign_attrs(
        {name: validation.attrs.get(was, np.nan) for name, was in old.items()}
    )


def _with_cell_groups(loop: xr.Dataset) -> xr.Dataset:
    """Add a loop's level, which was 90%, and the groups of its cells, which only their names used to show."""
    names, labels = loop["cell"].values.tolist(), files.scale_of(loop).labels
    if "|" not in names[0]:
        pairs = np.array([[labels.index(part) for part in name.split(",")[:2]] for name in names])
        groups: dict[str, Any] = {"cell_first": ("cell", pairs[:, 0]), "cell_second": ("cell", pairs[:, 1])}
    elif ":" in names[0]:
        read = [2 ** sum(map(int, name.partition(":")[2].split(","))).bit_length() // 2 for name in names]
        groups = {"cell_class": ("cell", read, {"long_name": "Neighbours that the agent reads, at least"})}
    else:
        unlike = [sum(said != heard for said, heard in re.findall(r"(-?\d+)/(-?\d+)", name)) for name in names]
        groups = {"cell_class": ("cell", unlike, {"long_name": "Disagreements in the player's memory"})}
    return loop.assign_coords(groups).assign_attrs(level=loop.attrs.get("level", 0.9))


def _with_band_level(sweep: xr.Dataset) -> xr.Dataset:
    """Add NaN as the level of a sweep's bands, which were plain quantiles."""
    return sweep if "band_level" in sweep else sweep.assign(band_level=sweep["draws"] * np.nan)


_STEPS_TO_VERSION_3 = {"validation": _with_crps, "loop": _with_cell_groups, "sweep": _with_band_level}


def _added_in_version_2(node: xr.Dataset) -> dict[str, Any]:
    """Return the attributes that version 1 lacked: the scale, and a code for each notice."""
    codes = [
        next((code for start, code in _CODES_OF_VERSION_1.items() if text.startswith(start)), "other")
        for text in json.loads(node.attrs.get("notices", "[]"))
    ]
    added = {"notice_codes": json.dumps(codes)}
    if node.attrs["kind"] not in ("network", "finetune"):
        added["scale"] = (DYAD_SCALE if _is_of_dyads(node) else DEBATE_SCALE).to_json()
    return added


def _is_of_dyads(node: xr.Dataset) -> bool:
    """Say whether a result of version 1 is of dyads, whose scale was -2..2, and not of debates on 0..6."""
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
