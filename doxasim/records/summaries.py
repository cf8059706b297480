"""What stored data hold, in words and in numbers, as `import` and `collect` tell it."""

from typing import Any

import numpy as np
import xarray as xr

from doxasim.records import chance, experiments, files


def describe(data: xr.Dataset) -> tuple[str, dict[str, Any]]:
    """Return some lines for the user, and the same facts by their keys."""
    protocol = experiments.protocol_shown(data)
    unit, count = protocol.usual.unit, data.attrs["observations"]
    fields = {"kind": data.attrs["kind"], "observations": count, "protocol": protocol.name}
    if "complete" in data:
        complete = int(data["complete"].sum())
        fields |= {"discussions": complete, "dropped_discussions": data.sizes[unit] - complete}
        lines = [f"{count:,} opinion shifts in {complete:,} discussions"]
    else:
        fields |= {"runs": data.sizes[unit], "chance": chance.of_units(data)}
        fields |= {key: np.unique(data[key]).tolist() for key in ("discussant_steps", "opponent_steps") if key in data}
        listed = (key for key in ("discussant_steps", "opponent_steps", "chance") if key in fields)
        details = "; ".join(f"{key.replace('_', ' ')}: {', '.join(fields[key])}" for key in listed)
        what = "opinions" if "held" in data.dims else protocol.usual.meetings
        lines = [f"{count:,} {what} in {fields['runs']:,} runs of the {protocol.name} protocol ({details})"]
    if "held" in data.dims:
        runs = experiments.Experiment(data, protocol).runs
        # A start or a scripted past is no answer.
        answers = (
            run.answers.evidence.sum() if run.scripted else len(run.answers.sweep) for run in runs if run.answers
        )
        lines.append(f"{sum(answers):,} of the opinions are answers")
    fields |= {"edges": data.sizes.get("tie", 0), "rows": data.attrs.get("rows"), "scale": str(files.scale_of(data))}
    if "agents" in data.coords and data["agents"].dtype.kind == "f":
        fields["agents"] = int(data["agents"].sum())
        lines.append(f"All runs together have {fields['agents']:,} agents and {fields['edges']:,} listed edges")
    if "person" in data.dims:
        starting, committed = (int((data[name] >= 0).sum()) for name in ("person_start", "person_committed"))
        networks = len(np.unique(data.get("tie_run", [])))
        lines.append(f"{starting:,} agents have a start and {committed:,} are committed; {networks:,} runs list edges")
    fields["conditions"] = [str(name) for name, x in data.coords.items() if x.dims == (unit,) and name != unit]
    fields["unused_columns"] = files.get(data, "unused_columns", [])
    lines.append(f"Conditions: {', '.join(fields['conditions']) or 'none'}")
    if fields["rows"]:
        lines.append(f"Columns that were not used: {', '.join(fields['unused_columns']) or 'none'}")
    return "\n".join([*lines, f"Scale: {fields['scale']}"]), fields
