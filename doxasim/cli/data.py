"""The commands that read data, count their moves, and generate networks."""

from typing import Any

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("import_data", "import", required=["output"])
def import_(**given: Any) -> Answer:
    """Read published files, your own tables, society tables or collections into one data file."""
    from doxasim.records import summaries

    data = api.import_data(**given)
    return Answer(*summaries.describe(data), data)


@command_for("transitions")
def transitions(by: list[str] | None, **given: Any) -> Answer:
    """Count who persuades whom, in debates or a simulated run."""
    result = api.transitions(by=by and ",".join(by).split(","), **given)
    table = result[["runs", "low_to_high", "high_to_low", "drift", "drift_low", "drift_high"]].to_dataframe()
    pooled = result.isel(condition=0, neighbourhood=0)
    counts, lines = {}, []
    # The sides of the discussant and the opponent: 0 is the low side of the scale, and 1 the high side.
    for name, sides in {"low_to_high": (0, 1), "high_to_low": (1, 0)}.items():
        toward, debates = (pooled[key].values[sides] for key in ("side_toward", "side_debates"))
        counts[name] = {"toward": toward, "debates": debates}
        lines.append(f"P(toward), {name.replace('_', ' ')}: {toward:,} of {debates:,}")
    lines.append(table.rename_axis(None).to_string(float_format="{:.3f}".format, na_rep=""))
    fields = {name: result.attrs[name] for name in ("low_to_high", "high_to_low", "drift")}
    fields |= {"drift_95": table.iloc[0][["drift_low", "drift_high"]], "counts": counts}
    return Answer("\n".join(lines), fields | {"conditions": table.to_dict("index")}, result)


@command_for("network", required=["output"])
def network(**given: Any) -> Answer:
    """Generate a network."""
    result = api.network(**given)
    fields = {key: result.attrs[key] for key in ("agents", "edges", "minority_degree_share", "cross_edges")}
    text = (
        "{agents:,} agents, {edges:,} edges, {cross_edges:,} of them across groups; "
        "the smallest group holds {minority_degree_share:.1%} of the degree"
    )
    return Answer(text.format(**fields), fields, result)
