from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("report")
@click.argument("results", nargs=-1, required=True, metavar="FILE...")
@options.output("The page to write (.html).", required=True)
@click.option("--export", metavar="DIR", help="Also write each figure as SVG and PNG, and each table as CSV.")
@job
def command(**given: Any) -> Answer:
    """Write one offline page for any results."""
    from doxasim import api

    return Answer(f"A report on {', '.join(given['results'])}", {"report": str(api.report(**given))})
