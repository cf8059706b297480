"""Networks in compact form, and the BA-homophily generator."""

from doxasim.netgen.homophily import Homophily
from doxasim.netgen.network import Network

__all__ = ["Homophily", "Network"]
