from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("table")
@click.argument("result")
@click.option("--of", help="Which table: for a forecast, shares, draws, sweeps or agents.  [default: the first]")
@options.output("The table to write: .csv, .tsv, .parquet or .xlsx.", required=True)
@job
def command(**given: Any) -> Answer:
    """Write a tidy table of a result, for R, pandas or a spreadsheet."""
    from doxasim import api

    rows = api.table(**given)
    return Answer(
        f"{len(rows):,} rows of {', '.join(rows.columns)}", {"rows": len(rows), "columns": list(rows.columns)}
    )
