from pathlib import Path
from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("demo")
@options.output("The folder for report.html and the results.", required=True)
@click.option("--agents", type=options.COUNT, default=1_000_000, help="The number of agents in the forecast.")
@click.option("--sweeps", type=options.COUNT, default=60, help="The length of each simulated run.")
@click.option("--draws", type=options.COUNT, default=40, help="The number of simulated runs.")
@options.seed
@job
def command(**given: Any) -> Answer:
    """Forecast a million agents with a ready fit, fit and check a real sample, and write a report."""
    from doxasim import api

    text, fields, run = answers.forecast(api.demo(**given))
    page = str(Path(given["output"]) / "report.html")
    return Answer(f"{text}\nOpen {page} in a browser", fields | {"report": page}, run)
