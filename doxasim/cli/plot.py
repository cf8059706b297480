from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("plot")
@click.argument("results", nargs=-1, required=True, metavar="[NAME=]FILE...")
@click.option(
    "--figure", help="A part of the figure's title in the report. A wrong one lists them.  [default: the first]"
)
@options.style
@options.output("The figure to write: .png, .svg or .pdf.", required=True)
@job
def command(results: tuple[str, ...], **given: Any) -> Answer:
    """Draw one figure of the report. Several forecasts are compared in one."""
    from doxasim import api

    title = api.plot(options.named_files(results), **given).get_label()
    return Answer(f"Drew “{title}”", {"figure": given["output"], "title": title})
