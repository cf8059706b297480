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
@options.forecasting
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
    "--event",
    "events",
    multiple=True,
    metavar="'sweep=N ACTION=SHARE ...'",
    help="What if, after a sweep, you commit, release, switch, broadcast, cut or add? As in 'sweep=9 cut=1 on=across'.",
)
@click.option("--fixed-ties", is_flag=True, help="What if nobody dropped a tie?")
@click.option(
    "--recommender", type=float, metavar="SHARE", help="What if this share of new ties went to the like-minded?"
)
@click.option("--blocks", default=4096, help="Blocks of a sweep in the blocked order.")
@click.option("--history", is_flag=True, help="Keep every agent's opinion at every sweep.")
@click.option(
    "--tally/--no-tally", default=None, help="Count debates for `transitions`.  [default: up to 10,000 agents]"
)
@click.option(
    "--keep-graph/--no-keep-graph",
    default=None,
    help="Keep one draw's network and opinions.  [default: up to 3,000 agents, with --network or --history]",
)
@click.option("--shard", is_flag=True, help="Split the network over all devices.")
@click.option("--checkpoint", metavar="DIR", help="Keep progress here, so that the same command resumes.")
@options.output("The run to write (.nc), or a tidy table of its shares (.csv).")
@options.seed
@job
def command(**given: Any) -> Answer:
    """Forecast a society from a fit, or from a ready fit's name."""
    from doxasim import api

    return answers.forecast(api.simulate(**given))
