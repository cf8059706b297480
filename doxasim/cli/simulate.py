from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("simulate")
@click.argument("fit")
@options.society
@click.option(
    "--sweeps", type=options.COUNT, default=100, help="The length of a run. In a sweep, every agent calls one meeting."
)
@click.option(
    "--draws",
    type=options.COUNT,
    default=100,
    help="The number of runs, each with its own parameters from the posterior.",
)
@click.option("--protocol", help="Whether opponents may move (mutual) or not (stubborn).  [default: the fit's]")
@click.option(
    "--order",
    help="How a sweep's meetings are timed: synchronous, sequential or blocked.  [default: by protocol and size]",
)
@click.option("--topic", help="The topic to discuss, for a fit of dyads.  [default: the fit's first]")
@click.option("--framing", help="Whether the statement is plain or negated, for a fit of dyads.  [default: plain]")
@click.option("--symmetric", is_flag=True, help="What if the law had no drift toward either end?")
@click.option(
    "--without", multiple=True, help="What if the influence law lacked: topic, agreement, anchoring, interaction?"
)
@click.option("--committed", type=float, help="What if this share of agents never moved?")
@click.option("--committed-opinion", help="The opinion that the committed agents hold.")
@click.option("--committed-on", default="random", help="Which agents are committed: random or hubs.")
@options.pairs(
    "--mix", metavar="FIT=SHARE", help="What if this share of agents followed another fit?", kind=click.FLOAT
)
@click.option(
    "--chance", help="What if a repeated meeting had new luck (fresh), or the same (frozen)?  [default: the fit's]"
)
@click.option(
    "--validation", type=click.Path(), multiple=True, help="A validation of the fit. Of several, the worst stands."
)
@click.option("--blocks", default=4096, help="Blocks of a sweep in the blocked order.")
@click.option("--history", is_flag=True, help="Keep every agent's opinion at every sweep.")
@click.option(
    "--tally/--no-tally", default=None, help="Count debates for `transitions`.  [default: up to 10,000 agents]"
)
@click.option("--shard", is_flag=True, help="Split the network over all devices.")
@click.option("--checkpoint", metavar="DIR", help="Keep progress here, so that the same command resumes.")
@options.output("The run to write (.nc).")
@options.seed
@job
def command(**given: Any) -> Answer:
    """Forecast a society from a fit, or from a ready fit's name."""
    from doxasim import api

    return answers.forecast(api.simulate(**given))
