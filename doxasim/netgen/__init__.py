"""Networks in compact form: generators, and users' own graphs in every format."""

from doxasim.netgen.network import Network
from doxasim.netgen.recipes import RandomNetwork

__all__ = ["Network", "RandomNetwork"]
