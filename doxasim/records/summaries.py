"""What the data of an experiment hold, in words and in numbers, as `import` and `collect` tell it."""

from typing import Any

import numpy as np
import xarray as xr

from doxasim import protocols
from doxasim.records import files
from doxasim.records.experiments import Experiment


def describe(stored: xr.Dataset) -> tuple[str, dict[str, Any]]:
    """Return some lines for the user, and the same facts by their keys."""
    data = Experiment(stored, protocols.from_result(stored))
    protocol, count = data.protocol, data.observations
    fields = {"kind": data.attrs["kind"], "observations": count, "protocol": protocol.name}
    if protocol.memory.lasts_rounds:
        complete = int(data.complete.sum())
        fields |= {"discussions": complete, "dropped_discussions": len(data) - complete}
        lines = [f"{count:,} opinion shifts in {complete:,} discussions"]
    else:
        steps = {
            key: np.unique(stored[key]).tolist() for key in ("discussant_steps", "opponent_steps") if key in stored
        }
        listed = steps | {"chance": data.chances}
        fields |= {"runs": len(data)} | listed
        details = "; ".join(f"{key.replace('_', ' ')}: {', '.join(values)}" for key, values in listed.items())
        what = "opinions" if protocol.seats == 1 else protocol.usual.meetings
        lines = [f"{count:,} {what} in {len(data):,} runs of the {protocol.name} protocol ({details})"]
    if "probe_run" in stored or "time" in stored:
        lines = _of_counts(data, fields)
    elif protocol.seats == 1:
        # A start or a scripted past is no answer.
        answers = [x.answers.evidence.sum() if x.scripted else len(x.answers.sweep) for x in data.runs if x.answers]
        lines.append(f"{sum(answers):,} of the opinions are answers")
    fields |= {"edges": stored.sizes.get("tie", 0), "rows": data.attrs.get("rows")}
    if "agents" in stored.coords and stored["agents"].dtype.kind == "f":
        fields["agents"] = int(stored["agents"].sum())
        lines.append(f"All runs together have {fields['agents']:,} agents and {fields['edges']:,} listed edges")
    if "person_run" in stored:
        starting, committed = (int((stored[name] >= 0).sum()) for name in ("person_start", "person_committed"))
        networks = len(np.unique(stored.get("tie_run", [])))
        lines.append(f"{starting:,} agents have a start and {committed:,} are committed; {networks:,} runs list edges")
    fields["conditions"] = [str(key) for key, x in stored.coords.items() if x.dims == (data.unit,) and key != data.unit]
    fields["unused_columns"] = files.get(stored, "unused_columns", [])
    lines.append(f"Conditions: {', '.join(fields['conditions']) or 'none'}")
    if fields["rows"]:
        lines.append(f"Columns that were not used: {', '.join(fields['unused_columns']) or 'none'}")
    return "\n".join(lines), fields


def _of_counts(data: Experiment, fields: dict[str, Any]) -> list[str]:
    """Return the lines on data that hold counts and shares, and put their numbers into `fields`."""
    counted, whole = [run.counts for run in data.listed if run.counts], [x for x in data.listed if not x.counts]
    fields |= {"probes": sum(len(one.own) for one in counted), "answers": sum(int(one.chose.sum()) for one in counted)}
    fields |= {"runs": len(whole), "runs_with_joiners": sum(run.joiners is not None for run in whole)}
    probes = "{answers:,} answers to {probes:,} probes" + f", in {len(counted):,} combinations of conditions"
    runs = "The shares of {runs:,} runs, of which {runs_with_joiners:,} have committed agents beside the free ones"
    lines = [probes] * bool(counted) + [runs] * bool(whole)
    return [line.format(**fields) for line in lines] + [f"Protocol: {data.protocol.name}"]
