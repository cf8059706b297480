from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("report")
@click.argument("results", nargs=-1, required=True, metavar="[NAME=]FILE...")
@options.output("The page to write (.html).", required=True)
@click.option(
    "--export", metavar="DIR", help="Also write each figure as SVG and PNG, each table as CSV, and the methods."
)
@options.style
@job
def command(results: tuple[str, ...], **given: Any) -> Answer:
    """Write one offline page for any results."""
    from doxasim import api

    page = api.report(options.named_files(results), **given)
    return Answer(f"A report on {', '.join(results)}", {"report": str(page)})
