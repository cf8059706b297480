from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("compare")
@click.argument("data")
@click.option("--variant", "variants", multiple=True, help="Compare only this variant with the full law.")
@options.output("The comparison to write (.nc), for the report.")
@options.sampling(draws=250)
@job
def command(**given: Any) -> Answer:
    """Rank the influence law's variants by how well they predict left-out data."""
    from doxasim import api

    comparison = api.compare(**given)
    tables = {}
    for unit in ("discussions", "rows"):
        scores = comparison.sel(left_out=unit, drop=True).to_dataframe()
        tables[unit] = scores.sort_values("elpd", ascending=False)
    text = "\n\n".join(
        f"Leaving out {unit}:\n{table.rename_axis(None).to_string(float_format='{:,.2f}'.format)}"
        for unit, table in tables.items()
    )
    fields = {f"by_{unit}": table.to_dict("index") for unit, table in tables.items()}
    return Answer(text, {"ranking": comparison["variant"].values, **fields}, comparison)
