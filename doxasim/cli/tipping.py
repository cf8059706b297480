from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("tipping")
@click.argument("fit")
@click.option("--committed-opinion", required=True, help="The challenger: the opinion that the committed agents hold.")
@click.option("--committed-on", default="random", help="Which agents are committed: random or hubs.")
@options.society
@click.option("--sweeps", type=options.COUNT, default=100, help="The time that the challenger has.")
@click.option("--draws", type=options.COUNT, help="The number of societies.  [default: 200, or 40 above 2,000 agents]")
@options.forecasting
@click.option("--figure", type=click.Path(), help="Draw the chance of a flip in this .png, .svg or .pdf file.")
@options.output("The result to write (.nc), for the report.")
@options.seed
@job
def command(**given: Any) -> Answer:
    """Find the least share of committed agents that brings most of the others to their side."""
    from doxasim import api

    answer = answers.tipping(api.tipping(**given))
    return answer._replace(text=f"{answer.text}\nDrew {given['figure']}") if given["figure"] else answer
