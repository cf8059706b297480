from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("transitions")
@click.argument("data")
@click.option("--by", multiple=True, help="Split by this condition.  [default: model, aware and homophily]")
@options.where
@options.output("The tables to write (.nc), for the report.")
@options.seed
@job
def command(by: tuple[str, ...], **given: Any) -> Answer:
    """Count who persuades whom, in debates or a simulated run."""
    from doxasim import api

    keys = [key for listed in by for key in listed.split(",")]
    result = api.transitions(by=keys or None, **given)
    table = result[["runs", "low_to_high", "high_to_low", "drift", "drift_low", "drift_high"]].to_dataframe()
    pooled = result.isel(condition=0, neighbourhood=0)
    counts = {}
    lines = []
    # The sides of the discussant and the opponent: 0 is the low side of the scale, and 1 the high side.
    for name, sides in {"low_to_high": (0, 1), "high_to_low": (1, 0)}.items():
        toward = pooled["side_toward"].values[sides]
        debates = pooled["side_debates"].values[sides]
        counts[name] = {"toward": toward, "debates": debates}
        lines.append(f"P(toward), {name.replace('_', ' ')}: {toward:,} of {debates:,}")
    lines.append(table.rename_axis(None).to_string(float_format="{:.3f}".format, na_rep=""))
    fields = {name: result.attrs[name] for name in ("low_to_high", "high_to_low", "drift")}
    fields |= {
        "drift_95": table.iloc[0][["drift_low", "drift_high"]],
        "counts": counts,
        "conditions": table.to_dict("index"),
    }
    return Answer("\n".join(lines), fields, result)
