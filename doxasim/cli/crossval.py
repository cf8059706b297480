from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("crossval")
@click.argument("data")
@click.option("--by", default="run", help="What to leave out: run, start, homophily or another condition.")
@options.scored_sweeps
@options.output("The validation to write (.nc), for the report.")
@options.fitting
@job
def command(**given: Any) -> Answer:
    """Fit and validate, leaving out each part of the data in turn."""
    from doxasim import api

    return answers.validation(api.crossval(**given))
