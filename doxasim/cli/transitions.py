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
def command(api: Any, by: tuple[str, ...], **given: Any) -> Answer:
    """Who persuades whom, in debates or a simulated run."""
    result = api.transitions(by=[key for keys in by for key in keys.split(",")] or None, **given)
    table = result[["runs", "low_to_high", "high_to_low", "drift", "drift_low", "drift_high"]].to_dataframe()
    pooled = result.isel(condition=0, neighbourhood=0)
    counts = {
        name: {count: pooled[f"side_{count}"].values[cell] for count in ("toward", "debates")}
        for name, cell in {"low_to_high": (0, 1), "high_to_low": (1, 0)}.items()
    }
    lines = [f"P(toward), {name.replace('_', ' ')}: {x['toward']:,} of {x['debates']:,}" for name, x in counts.items()]
    fields = {name: result.attrs[name] for name in ("low_to_high", "high_to_low", "drift")}
    fields |= {
        "drift_95": table.iloc[0][["drift_low", "drift_high"]],
        "counts": counts,
        "conditions": table.to_dict("index"),
    }
    return Answer(
        "\n".join([*lines, table.rename_axis(None).to_string(float_format="{:.3f}".format, na_rep="")]), fields, result
    )
