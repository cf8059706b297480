"""Networks in compact form, and the BA-homophily generator."""

from doxasim.netgen.homophily import Homophily
from doxasim.netgen.network import Network
from doxasim.netgen.random_graphs import RandomGraph

__all__ = ["Homophily", "Network", "RandomGraph"]
