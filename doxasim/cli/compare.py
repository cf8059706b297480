from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("compare")
@click.argument("data")
@click.option("--laws", metavar="A,B,...", help="Rank these laws by their forecasts of the same held-out runs.")
@options.holding_out
@options.scored_sweeps
@click.option("--figure", type=click.Path(), help="Draw the ranking of --laws in this .png or .svg file.")
@click.option("--variant", "variants", multiple=True, help="Compare only this variant with the full law.")
@options.output("The comparison to write (.nc), for the report.")
@options.sampling(draws=250)
@job
def command(**given: Any) -> Answer:
    """Rank --laws on held-out runs (by default 30%), or else the influence law's variants."""
    from doxasim import api

    comparison = api.compare(**given)
    if given["laws"]:
        return answers.ranking(comparison)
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
