from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("models")
@click.option("--rebuild", metavar="DIR", help="Fit the ready fits again, from the published data in this folder.")
@click.option("--only", metavar="NAME", multiple=True, help="Rebuild this fit alone.")
@options.output("The folder for rebuilt fits.")
@options.seed
@job
def command(**given: Any) -> Answer:
    """List the ready fits, with their source and held-out score."""
    from doxasim import api

    table = api.models(**given).to_dataframe()
    scores = (
        table.drop(columns=["source", "method", "caveat"]).rename_axis(None).to_string(float_format="{:.3f}".format)
    )
    sources = [
        f"{', '.join(rows.index)}: {source}; held out {method}. {caveat}".strip()
        for (source, method, caveat), rows in table.groupby(["source", "method", "caveat"], sort=False)
    ]
    return Answer("\n".join([scores, "", *sources]), {"models": table.to_dict("index")})
