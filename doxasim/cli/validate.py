from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("validate")
@click.argument("fit")
@click.argument("data")
@options.where
@options.scored_sweeps
@click.option(
    "--draws", type=options.COUNT, default=400, help="The number of simulations of each held-out run or discussion."
)
@options.output("The validation to write (.nc), for the report.")
@options.seed
@job
def command(**given: Any) -> Answer:
    """Score a fit on the runs or discussions in DATA that it has not seen."""
    from doxasim import api

    return answers.validation(api.validate(**given))
