from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("network")
@click.option("--agents", type=options.COUNT, required=True, help="The number of agents.")
@click.option("--links", default=3, help="Links that each new agent makes.")
@click.option("--minority", default=0.3, help="The minority's share of agents.")
@click.option("--homophily", type=float, help="At 0 agents link across groups, and at 1 within them.  [default: 0.5]")
@options.family
@options.output("The network to write: .nc, .graphml, or .csv for an edge list.", required=True)
@options.seed
@job
def command(**given: Any) -> Answer:
    """Generate a network."""
    from doxasim import api

    network = api.network(**given)
    fields = {key: network.attrs[key] for key in ("agents", "edges", "minority_degree_share", "cross_edges")}
    text = (
        "{agents:,} agents, {edges:,} edges, {cross_edges:,} of them across groups; "
        "the smallest group holds {minority_degree_share:.1%} of the degree"
    )
    return Answer(text.format(**fields), fields, network)
