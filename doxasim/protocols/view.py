"""A *view*: all agents at once read the opinions of those that they listen to, and answer."""

from doxasim.protocols.exposures import Neighbours
from doxasim.protocols.protocol import Protocol, Usual
from doxasim.protocols.timings import AtOnce

VIEW = Protocol(
    "view",
    roles=("listener", "speaker"),
    exposure=Neighbours(),
    timing=AtOnce(),
    usual=Usual("views", meetings="answers", columns=("run", "sweep", "agent", "opinion")),
)
