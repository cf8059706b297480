"""`network` and `to_networkx`, which `doxasim.api` exports."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from doxasim.api.arguments import checked
from doxasim.api.declarations import flat
from doxasim.errors import require_seed
from doxasim.netgen import network_files
from doxasim.netgen.recipes import NetworkOptions
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.records.kept_graph import KeptGraph

if TYPE_CHECKING:
    import networkx as nx


@checked
@flat("options")
def network(*, agents: int, options: NetworkOptions, seed: int = 0, output: PathLike | None = None) -> xr.Dataset:
    """Generate one random network of agents in groups, to inspect, to save, or to use in every draw of a forecast.

    Args:
        agents: The number of agents.
        options: The kind of network.
        seed: The same seed gives the same network.
        output: A file to write the network to: .nc, .graphml, or .csv for an edge list.

    Returns:
        The network as adjacency lists: agent i has the neighbours `neighbours[offsets[i]:offsets[i + 1]]`. `group`
        numbers each agent's group, from 0 for the largest. The attributes include `agents`, `edges`, `cross_edges` (the
        edges between groups), `minority_degree_share` and, as JSON, the labels of the `groups`.

    Example:
        >>> graph = api.network(agents=1000, minority=0.2, homophily=0.8)
        >>> run = api.simulate("llama3.1", network=graph)
    """
    files.require_writable(output)
    network_files.require_format(output)
    recipe = options.recipe(agents)
    generated = recipe.generate(np.random.default_rng(require_seed(seed)))
    stored = files.stamp(generated.to_dataset(), "network", seed=seed, settings=asdict(recipe))
    if output is not None:
        network_files.save(generated, stored, output)
    return stored


@checked
def to_networkx(network: Any, *, sweep: int = -1, header: bool | None = None) -> "nx.Graph":
    """Convert a network, or the one that a forecast kept, to a networkx graph. `simulate` takes such graphs too.

    Args:
        network: A network in any form that `Society` lists, or a forecast that was made with `keep_graph`.
        sweep: For a forecast, the sweep whose ties and opinions to give. By default, the last.
        header: Whether the first line of an edge list is a header. It is needed only where that is unclear.

    Returns:
        An undirected graph whose nodes have their group's label in the attribute `group`.

        A forecast's graph is that of its first draw, and is directed if its ties were. Its nodes have `opinion`,
        `first_opinion` and `group`.

    Example:
        >>> graph = api.to_networkx(api.network(agents=100))
        >>> graph.nodes[0]["group"]
        'majority'
    """
    if network_files.is_stored(network):
        network = files.load(network, "network", "run")
        if network.attrs["kind"] == "run":
            return KeptGraph.from_forecast(network).to_networkx(sweep)
    loaded, _ = network_files.load(network, header=header)
    return loaded.to_networkx()
