"""A *forum*: one agent after another, each drawn at random, reads the opinions of its neighbours and answers.

In a fully mixed population, everyone is its neighbour.
"""

from dataclasses import replace

from doxasim.protocols.exposures import Neighbours
from doxasim.protocols.protocol import Protocol
from doxasim.protocols.timings import InTurn
from doxasim.protocols.view import VIEW

FORUM = Protocol(
    "forum",
    roles=VIEW.roles,
    exposure=Neighbours(),
    timing=InTurn(each_calls_once=False),
    usual=replace(VIEW.usual, columns=("run", "step", "agent", "opinion"), law="conformity"),
)
