from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("validate")
@click.argument("fit")
@click.argument("data")
@options.where
@options.scored_sweeps
@click.option("--draws", type=options.COUNT, default=400, help="Simulations of each held-out unit.")
@options.output("The validation to write (.nc), for the report.")
@options.seed
@job
def command(api: Any, **given: Any) -> Answer:
    """Score a fit on the units of DATA that it never saw."""
    return answers.validation(api.validate(**given))
