"""Networks in compact form: generators, and users' own graphs in every format."""

from doxasim.netgen.homophily import Homophily
from doxasim.netgen.network import Network
from doxasim.netgen.random_graphs import RandomGraph

__all__ = ["Homophily", "Network", "RandomGraph"]
