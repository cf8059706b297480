from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("simulate")
@click.argument("fit")
@options.society
@click.option("--sweeps", type=options.COUNT, default=100)
@click.option("--draws", type=options.COUNT, default=100, help="Runs, each with its own posterior draw.")
@click.option("--protocol", help="stubborn or mutual.  [default: the fit's]")
@click.option("--order", help="synchronous, sequential or blocked.  [default: by protocol and size]")
@click.option("--blocks", default=4096, help="Blocks of a sweep in the blocked order.")
@click.option("--history", is_flag=True, help="Keep every agent's opinion at every sweep.")
@options.output("The run to write (.nc).")
@options.seed
@job
def command(api: Any, **given: Any) -> Answer:
    """Forecast a society from a fit, or from a ready fit's name."""
    return answers.forecast(api.simulate(**given))
