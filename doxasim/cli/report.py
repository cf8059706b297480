from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("report")
@click.argument("results", nargs=-1, required=True, metavar="FILE...")
@options.output("The page to write (.html).", required=True)
@job
def command(api: Any, **given: Any) -> Answer:
    """Write one offline page for any data, fit, run or validation."""
    return Answer(f"A report on {', '.join(given['results'])}", {"report": str(api.report(**given))})
