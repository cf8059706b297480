"""`doxasim network`."""

from typing import Any

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("network", required=["output"])
def command(**given: Any) -> Answer:
    """Generate a network."""
    network = api.network(**given)
    fields = {key: network.attrs[key] for key in ("agents", "edges", "minority_degree_share", "cross_edges")}
    text = (
        "{agents:,} agents, {edges:,} edges, {cross_edges:,} of them across groups; "
        "the smallest group holds {minority_degree_share:.1%} of the degree"
    )
    return Answer(text.format(**fields), fields, network)
