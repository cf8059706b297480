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
@click.option("--topic", help="Of a dyad fit.  [default: its first]")
@click.option("--framing", help="Of a dyad fit: plain or negated.  [default: plain]")
@click.option("--symmetric", is_flag=True, help="What if the law had no drift toward either end?")
@click.option(
    "--without", multiple=True, help="What if the influence law lacked: topic, agreement, anchoring, interaction?"
)
@click.option("--committed", type=float, help="What if this share of agents never moved?")
@click.option("--committed-opinion", help="The opinion that they hold.")
@click.option("--committed-on", default="random", help="Where they sit: random or hubs.")
@options.pairs(
    "--mix", metavar="FIT=SHARE", help="What if this share of agents followed another fit?", kind=click.FLOAT
)
@click.option("--validation", type=click.Path(), help="A validation of the fit, to judge what is extrapolation.")
@click.option("--blocks", default=4096, help="Blocks of a sweep in the blocked order.")
@click.option("--history", is_flag=True, help="Keep every agent's opinion at every sweep.")
@click.option("--tally/--no-tally", default=None, help="Count debates for `transitions`.  [default: to 10,000 agents]")
@click.option("--shard", is_flag=True, help="Split the network over all devices.")
@click.option("--checkpoint", metavar="DIR", help="Keep progress here, so that the same command resumes.")
@options.output("The run to write (.nc).")
@options.seed
@job
def command(api: Any, **given: Any) -> Answer:
    """Forecast a society from a fit, or from a ready fit's name."""
    return answers.forecast(api.simulate(**given))
